//! Topics and filters. A topic is a list of levels, spelled with dots in a routing key. A filter
//! is a list of typed tokens, so that a wildcard in one protocol can be a plain level in another.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Level(&'a [u8]),
    /// Exactly one level.
    One,
    /// Any number of levels, or none.
    Any,
}

/// A routing key's levels, empty ones included. The empty key has none, as in RabbitMQ.
pub fn levels(routing_key: &[u8]) -> impl Iterator<Item = &[u8]> {
    routing_key.split(|&byte| byte == b'.').skip(usize::from(routing_key.is_empty()))
}

/// The filter that a binding key spells with `*` and `#`.
pub fn filter(binding_key: &[u8]) -> impl Iterator<Item = Token<'_>> {
    levels(binding_key).map(|level| match level {
        b"*" => Token::One,
        b"#" => Token::Any,
        level => Token::Level(level),
    })
}
