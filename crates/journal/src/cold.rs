//! Where the engine's cold messages are: the journal, and spill blocks for transient ones.
//!
//! A block is one file that is never synced. Deleting it is all the reclaiming there is. It has
//! the size of its index, the index, and a frame for each message, so that one can be read alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use waybill_model::{ColdRequest, ColdResult, Message, MessageId, SpillId};

use crate::Error;
use crate::catalog::Shared;
use crate::disk::Directory;
use crate::format::{FRAME_HEADER_BYTES, Frame, Frames, Kind, Salt, append_frame};
use crate::reader::{Found, Reader};

type Messages = Vec<(MessageId, Message)>;

const SUFFIX: &str = ".spill";

pub struct ColdStore {
    reader: Reader,
    spill: Directory,
    /// The blocks that met a full disk. The engine stops spilling when it hears of one.
    unwritten: BTreeMap<SpillId, Messages>,
}

impl ColdStore {
    pub(crate) fn new(shared: Arc<Shared>, spill: Directory) -> Self {
        Self { reader: Reader::new(shared), spill, unwritten: BTreeMap::new() }
    }

    /// Transient messages do not survive a restart.
    pub(crate) fn clear(spill: &Directory) -> Result<(), Error> {
        let names = spill.list()?;
        names.iter().filter(|name| is_block(name)).try_for_each(|name| spill.remove(name).map(drop))
    }

    /// Forgets the transient messages of an engine that has gone, whose successor uses the same ids.
    pub fn reset(&mut self) -> Result<(), Error> {
        self.unwritten.clear();
        Self::clear(&self.spill)
    }

    pub fn handle(&mut self, request: ColdRequest) -> Result<Option<ColdResult>, Error> {
        Ok(match request {
            ColdRequest::Load { ticket, ids, max_bytes } => {
                let Found { messages, missing, .. } = self.reader.load(&ids, max_bytes)?;
                Some(ColdResult::Loaded { ticket, messages, missing })
            }
            ColdRequest::Spill { block, messages } => {
                let size_bytes = size_of_messages(&messages) as u64;
                self.unwritten.insert(block, messages);
                Some(ColdResult::Spilled { size_bytes, disk_full: !self.write_blocks()? })
            }
            ColdRequest::RetrySpills => {
                Some(ColdResult::Spilled { size_bytes: 0, disk_full: !self.write_blocks()? })
            }
            ColdRequest::Unspill { ticket, block, ids } => Some(ColdResult::Loaded {
                ticket,
                messages: self.read_block(block, &ids)?,
                missing: Vec::new(),
            }),
            ColdRequest::Discard { block } => {
                if self.unwritten.remove(&block).is_none() {
                    self.spill.remove(&name_of(block))?;
                }
                None
            }
        })
    }

    /// Returns false if the disk filled up before all were written.
    fn write_blocks(&mut self) -> Result<bool, Error> {
        while let Some(entry) = self.unwritten.first_entry() {
            let bytes = encode_block(*entry.key(), entry.get());
            match self.spill.create_with(&name_of(*entry.key()), |file| file.write_at(&bytes, 0)) {
                Err(error) if error.is_disk_full() => return Ok(false),
                written => written?,
            }
            entry.remove();
        }
        Ok(true)
    }

    fn read_block(&self, block: SpillId, ids: &[MessageId]) -> Result<Messages, Error> {
        if let Some(messages) = self.unwritten.get(&block) {
            return Ok(messages
                .iter()
                .filter(|(id, _)| ids.binary_search(id).is_ok())
                .cloned()
                .collect());
        }
        let (file, salt) = (self.spill.open(&name_of(block))?, Salt(block.0));
        let damaged = |offset| file.damaged(offset, "the block fails its checksum");
        let index_bytes =
            file.read(0, 4)?.first_chunk().map_or(0, |size| u32::from_le_bytes(*size));
        let start = 4 + u64::from(index_bytes).min(file.size_bytes()?);
        let index = file.read(4, start as usize - 4)?;
        let index = Frame::decode(&index, salt).ok_or_else(|| damaged(0))?.payload.as_chunks().0;
        let positions =
            ids.iter().map(|id| index.binary_search_by_key(id, |entry| decode_entry(entry).0));
        let positions = positions.collect::<Result<Vec<_>, _>>().map_err(|_| damaged(0))?;

        let mut messages = Vec::with_capacity(ids.len());
        for neighbours in positions.chunk_by(|a, b| a + 1 == *b) {
            let end_of = |position: usize| start + u64::from(decode_entry(&index[position]).1);
            let from = neighbours[0].checked_sub(1).map_or(start, end_of);
            let bytes =
                file.read(from, (end_of(neighbours[neighbours.len() - 1]) - from) as usize)?;
            let mut frames = Frames::new(&bytes, from, salt);
            for &position in neighbours {
                let frame = frames.next().and_then(Result::ok);
                let message = frame.and_then(|(_, frame)| Message::decode(frame.payload));
                messages.push((
                    decode_entry(&index[position]).0,
                    message.ok_or_else(|| damaged(from))?,
                ));
            }
        }
        Ok(messages)
    }
}

fn name_of(block: SpillId) -> String {
    format!("{block}{SUFFIX}")
}

fn is_block(name: &str) -> bool {
    let number = name.strip_suffix(SUFFIX).and_then(|number| number.parse().ok());
    number.is_some_and(|number| name_of(SpillId(number)) == name)
}

fn size_of_messages(messages: &Messages) -> usize {
    messages.iter().map(|(_, message)| message.size_bytes()).sum()
}

fn encode_block(block: SpillId, messages: &Messages) -> Vec<u8> {
    let (salt, mut end) = (Salt(block.0), 0);
    let mut bytes = Vec::with_capacity(16 + size_of_messages(messages) + 24 * messages.len());
    bytes.extend_from_slice(&((FRAME_HEADER_BYTES + 12 * messages.len()) as u32).to_le_bytes());
    append_frame(&mut bytes, salt, Kind::Index, |out| {
        for (id, message) in messages {
            end += (FRAME_HEADER_BYTES + message.size_bytes()) as u32;
            out.extend_from_slice(&id.0.to_le_bytes());
            out.extend_from_slice(&end.to_le_bytes());
        }
    });
    for (_, message) in messages {
        append_frame(&mut bytes, salt, Kind::Body, |out| out.extend_from_slice(message.encoded()));
    }
    bytes
}

/// An id, and where its frame ends, counted from the end of the index.
fn decode_entry(entry: &[u8; 12]) -> (MessageId, u32) {
    let [id @ .., a, b, c, d] = *entry;
    (MessageId(u64::from_le_bytes(id)), u32::from_le_bytes([a, b, c, d]))
}
