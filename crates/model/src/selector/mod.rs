//! Message selectors: the subset of SQL-92 in Jakarta Messaging's "Message selector syntax".
//!
//! Text becomes tokens, tokens become a tree, and the tree is evaluated for each message.
//! `docs/selectors.md` describes the language.

mod error;
mod evaluate;
mod expression;
mod like;
mod number;
mod numeral;
mod parse;
#[cfg(test)]
mod tests;
mod token;

pub use error::SelectorError;

use self::expression::{Expression, HeaderSlots};
use crate::{Envelope, Limit, MessageId, View};

/// Begins a selector that reads a string as a number or a boolean where it needs one. ActiveMQ puts
/// it before the selectors of STOMP clients, whose headers are all text.
pub const CONVERTING_PREFIX: &str = "convert_string_expressions:";

const MAX_SELECTOR_BYTES: usize = 128 << 10;

/// Searching is the one thing whose cost is a selector's length times a header's.
const MAX_SEARCH_PASSES: usize = 256;

/// A condition on a message's properties and headers.
#[derive(Clone, Debug)]
pub struct Selector {
    condition: Expression,
    headers: HeaderSlots,
    converts_strings: bool,
}

/// A message as a selector sees it.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    /// If it waits in a queue.
    pub id: Option<MessageId>,
    pub envelope: &'a Envelope,
    pub view: &'a View<'a>,
    pub redelivered: bool,
    /// How many earlier deliveries came back.
    pub returns: u32,
}

impl Selector {
    /// Blank text matches every message. Each parenthesis, `NOT` and sign is a level of depth,
    /// and only depth uses the stack: up to 2 KiB a level, or 7 KiB in a debug build.
    pub fn parse(text: &str, max_depth: Limit) -> Result<Self, SelectorError> {
        let after_prefix = text.strip_prefix(CONVERTING_PREFIX);
        let text = after_prefix.unwrap_or(text);
        let (condition, headers) =
            parse::selector(text, max_depth).map_err(|fault| fault.locate(text))?;
        Ok(Self { condition, headers, converts_strings: after_prefix.is_some() })
    }

    /// Whether the condition is true, rather than false or unknown.
    pub fn matches(&self, subject: &Subject<'_>) -> bool {
        evaluate::truth(self, subject) == Some(true)
    }

    /// If it can only match a message with one of a few correlation ids, those.
    pub fn correlation_ids(&self) -> Option<Vec<&str>> {
        self.condition.correlation_ids()
    }

    /// Roughly the size in memory.
    pub fn size_hint_bytes(&self) -> usize {
        self.condition.size_hint_bytes() + self.headers.size_hint_bytes()
    }
}

const _: () = {
    const fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<Selector>();
};
