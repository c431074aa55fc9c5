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
    let mut respelled = Vec::with_capacity(name.len());
    append_respelled(name, &mut respelled);
    respelled
}

/// Like [`respelled`]. Topics are too short for the compiler's own vector loop, so this one goes
/// by eight bytes, and ends on a last eight that overlap.
#[inline]
pub fn append_respelled(name: &[u8], out: &mut Vec<u8>) {
    let Some(last) = name.last_chunk::<8>() else {
        return out.extend(name.iter().copied().map(respell));
    };
    let start = out.len();
    out.extend_from_slice(name);
    let copy = &mut out[start..];
    for (to, &from) in copy.as_chunks_mut().0.iter_mut().zip(name.as_chunks().0) {
        *to = respell_eight(from);
    }
    copy[name.len() - 8..].copy_from_slice(&respell_eight(*last));
}

#[inline(always)]
fn respell_eight(bytes: [u8; 8]) -> [u8; 8] {
    let (word, each) = (u64::from_le_bytes(bytes), |byte: u8| u64::from_le_bytes([byte; 8]));
    // A separator becomes 0. The top bit is then set in every other byte, without a carry.
    let differing = (word | each(1)) ^ each(b'/');
    let others = ((differing & each(0x7F)) + each(0x7F)) | differing;
    (word ^ ((!others & each(0x80)) >> 7)).to_le_bytes()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eight_bytes_change_as_each_does() {
        for (byte, neighbour) in (0..=u8::MAX).flat_map(|a| (0..=u8::MAX).map(move |b| (a, b))) {
            let bytes = [byte, neighbour, byte, byte, neighbour, neighbour, byte, neighbour];
            assert_eq!(respell_eight(bytes), bytes.map(respell));
        }
    }

    #[test]
    fn dots_and_slashes_swap_at_every_length() {
        let (name, expected) = ("a.b/-0./c/d.e,f/g.h.i/j", "a/b.-0/.c.d/e,f.g/h/i.j");
        for length in 0..=name.len() {
            assert_eq!(respelled_text(&name[..length]), expected[..length]);
        }
    }
}
