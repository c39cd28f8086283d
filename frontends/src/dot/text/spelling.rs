//! Text that spells a number or a boolean. An input with no default is text, which a template would take as true even
//! if it is `false`, and would order after every number.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// The inputs and vars that the template tests for truth, or compares with a number or a boolean.
pub fn tested_names(template: &str) -> impl Iterator<Item = String> {
    static TESTS: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"(?:inputs|vars)\.(\w+)";
        let literal = r"(?:-?\d[\d.]*|(?i:true|false))";
        let truth = format!(r"\b(?:if|elif|not|and|or)[\s(]+{name}[\s)]*(?:-?%\}}|-?\}}\}}|(?:and|or|else)\b)");
        let ordered = format!(r"{name}\s*[<>]|[<>]=?\s*{name}");
        let equal = format!(r"{name}\s*(?:[=!]=|is(?:\s+not)?)\s*{literal}|{literal}\s*[=!]=\s*{name}");
        Regex::new(&[truth, ordered, equal].join("|")).expect("it is valid")
    });
    // Matches may overlap, as in `a and b`, so each search goes on right after the last name.
    let mut from = 0;
    std::iter::from_fn(move || {
        let name = TESTS.captures_at(template, from)?.iter().skip(1).flatten().next()?;
        from = name.end();
        Some(name.as_str().to_owned())
    })
}

/// The boolean or the number that the text spells. A number must also print as it was written.
pub fn spelt_value(value: &Value) -> Option<Value> {
    let text = value.as_str()?;
    let spelt: Value = serde_json::from_str(&text.to_lowercase()).ok()?;
    (spelt.is_boolean() || spelt.as_number().is_some_and(|number| number.to_string() == text)).then_some(spelt)
}
