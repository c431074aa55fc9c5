//! What holds for the names of queues and exchanges, and for routing keys, in every protocol.

/// The most that AMQP 0-9-1 can spell, also in a header's name, and that a message has room for.
pub const MAX_NAME_BYTES: usize = u8::MAX as usize;
/// The most that a message has room for.
pub const MAX_KEY_BYTES: usize = u16::MAX as usize;

pub const RESERVED_PREFIX: &str = "amq.";

/// No client can declare such a name, and no such queue is made on its first use.
#[inline]
pub fn is_reserved(name: &str) -> bool {
    name.starts_with(RESERVED_PREFIX)
}
