//! What a script does with a variable of its environment. A value is put where the script names it, and judged there.

use super::{
    Hazard, Tolerance,
    scanner::{Quoting, Scanner, Slot, Unit},
    tolerance::MAX_LEVELS,
    words::{VALUE, is_name_character},
};

/// Why the script would not keep this value of the variable as data.
pub fn variable_hazard(script: &str, name: &str, value: &str) -> Option<Hazard> {
    let is_number = value.trim().trim_start_matches(['-', '+']).chars().all(|c| c.is_ascii_digit() || c == '.');
    if is_number {
        return None;
    }
    if calculates_with(script, name) {
        return Some(Hazard::Arithmetic);
    }
    let dollar = |at: usize| script[..at].strip_suffix("${").or(script[..at].strip_suffix('$')).map(str::len);
    let units = with_values(script, mentions(script, name).filter_map(dollar), 0);
    let places: Vec<usize> = (0..units.len()).filter(|at| units[*at] == Unit::Value).collect();
    let scanner = Scanner::scan(units);
    let is_expanded = |(slot, at): &(&Slot, usize)| {
        matches!(slot.quoting, Quoting::Bare | Quoting::Double)
            && !slot.hazards.iter().any(|hazard| matches!(hazard, Hazard::Escaped | Hazard::QuotedHereDocument))
            && !scanner.unquotings.iter().any(|quoted| quoted.body.contains(at))
    };
    let slots = scanner.slots.iter().zip(places).filter(is_expanded).map(|(slot, _)| slot);
    let needed = Tolerance::needed_for(value);
    slots.filter(|slot| needed > slot.tolerance()).find_map(|slot| slot.hazards.first().copied())
}

/// Whether bash evaluates the variable as arithmetic, for which its name needs no `$`.
pub fn calculates_with(script: &str, name: &str) -> bool {
    // `${#name}` is a length, and `inputs.name` no variable.
    let places = mentions(script, name).filter(|at| !script[..*at].ends_with(['#', '.']));
    Scanner::scan(with_values(script, places, name.len())).slots.iter().any(|slot| is_arithmetic(slot, 0))
}

fn is_arithmetic(slot: &Slot, level: usize) -> bool {
    let is_in = |hazard: &Hazard| match (hazard, &slot.host) {
        (Hazard::Subscript | Hazard::Evaluated("let"), _) => true,
        (Hazard::ShellScript | Hazard::ShellInput | Hazard::Evaluated("eval" | "trap"), Some(host))
            if level < MAX_LEVELS =>
        {
            let units = host.text.chars().map(|c| if c == VALUE { Unit::Value } else { Unit::Char(c) });
            Scanner::scan(units.collect()).slots.get(host.position).is_some_and(|slot| is_arithmetic(slot, level + 1))
        }
        _ => false,
    };
    slot.numeric || slot.hazards.iter().any(is_in)
}

/// The offsets at which the name stands as a whole word.
fn mentions(script: &str, name: &str) -> impl Iterator<Item = usize> {
    script.match_indices(name).map(|(at, _)| at).filter(move |at| {
        !script[..*at].ends_with(is_name_character) && !script[at + name.len()..].starts_with(is_name_character)
    })
}

/// The script with a value in place of `length` bytes at each of the offsets.
fn with_values(script: &str, places: impl Iterator<Item = usize>, length: usize) -> Vec<Unit> {
    let (mut units, mut done) = (Vec::new(), 0);
    for at in places {
        units.extend(script[done..at].chars().map(Unit::Char).chain([Unit::Value]));
        done = at + length;
    }
    units.extend(script[done..].chars().map(Unit::Char));
    units
}
