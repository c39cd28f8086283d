//! Shows text on a terminal with nothing of it hidden, for a reader who must review all of it.

use std::io::{self, Write};

/// Spells out the characters that would move the cursor, restyle the screen or reorder the text.
pub struct VisibleControls<W> {
    out: W,
    /// A character may come in two writes, so only whole lines are passed on.
    unfinished: Vec<u8>,
}

impl<W: Write> VisibleControls<W> {
    pub fn new(out: W) -> Self {
        Self { out, unfinished: Vec::new() }
    }
}

fn is_hidden(character: char) -> bool {
    let sets_direction = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    sets_direction || character.is_control() && !matches!(character, '\n' | '\t')
}

impl<W: Write> Write for VisibleControls<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let last_line_end = bytes.iter().rposition(|byte| *byte == b'\n');
        let taken = &bytes[..last_line_end.map_or(bytes.len(), |end| end + 1)];
        self.unfinished.extend_from_slice(taken);
        if last_line_end.is_some() {
            self.flush()?;
        }
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut shown = String::new();
        for character in String::from_utf8_lossy(&std::mem::take(&mut self.unfinished)).chars() {
            if is_hidden(character) { shown.extend(character.escape_default()) } else { shown.push(character) }
        }
        self.out.write_all(shown.as_bytes())?;
        self.out.flush()
    }
}
