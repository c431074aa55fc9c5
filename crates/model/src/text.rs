use std::fmt::{self, Write};

/// Shows a user's text in quotes with control characters escaped, so that it cannot forge a log
/// line or steer a terminal.
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('\'')?;
        for character in self.0.chars() {
            if character.is_control() {
                write!(f, "{}", character.escape_default())?;
            } else {
                f.write_char(character)?;
            }
        }
        f.write_char('\'')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_control_characters_and_nothing_else() {
        assert_eq!(Quoted("zoë\n\x1b[2J").to_string(), r"'zoë\n\u{1b}[2J'");
    }
}
