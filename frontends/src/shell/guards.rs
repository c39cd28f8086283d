//! Checks that a script makes of its values as it starts, for places that take a harmless word and no other text.

use super::{
    Hazard,
    scanner::{Scanner, Slot, Values},
    words::Word,
};

/// What a value may hold. A later one allows less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Guard {
    /// Text in which neither make nor a shell finds a command.
    Phrase,
    /// Such text that also stays one word, and sets no variable.
    Word,
}

impl Guard {
    /// The characters that it refuses, besides control characters.
    fn refused(self) -> &'static str {
        match self {
            Self::Phrase => "$`;&|<>(){}#\\\"'",
            Self::Word => "$`;&|<>(){}#\\\"'*?!= ",
        }
    }
}

impl Slot {
    /// The commands that end the script if this value is unfit. They have no line break, to keep the line numbers.
    pub(super) fn guards(&self, value: usize) -> String {
        let refuse = |pattern: &str, message: &str| {
            format!("case $SLACKWATER_VALUE_{value} in {pattern}) echo '{message}' >&2; exit 1 ;; esac; ")
        };
        let mut commands = String::new();
        if self.may_be_option {
            commands +=
                &refuse("-?*", "a value that starts with - would be an option of an interpreter; put -- before it");
        }
        if let Some((guard, program)) = self.guard {
            let characters: String = guard.refused().chars().flat_map(|c| ['\\', c]).collect();
            let message = format!(
                "{program} could run a value as code, since it is no plain word; pass it in an environment variable"
            );
            commands += &refuse(&format!("*[{characters}[:cntrl:]]*"), &message);
        }
        commands
    }
}

impl Scanner {
    pub(super) fn guard(&mut self, values: Values, guard: Guard, program: &'static str) {
        for slot in &mut self.slots[values] {
            slot.guard = slot.guard.max(Some((guard, program)));
        }
    }

    /// For words that a program gives to a shell as `code`. A value may be a plain argument there, and nothing else.
    pub(super) fn guard_code(&mut self, words: &[&Word], code: &str, program: &'static str) {
        let inner = self.scan_inner(code).filter(|slots| slots.iter().all(|slot| slot.hazards.is_empty()));
        let Some(inner) = inner else {
            return self.refuse_joined(words.iter().copied(), Hazard::Interpreted(program));
        };
        let may_be_option = inner.iter().any(|slot| slot.may_be_option);
        for word in words {
            self.guard(word.values.clone(), Guard::Word, program);
            self.slots[word.values.clone()].iter_mut().for_each(|slot| slot.may_be_option |= may_be_option);
        }
    }
}
