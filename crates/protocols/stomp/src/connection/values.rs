//! Reading a header's text as what it has to be.

use std::borrow::Cow;
use std::str::FromStr;

use crate::codec::{Head, Text};
use crate::fault::Fault;

/// An id is kept for long, and a subscription's is repeated in each of its messages.
const MAX_ID_BYTES: usize = 255;

/// Python's clients write `True`.
#[inline]
pub fn flag(name: &str, value: Text<'_>) -> Result<bool, Fault> {
    match value.spelled() {
        word if word.eq_ignore_ascii_case("true") => Ok(true),
        word if word.eq_ignore_ascii_case("false") => Ok(false),
        word => Err(Fault::invalid_header(name, "true or false", word)),
    }
}

#[inline]
pub fn number<T: FromStr>(name: &str, value: Text<'_>, expected: &'static str) -> Result<T, Fault> {
    value.spelled().parse().map_err(|_| Fault::invalid_header(name, expected, value.spelled()))
}

pub fn id<'a>(name: &str, value: Text<'a>) -> Result<Cow<'a, str>, Fault> {
    match value.decode() {
        id if id.len() <= MAX_ID_BYTES => Ok(id),
        id => Err(Fault::invalid_header(name, "at most 255 bytes", &id)),
    }
}

impl<'a> Head<'a> {
    #[inline]
    pub(super) fn require(&self, name: &'static str) -> Result<Text<'a>, Fault> {
        self.headers.get(name).ok_or(Fault::MissingHeader(self.verb, name))
    }

    /// The first that is there of several spellings.
    pub(super) fn any_of(&self, names: &[&'static str]) -> Option<(&'static str, Text<'a>)> {
        names.iter().find_map(|&name| Some((name, self.headers.get(name)?)))
    }

    pub(super) fn flag(&self, names: &[&'static str]) -> Result<Option<bool>, Fault> {
        self.any_of(names).map(|(name, value)| flag(name, value)).transpose()
    }
}
