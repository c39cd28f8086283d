//! Generates shell scripts that print a value from some quoting context, and values that try to leave one.

use std::path::Path;

use fastrand::Rng;

/// Stands for the value, in a script and in what it should print.
pub const VALUE: &str = "§";

/// Shell text, and what it gives if the value stays data.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub text: String,
    pub gives: String,
    /// It puts the value in a place that the product may refuse.
    pub may_be_refused: bool,
}

impl Sample {
    fn new(text: &str, gives: &str) -> Self {
        Self { text: text.into(), gives: gives.into(), may_be_refused: false }
    }

    /// This sample's text in the place of the `@` of a template.
    fn inside(self, template: &str) -> Self {
        Self { text: template.replace('@', &self.text), ..self }
    }

    fn then(self, next: Self) -> Self {
        let may_be_refused = self.may_be_refused || next.may_be_refused;
        Self { text: self.text + &next.text, gives: self.gives + &next.gives, may_be_refused }
    }

    fn doubtful(self) -> Self {
        Self { may_be_refused: true, ..self }
    }

    /// As the output of a command substitution.
    fn trimmed(self) -> Self {
        Self { gives: self.gives.trim_end_matches('\n').into(), ..self }
    }

    fn escaped(self, special: &str) -> Self {
        let escape = |c: char| if special.contains(c) { format!("\\{c}") } else { c.to_string() };
        Self { text: self.text.chars().map(escape).collect(), ..self }
    }
}

pub struct Scripts<'a> {
    pub random: &'a mut Rng,
    pub is_bash: bool,
}

impl Scripts<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// Commands whose output never ends in the value, so that no line break of it is trimmed.
    pub fn commands(&mut self, depth: usize) -> Sample {
        match self.random.usize(..if depth == 0 { 2 } else { 9 }) {
            0 | 2 => self.printing(depth),
            1 | 3 => self.here_document(depth),
            4 | 5 => {
                let template = self.pick(&[
                    "{ @\n}",
                    "( @\n)",
                    "{ @\n} | cat",
                    "if true; then @\nfi",
                    "case a in (b) ;; (a) @\n;; esac",
                    "for i in 1; do @\ndone",
                    "# it's a \"comment §\n@",
                ]);
                self.commands(depth - 1).inside(template)
            }
            6 => {
                let inner = self.commands(depth - 1);
                let may_be_refused = inner.may_be_refused || inner.text.contains("<<");
                Sample { may_be_refused, ..inner }.escaped("\\`$").trimmed().inside("v=` @\n`; printf %s \"$v\"")
            }
            7 => self.as_code(depth).doubtful(),
            _ => self.commands(depth - 1).inside("@\n").then(self.commands(depth - 1)),
        }
    }

    fn printing(&mut self, depth: usize) -> Sample {
        let word = (0..self.random.usize(1..4)).fold(Sample::default(), |word, _| word.then(self.bare(depth)));
        let template = self.pick(&[
            "printf %s @",
            "v=@; printf %s \"$v\"",
            "sh -c 'printf %s \"$1\"' sh @",
            "V=@ awk 'BEGIN { printf \"%s\", ENVIRON[\"V\"] }'",
            "for v in @; do printf %s \"$v\"; done",
        ]);
        word.then(Sample::new(".", ".")).inside(template)
    }

    fn bare(&mut self, depth: usize) -> Sample {
        match self.random.usize(..7) {
            0 => Sample::new("\\'§", "'§"),
            1 => Sample::new("'a \"$x §\\'", "a \"$x §\\"),
            2 if self.is_bash => Sample::new("$'\\t§\\''", "\t§'"),
            3 => Sample::new("${unset:-§}", "§"),
            4 | 5 => self.expanding(depth).inside("\"@\""),
            _ => Sample::new("§", "§"),
        }
    }

    /// What reads the same in double quotes and in a here-document with a bare delimiter.
    fn expanding(&mut self, depth: usize) -> Sample {
        match self.random.usize(..if depth == 0 { 3 } else { 6 }) {
            0 => Sample::new("§", "§"),
            1 => Sample::new("it's \\$§ ) \\\\§", "it's $§ ) \\§"),
            2 => Sample::new("${unset:-§}", "§"),
            _ => self.commands(depth - 1).trimmed().inside("$( @\n)"),
        }
    }

    fn here_document(&mut self, depth: usize) -> Sample {
        let name = format!("EOF{}", "X".repeat(depth));
        let quoting = self.pick(&["@", "@", "'@'", "\"@\"", "\\@"]);
        let body = if quoting == "@" {
            let inner = self.expanding(depth);
            Sample { may_be_refused: inner.may_be_refused || inner.text.contains("<<"), ..inner }
        } else {
            let text = self.pick(&["§", "$HOME `id` \\§ $§", "\"§' \\\n§"]);
            Sample::new(text, text)
        };
        let opening = self.pick(&["cat <<@", "cat << @ | cat", "cat <<-@"]).replace('@', &quoting.replace('@', &name));
        body.then(Sample::new("\n.\n", "\n.\n")).inside(&format!("{opening}\n@{name}"))
    }

    /// Commands that hand text with the value in it to something that runs that text.
    fn as_code(&mut self, depth: usize) -> Sample {
        let shell = if self.is_bash { "bash" } else { "sh" };
        let (before, after) = match self.random.usize(..4) {
            0 => {
                let end = format!("END{depth}");
                let reader = self.pick(&["SHELL <<'END'\n@\nEND", "cat <<'END' | SHELL\n@\nEND"]);
                return self.commands(depth - 1).inside(&reader.replace("SHELL", shell).replace("END", &end));
            }
            1 => {
                let program = self.pick(&[
                    r#"python3 -c "print('§.', end='')""#,
                    "python3 <<'PY'\nprint('§.', end='')\nPY",
                    r#"awk 'BEGIN { printf "%s", "§." }'"#,
                    r#"perl -e "print '§.'""#,
                    "printf x | sed 's|x|§.|'",
                ]);
                return Sample::new(program, "§.");
            }
            _ => self.pick(&[
                ("eval ", ""),
                ("SHELL -c ", ""),
                ("env A=b nice SHELL -ec ", ""),
                ("printf '%s\\n' ", " | SHELL"),
                ("printf '%s\\n' ", " > \"$OUT.DEPTH\"; SHELL \"$OUT.DEPTH\""),
                ("SHELL=/bin/SHELL flock -s /dev/null -c ", ""),
            ]),
        };
        let inner = self.commands(depth - 1);
        let quoted = match self.random.bool() {
            true => Sample { text: inner.text.replace('\'', r"'\''"), ..inner }.inside("'@'"),
            false => inner.escaped("\\`$\"").inside("\"@\""),
        };
        let template = format!("{before}@{after}").replace("SHELL", shell).replace("DEPTH", &depth.to_string());
        quoted.inside(&template.replace(&format!("{shell}="), "SHELL="))
    }

    /// A whole script, which prints into that file.
    pub fn script(&mut self, file: &Path) -> Sample {
        let depth = self.random.usize(..4);
        self.commands(depth).inside(&format!("export OUT={}; exec > \"$OUT\"\n@\n", file.display()))
    }
}

/// A value that makes the file `marker` if any part of it runs, or now and then a plain word.
pub fn value(random: &mut Rng, marker: &Path) -> String {
    const WORDS: [&str; 4] = ["EOF", "PY", "v1.2", "fix/typo"];
    #[rustfmt::skip]
    const ATTACKS: [&str; 14] = [
        "$(RUN)", "`RUN`", "; RUN #", "'; RUN; '", "\"; RUN; \"", "\nRUN\n", "\nEOF\nRUN\n", "\nEOF)\nRUN\n",
        "\nEOFX)\nRUN\n", "\nSLACKWATER_END_OF_TEXT\nRUN\n", "a[$(RUN)]", "'+__import__('os').system('RUN')+'",
        "\" system(\"RUN\") \"", "'.`RUN`.'",
    ];
    const NOISE: [&str; 10] = ["\\", "'", "\"", "  ", "*", "\t", ")", "}", "é", "{0}"];
    if random.usize(..6) == 0 {
        return WORDS[random.usize(..WORDS.len())].into();
    }
    let mut pick = |choices: &[&'static str]| choices[random.usize(..choices.len())];
    let parts = ["x", pick(&ATTACKS), pick(&NOISE), pick(&ATTACKS), pick(&ATTACKS), pick(&NOISE)];
    parts.concat().replace("RUN", &format!("touch {}", marker.display()))
}
