//! A message, or one part of a large one, with the queues that it enters.

use waybill_model::{Body, Message, MessageId, QueueId};

use super::{Fields, Frame, append_varint, varint_bytes};

#[derive(Clone, Copy)]
pub struct BodyFrame<'a> {
    pub id: MessageId,
    /// The size of the whole encoded message.
    pub total_bytes: u32,
    /// The size of its body alone, which is what a queue's size counts.
    pub body_bytes: u32,
    /// Where in the encoded message `part` belongs.
    pub offset: u32,
    queues: &'a [u8],
    pub part: &'a [u8],
    /// All of the above as they are stored, for copying into another file.
    pub payload: &'a [u8],
}

impl<'a> BodyFrame<'a> {
    #[inline]
    pub fn append_payload(out: &mut Vec<u8>, body: &Body) {
        let encoded = body.message.encoded();
        let mut fixed = [0; 20];
        fixed[..8].copy_from_slice(&body.id.0.to_le_bytes());
        fixed[8..12].copy_from_slice(&(encoded.len() as u32).to_le_bytes());
        fixed[12..16].copy_from_slice(&(body.message.body().len() as u32).to_le_bytes());
        fixed[16..].copy_from_slice(&body.part.start.to_le_bytes());
        out.extend_from_slice(&fixed);
        append_varint(out, body.queues.iter().map(|queue| varint_bytes(queue.0)).sum());
        body.queues.iter().for_each(|queue| append_varint(out, queue.0));
        out.extend_from_slice(&encoded[body.part.start as usize..body.part.end as usize]);
    }

    #[inline]
    pub fn decode(frame: &Frame<'a>) -> Option<Self> {
        let mut fields = Fields(frame.payload);
        let id = MessageId(fields.u64()?);
        let (total_bytes, body_bytes, offset) = (fields.u32()?, fields.u32()?, fields.u32()?);
        let queues_bytes = fields.varint()?;
        let (queues, part) = fields.0.split_at_checked(queues_bytes as usize)?;
        Some(Self { id, total_bytes, body_bytes, offset, queues, part, payload: frame.payload })
    }

    #[inline]
    pub fn queues(&self) -> impl Iterator<Item = QueueId> + 'a {
        let mut fields = Fields(self.queues);
        std::iter::from_fn(move || fields.varint().map(QueueId))
    }
}

/// Puts a message together from its parts, which are stored in order with no other body between.
#[derive(Default)]
pub struct Assembler {
    id: MessageId,
    encoded: Vec<u8>,
}

impl Assembler {
    /// Returns the message once it is whole. If a part is missing, it never is.
    #[inline]
    pub fn add(&mut self, body: &BodyFrame<'_>) -> Option<Message> {
        let total_bytes = body.total_bytes as usize;
        if body.part.len() == total_bytes {
            return Message::decode(body.part);
        }
        if body.offset == 0 {
            *self = Self { id: body.id, encoded: Vec::with_capacity(total_bytes) };
        }
        if (self.id, self.encoded.len()) != (body.id, body.offset as usize) {
            return None;
        }
        self.encoded.extend_from_slice(body.part);
        (self.encoded.len() == total_bytes)
            .then(|| Message::decode_owned(std::mem::take(&mut self.encoded)))?
    }
}
