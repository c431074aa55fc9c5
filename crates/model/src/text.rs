//! Other people's text, made harmless.

use std::fmt::{self, Write};

/// Shows a user's text in quotes with control characters escaped, so that it cannot forge a log
/// line or steer a terminal.
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('\'')?;
        for character in self.0.chars() {
            if steers(character) {
                write!(f, "{}", character.escape_default())?;
            } else {
                f.write_char(character)?;
            }
        }
        f.write_char('\'')
    }
}

/// The start of a piece of the user's text, shown in quotes.
#[derive(Clone, Debug, PartialEq)]
pub struct Excerpt(Box<str>);

impl Excerpt {
    const MAX_BYTES: usize = 128;

    #[cold]
    pub fn of(text: &str) -> Self {
        let (kept, cut) = text.split_at(text.floor_char_boundary(Self::MAX_BYTES));
        Self(format!("{kept}{}", if cut.is_empty() { "" } else { "..." }).into())
    }

    #[cold]
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let enough = bytes.len().min(Self::MAX_BYTES + char::MAX_LEN_UTF8);
        Self::of(&String::from_utf8_lossy(&bytes[..enough]))
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Quoted(&self.0).fmt(f)
    }
}

/// Whether it could move a terminal's cursor, or reorder or hide what is around it.
pub fn steers(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
}

/// On one line, with an escape for each character that is more than text.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match steers(character) {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

/// [`printable`], and with a `'` before what a spreadsheet would run as a formula.
pub fn spreadsheet_cell(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_control_characters_and_nothing_else() {
        assert_eq!(Quoted("zoë\n\x1b[2J").to_string(), r"'zoë\n\u{1b}[2J'");
    }
}
