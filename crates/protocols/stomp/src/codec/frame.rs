//! Finding frames in a stream of bytes ("Augmented BNF").

use memchr::{memchr, memchr2_iter, memmem};

use super::{DecodeError, Headers, Verb, Version};

/// The heart-beats at the front of the input, and the line endings that may follow a frame.
#[inline]
pub fn leading_eol_bytes(input: &[u8]) -> usize {
    input.iter().take_while(|byte| matches!(byte, b'\n' | b'\r')).count()
}

/// Finds where a head ends. It remembers how far it has looked, so a head that comes in many pieces
/// is searched once.
#[derive(Default)]
pub struct Scanner {
    searched_bytes: usize,
}

impl Scanner {
    /// The head at the front of `input`, if it is whole. That is all of a frame that cannot have a
    /// body, and any other up to its body.
    #[inline]
    pub fn scan<'a>(
        &mut self,
        input: &'a [u8],
        max_bytes: usize,
    ) -> Result<Option<(Verb, &'a [u8])>, DecodeError> {
        let Some(verb) = Verb::decode(input)? else { return Ok(None) };
        let (allowed, from) = (&input[..input.len().min(max_bytes)], self.searched_bytes);
        let last = if verb.may_have_body() {
            end_of_blank_line(allowed, from)?
        } else {
            memchr(0, &allowed[from..]).map(|at| from + at)
        };
        self.searched_bytes = if last.is_some() { 0 } else { allowed.len() };
        if last.is_none() && allowed.len() == max_bytes {
            return Err(DecodeError::HeadTooLarge);
        }
        Ok(last.map(|last| (verb, &input[..=last])))
    }
}

#[inline]
fn end_of_blank_line(input: &[u8], from: usize) -> Result<Option<usize>, DecodeError> {
    for at in memchr2_iter(b'\n', 0, &input[from..]).map(|at| from + at) {
        match input[..=at] {
            [.., 0] => return Err(DecodeError::NulInHead),
            [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n'] => return Ok(Some(at)),
            _ => {}
        }
    }
    Ok(None)
}

#[derive(Debug)]
pub struct Head<'a> {
    pub verb: Verb,
    pub headers: Headers<'a>,
}

impl<'a> Head<'a> {
    /// Reads what a [`Scanner`] has found.
    #[inline]
    pub fn decode(verb: Verb, head: &'a [u8], version: Version) -> Result<Self, DecodeError> {
        let after_verb = &head[verb.name().len()..];
        // Before 1.2 a CR is data, unless the first line shows that the client ends its lines so.
        let is_crlf = after_verb.starts_with(b"\r");
        let lines = &after_verb[1 + usize::from(is_crlf)..];
        let escaping = verb.escapes_as(version);
        let strips_cr = is_crlf || escaping != version || version == Version::V1_2;
        let (headers, rest) = Headers::decode(lines, escaping, strips_cr)?;
        if !rest.bytes().all(|byte| matches!(byte, b'\r' | b'\n' | 0)) {
            return Err(DecodeError::UnexpectedBody(verb));
        }
        Ok(Self { verb, headers })
    }
}

/// A whole frame, for those who can afford to buffer one. The broker streams bodies instead.
#[derive(Debug)]
pub struct Frame<'a> {
    pub verb: Verb,
    pub headers: Headers<'a>,
    pub body: &'a [u8],
    /// With any heart-beats before it.
    pub size_bytes: usize,
}

impl<'a> Frame<'a> {
    /// `None` if `input` does not hold all of one.
    #[inline]
    pub fn decode(input: &'a [u8], version: Version) -> Result<Option<Self>, DecodeError> {
        let start = leading_eol_bytes(input);
        let Some((verb, head)) = Scanner::default().scan(&input[start..], usize::MAX)? else {
            return Ok(None);
        };
        let Head { headers, .. } = Head::decode(verb, head, version)?;
        let head_end = start + head.len();
        if !verb.may_have_body() {
            return Ok(Some(Self { verb, headers, body: &[], size_bytes: head_end }));
        }
        let rest = &input[head_end..];
        let length = match headers.content_length()? {
            Some(length) => usize::try_from(length).ok(),
            None => memchr(0, rest),
        };
        match length.and_then(|length| rest.split_at_checked(length)) {
            Some((body, [0, ..])) => {
                Ok(Some(Self { verb, headers, body, size_bytes: head_end + body.len() + 1 }))
            }
            Some((_, [_, ..])) => Err(DecodeError::MissingNul),
            _ => Ok(None),
        }
    }
}

/// The length of the heart-beat or the frame with which the broker's output begins. It needs only
/// the head, because the broker gives every body's length.
pub fn outgoing_frame_bytes(output: &[u8]) -> Option<usize> {
    const LENGTH: &[u8] = b"\ncontent-length:";
    if output.starts_with(b"\n") {
        return Some(1);
    }
    let (verb, head) = Scanner::default().scan(output, usize::MAX).ok()??;
    if !verb.may_have_body() {
        return Some(head.len());
    }
    let digits = &head[memmem::rfind(head, LENGTH)? + LENGTH.len()..];
    let body_bytes: usize = str::from_utf8(digits).ok()?.trim_end().parse().ok()?;
    Some(head.len() + body_bytes + 1)
}
