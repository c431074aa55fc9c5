//! A frame's header lines.

use std::collections::HashSet;

use memchr::{memchr, memchr_iter};
use smallvec::SmallVec;

use waybill_model::Excerpt;

use super::{DecodeError, Text, Version};

/// So many headers need no allocation, and are searched for repeats one by one.
const FEW: usize = 16;

/// Each name once. "Repeated Header Entries": the first counts.
#[derive(Debug)]
pub struct Headers<'a> {
    entries: SmallVec<[(&'a str, &'a str); FEW]>,
    version: Version,
}

impl<'a> Headers<'a> {
    /// Reads up to a blank line, and returns what follows that too. `strips_cr` tells whether a CR
    /// before an LF belongs to the line's ending.
    #[inline]
    pub(crate) fn decode(
        lines: &'a [u8],
        version: Version,
        strips_cr: bool,
    ) -> Result<(Self, &'a str), DecodeError> {
        let text = str::from_utf8(lines).map_err(|_| DecodeError::NotUtf8)?;
        let has_escapes = memchr(b'\\', lines).is_some();
        let (mut entries, mut start) = (SmallVec::<[(&str, &str); FEW]>::new(), 0);
        let mut later_names: Option<HashSet<&str>> = None;
        for end in memchr_iter(b'\n', lines) {
            let line = &text[start..end];
            start = end + 1;
            if matches!(line, "" | "\r") {
                break;
            }
            let line = line.strip_suffix('\r').filter(|_| strips_cr).unwrap_or(line);
            let Some(colon @ 1..) = line.bytes().position(|byte| byte == b':') else {
                return Err(DecodeError::NotAHeader(Excerpt::of(line)));
            };
            if has_escapes && Text::new(line, version).has_undefined_escape() {
                return Err(DecodeError::UndefinedEscape(Excerpt::of(line)));
            }
            let (name, value) = (&line[..colon], &line[colon + 1..]);
            let is_repeat = entries.iter().take(FEW).any(|entry| entry.0 == name)
                || (entries.len() >= FEW && !later_names.get_or_insert_default().insert(name));
            if !is_repeat {
                entries.push((name, value));
            }
        }
        Ok((Self { entries, version }, &text[start..]))
    }

    /// The examples of version 1.0 have a space after the colon, and so have some of its clients.
    pub(crate) fn strip_padding(&mut self) {
        self.entries.iter_mut().for_each(|(_, value)| *value = value.trim_start_matches(' '));
    }

    #[inline]
    pub fn get(&self, name: &str) -> Option<Text<'a>> {
        let (_, value) = self.entries.iter().find(|entry| entry.0 == name)?;
        Some(Text::new(value, self.version))
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (Text<'a>, Text<'a>)> {
        let text = |spelled| Text::new(spelled, self.version);
        self.entries.iter().map(move |&(name, value)| (text(name), text(value)))
    }

    /// "Header content-length"
    #[inline]
    pub fn content_length(&self) -> Result<Option<u64>, DecodeError> {
        let Some(digits) = self.get("content-length").map(Text::spelled) else { return Ok(None) };
        digits.parse().map(Some).map_err(|_| DecodeError::BadLength(Excerpt::of(digits)))
    }
}
