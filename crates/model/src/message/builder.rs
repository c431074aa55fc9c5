//! Writes the layout that the parent module describes.

use triomphe::Arc;

use super::{
    CopyKey, Envelope, FIXED_BYTES, FLAG_KEPT_IF_EXPIRED, FLAG_PERSISTENT, FLAG_TEXT, FormatId,
    Label, MAX_ADDED_OPTIONS_BYTES, Message, OPTION_BLIND_COPY_KEY, OPTION_BUNDLE, OPTION_COPY_KEY,
    OPTION_DUE, OPTION_DUPLICATE_ID, OPTION_EXPIRES, OPTION_GROUP, OPTION_HISTORY, OPTION_INFLATED,
    OPTION_LABEL, Storage,
};
use crate::stream::Bundle;
use crate::{History, Time};

/// Up to this size, copying into one exact allocation is cheaper than keeping the builder's.
const COPY_UP_TO_BYTES: usize = 2048;

/// Assembles messages as their pieces arrive: `begin`, any `copy_key`, `history`, `label` and `bundle`, `head`,
/// any number of `body`, `finish`.
#[derive(Default)]
pub struct MessageBuilder {
    encoded: Vec<u8>,
    options_start: usize,
}

impl MessageBuilder {
    /// For a message whose address, head and body are known to have this size, so that it never moves.
    pub fn reserve(&mut self, size_bytes: usize) {
        self.encoded.reserve_exact(FIXED_BYTES + usize::from(MAX_ADDED_OPTIONS_BYTES) + size_bytes);
    }

    /// # Panics
    /// If the exchange's name is longer than 255 bytes, or the key longer than 65,535.
    #[inline]
    pub fn begin(&mut self, format: FormatId, exchange: &[u8], routing_key: &[u8]) -> &mut Self {
        let key_len = u16::try_from(routing_key.len()).expect("protocols bound routing keys");
        let mut fixed = [0; FIXED_BYTES];
        fixed[0] = format.0;
        fixed[3] = u8::try_from(exchange.len()).expect("protocols bound exchange names");
        fixed[4..6].copy_from_slice(&key_len.to_le_bytes());
        self.encoded.clear();
        self.encoded.extend_from_slice(&fixed);
        self.encoded.extend_from_slice(exchange);
        self.encoded.extend_from_slice(routing_key);
        self.options_start = self.encoded.len();
        self
    }

    /// In place of all before `body`, for a message that differs from the last in nothing else but
    /// its arrival. `None` if that one was large, and has taken the builder's bytes with it.
    #[inline(always)]
    pub fn repeat(&mut self, arrived: Time) -> Option<&mut Self> {
        self.encoded.truncate(Message::up_to_body(&self.encoded)?.len());
        self.encoded[8..16].copy_from_slice(&arrived.0.to_le_bytes());
        Some(self)
    }

    pub fn copy_key(&mut self, copy: CopyKey<'_>) -> &mut Self {
        self.option(if copy.blind { OPTION_BLIND_COPY_KEY } else { OPTION_COPY_KEY }, copy.key)
    }

    pub fn label(&mut self, label: Label) -> &mut Self {
        self.option(OPTION_LABEL, &label.0.to_le_bytes())
    }

    pub fn bundle(&mut self, bundle: Bundle) -> &mut Self {
        self.option(OPTION_BUNDLE, &bundle.encode())
    }

    /// It must have been trimmed.
    pub fn history(&mut self, history: &History) -> &mut Self {
        self.option(OPTION_HISTORY, &history.encode())
    }

    #[inline(always)]
    pub fn head(&mut self, envelope: Envelope, head: &[u8]) -> &mut Self {
        if let Some(expires) = envelope.expires {
            self.option(OPTION_EXPIRES, &expires.0.to_le_bytes());
        }
        if let Some(due) = envelope.due {
            self.option(OPTION_DUE, &due.0.to_le_bytes());
        }
        if let Some(group) = envelope.group {
            self.option(OPTION_GROUP, &group.0.to_le_bytes());
        }
        if let Some(id) = envelope.duplicate_id {
            self.option(OPTION_DUPLICATE_ID, &id.0.to_le_bytes());
        }
        if envelope.inflated_bytes > 0 {
            self.option(OPTION_INFLATED, &envelope.inflated_bytes.to_le_bytes());
        }
        let options_len = u16::try_from(self.encoded.len() - self.options_start)
            .expect("copy keys and histories are bounded");
        let head_len = u32::try_from(head.len()).expect("protocols bound message sizes");
        let fixed = &mut self.encoded[..FIXED_BYTES];
        fixed[1] = (u8::from(envelope.persistent) * FLAG_PERSISTENT)
            | (u8::from(envelope.is_kept_if_expired) * FLAG_KEPT_IF_EXPIRED)
            | (u8::from(envelope.is_text) * FLAG_TEXT);
        fixed[2] = envelope.priority;
        fixed[6..8].copy_from_slice(&options_len.to_le_bytes());
        fixed[8..16].copy_from_slice(&envelope.arrived.0.to_le_bytes());
        fixed[16..20].copy_from_slice(&head_len.to_le_bytes());
        self.encoded.extend_from_slice(head);
        self
    }

    #[inline]
    pub fn body(&mut self, piece: &[u8]) -> &mut Self {
        self.encoded.extend_from_slice(piece);
        self
    }

    #[inline(always)]
    pub fn finish(&mut self) -> Message {
        if self.encoded.len() <= COPY_UP_TO_BYTES {
            return Message(Storage::Small(self.encoded.as_slice().into()));
        }
        let mut encoded = std::mem::take(&mut self.encoded);
        encoded.shrink_to_fit();
        Message(Storage::Large(Arc::new(encoded)))
    }

    #[inline]
    pub(super) fn option(&mut self, tag: u8, value: &[u8]) -> &mut Self {
        let [low, high] = (value.len() as u16).to_le_bytes();
        self.encoded.extend_from_slice(&[tag, low, high]);
        self.encoded.extend_from_slice(value);
        self
    }
}
