//! Where the engine's cold messages are: the journal, and spill blocks for transient ones.
//!
//! A block is one file that is never synced. Deleting it is all the reclaiming there is.

use std::collections::BTreeMap;
use std::sync::Arc;

use waybill_model::{ColdRequest, ColdResult, Message, MessageId, SpillId};

use crate::Error;
use crate::catalog::Shared;
use crate::disk::Directory;
use crate::format::{Frames, Kind, Salt, append_frame};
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
            ColdRequest::Unspill { ticket, block } => Some(ColdResult::Loaded {
                ticket,
                messages: self.read_block(block)?,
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

    fn read_block(&self, block: SpillId) -> Result<Messages, Error> {
        if let Some(messages) = self.unwritten.get(&block) {
            return Ok(messages.clone());
        }
        let file = self.spill.open(&name_of(block))?;
        let bytes = file.read_all()?;
        let frame = Frames::new(&bytes, 0, Salt(block.0)).next().and_then(Result::ok);
        let messages = frame.and_then(|(_, frame)| decode_block(frame.payload));
        messages.ok_or_else(|| file.damaged(0, "the block fails its checksum"))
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

/// One frame for the whole block, so that a file cut anywhere fails its checksum.
fn encode_block(block: SpillId, messages: &Messages) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(16 + size_of_messages(messages) + 12 * messages.len());
    append_frame(&mut bytes, Salt(block.0), Kind::Body, |out| {
        for (id, message) in messages {
            out.extend_from_slice(&id.0.to_le_bytes());
            out.extend_from_slice(&(message.size_bytes() as u32).to_le_bytes());
            out.extend_from_slice(message.encoded());
        }
    });
    bytes
}

fn decode_block(mut bytes: &[u8]) -> Option<Messages> {
    let mut messages = Vec::new();
    while let Some((id, rest)) = bytes.split_first_chunk() {
        let (size_bytes, rest) = rest.split_first_chunk()?;
        let (encoded, rest) = rest.split_at_checked(u32::from_le_bytes(*size_bytes) as usize)?;
        messages.push((MessageId(u64::from_le_bytes(*id)), Message::decode(encoded)?));
        bytes = rest;
    }
    Some(messages)
}
