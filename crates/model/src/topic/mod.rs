//! Topics and filters. A topic is a list of levels, spelled with dots in a routing key. A filter
//! is a list of typed tokens, so that a wildcard in one protocol can be a plain level in another.

mod filter;
mod glob;
mod tree;

pub use self::filter::{Filter, Syntax, Token};
pub use self::glob::glob_matches;
pub use self::tree::TopicTree;

/// The exchange that every protocol's topics go through.
pub const EXCHANGE: &str = "amq.topic";

/// A routing key's levels, empty ones included. The empty key has none, as in RabbitMQ.
pub fn levels(routing_key: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    routing_key.split(|&byte| byte == b'.').skip(usize::from(routing_key.is_empty()))
}

/// From the spelling with slashes to the one with dots, or back. The two swap, so nothing is lost.
pub fn respelled(name: &[u8]) -> Vec<u8> {
    name.iter().copied().map(respell).collect()
}

/// Like [`respelled`].
pub fn respelled_text(name: &str) -> String {
    String::from_utf8(respelled(name.as_bytes())).expect("only ASCII characters have changed")
}

/// One byte of [`respelled`].
#[inline(always)]
pub fn respell(byte: u8) -> u8 {
    // They differ in their last bit, and this form is done for many bytes at once.
    byte ^ u8::from(byte | 1 == b'/')
}
