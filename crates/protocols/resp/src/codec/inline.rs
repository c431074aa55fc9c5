//! Commands as a person types them: words between spaces, in quotes where they need to be.

use super::Arguments;
use crate::error::ProtocolError;

pub fn split(line: &[u8], words: &mut Arguments) -> Result<(), ProtocolError> {
    let mut rest = line.trim_ascii_start();
    while !rest.is_empty() {
        let is_end = |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, b'"' | b'\'');
        let plain;
        (plain, rest) = rest.split_at(rest.iter().position(is_end).unwrap_or(rest.len()));
        words.extend_word(plain);
        if let [quote @ (b'"' | b'\''), inside @ ..] = rest {
            rest = take_quoted(*quote, inside, words).ok_or(ProtocolError::UnbalancedQuotes)?;
        }
        words.end_word();
        rest = rest.trim_ascii_start();
    }
    Ok(())
}

/// Returns what follows the closing quote, which has to end its word.
fn take_quoted<'a>(quote: u8, mut rest: &'a [u8], words: &mut Arguments) -> Option<&'a [u8]> {
    loop {
        let byte;
        (byte, rest) = match rest {
            [] => return None,
            [b'\\', escape @ ..] if quote == b'"' => unescape(escape)?,
            [b'\\', b'\'', after @ ..] => (b'\'', after),
            [last, after @ ..] if *last == quote => {
                return after.first().is_none_or(u8::is_ascii_whitespace).then_some(after);
            }
            [plain, after @ ..] => (*plain, after),
        };
        words.extend_word(&[byte]);
    }
}

fn unescape(escape: &[u8]) -> Option<(u8, &[u8])> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    if let [b'x', high, low, after @ ..] = escape
        && let Some((high, low)) = digit(high).zip(digit(low))
    {
        return Some(((high * 16 + low) as u8, after));
    }
    let (letter, after) = escape.split_first()?;
    let byte = match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'a' => 0x07,
        b'b' => 0x08,
        other => *other,
    };
    Some((byte, after))
}
