//! Makes a `run:` script from its text with outsiders' values marked in it, so that those stay data.

use serde_json::Value;
use slackwater_engine::Expr;

use crate::shell::{Piece, Script, Tolerance};

/// The script's text, and the values that it reads from `SLACKWATER_VALUE_0`, `_1` and so on.
///
/// `marked` has each outsider's value between two NULs. Only a POSIX shell's script can be given values; elsewhere, a
/// value that could do no harm is written into the text.
pub fn protect_script(marked: &str, is_posix: bool) -> Result<(String, Vec<String>), String> {
    let pieces = marked.split('\0').zip([false, true].into_iter().cycle());
    if !is_posix {
        let mut values = marked.split('\0').skip(1).step_by(2);
        let is_harmless = values.all(|value| Tolerance::needed_for(value) <= Tolerance::Word);
        let plain = is_harmless.then(|| (marked.replace('\0', ""), Vec::new()));
        return plain.ok_or_else(|| refusal("this shell would read it as code"));
    }
    let piece = |(text, is_value)| if is_value { Piece::Value(Expr::literal(text)) } else { Piece::Code(text) };
    finish(
        Script::of_known_values(pieces.map(piece).collect())
            .map_err(|refused| refusal(&refused[0].hazard.to_string()))?,
    )
}

fn refusal(cause: &str) -> String {
    format!("text from the event cannot be kept as data in this script: {cause}; pass it through `env:` instead")
}

fn finish(script: Script) -> Result<(String, Vec<String>), String> {
    let config = Expr::Object(script.into_config([])).evaluate(&|_| Value::Null);
    let config = config.map_err(|_| refusal("it stands in arithmetic, and is no number"))?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    Ok((text(&config["script"]), config["values"].as_array().into_iter().flatten().map(text).collect()))
}
