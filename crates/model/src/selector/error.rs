//! Why a selector is refused, in a line that fits an AMQP reply text.

use std::fmt;

use super::expression::Type;
use super::{MAX_SEARCH_PASSES, MAX_SELECTOR_BYTES};
use crate::{Limit, Quoted};

/// Escaped, a character takes up to six bytes of a reply text's 255.
const EXCERPT_CHARACTERS: usize = 20;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("invalid selector at character {position}: {reason}")]
pub struct SelectorError {
    /// Counted from 1.
    position: usize,
    reason: Reason,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Reason {
    #[error("expected {0} but found {1}")]
    Expected(&'static str, Excerpt),
    #[error("{0} has no meaning here")]
    Stray(Excerpt),
    #[error("this quote is never closed")]
    UnclosedQuote,
    #[error("a name cannot be empty; strings take single quotes")]
    EmptyName,
    #[error("{0} is not a number")]
    MalformedNumber(Excerpt),
    #[error("the number {0} is out of range")]
    OutOfRange(Excerpt),
    #[error("NULL is not a value; use IS NULL or IS NOT NULL")]
    NullAsValue,
    #[error("expected {expected} but found {found}")]
    WrongType { expected: Type, found: Type },
    #[error("{0} can be compared only with = and <>")]
    Unordered(Type),
    #[error("{0} needs the name of a header or a property on its left")]
    NeedsName(&'static str),
    #[error("ESCAPE takes exactly one character")]
    EscapeLength,
    #[error("the pattern ends with its escape character")]
    DanglingEscape,
    #[error("it is nested too deeply; {0}")]
    TooDeep(Limit),
    #[error("it is longer than {MAX_SELECTOR_BYTES} bytes")]
    TooLong,
    #[error("its LIKE patterns would search a header more than {MAX_SEARCH_PASSES} times")]
    TooManySearches,
}

impl Reason {
    pub(super) fn at(self, offset: usize) -> Fault {
        Fault { offset, reason: Box::new(self) }
    }
}

/// A reason and the byte at which it applies. Every frame of the recursive parser holds several
/// of these, so the box keeps its stack small.
#[derive(Debug)]
pub(super) struct Fault {
    offset: usize,
    reason: Box<Reason>,
}

impl Fault {
    pub(super) fn locate(self, text: &str) -> SelectorError {
        let before = text.char_indices().take_while(|(offset, _)| *offset < self.offset).count();
        SelectorError { position: before + 1, reason: *self.reason }
    }
}

/// The start of a piece of the user's text. Only the selector's end is empty.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Excerpt(String);

impl Excerpt {
    pub(super) fn of(text: &str) -> Self {
        Self(match text.char_indices().nth(EXCERPT_CHARACTERS) {
            Some((end, _)) => format!("{}...", &text[..end]),
            None => text.to_owned(),
        })
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { f.write_str("the end") } else { Quoted(&self.0).fmt(f) }
    }
}
