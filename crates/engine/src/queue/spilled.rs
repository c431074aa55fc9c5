//! Which spill block has each of a queue's transient messages that are out of memory.

use std::collections::BTreeMap;

use waybill_model::{IdSet, Message, MessageId, SpillId};

use crate::memory::Memory;

/// A block's lowest id when it was written, so that a search can start near its answer.
type BlockKey = (MessageId, SpillId);

#[derive(Default)]
pub struct Spilled {
    /// The ids that are still needed from each block. A block is discarded when none is.
    blocks: BTreeMap<BlockKey, IdSet>,
    all: IdSet,
}

impl Spilled {
    pub fn ids(&self) -> &IdSet {
        &self.all
    }

    #[inline]
    pub fn contains(&self, id: MessageId) -> bool {
        !self.blocks.is_empty() && self.all.contains(id)
    }

    /// The block, and the ids that are needed from it.
    pub fn block_of(&self, id: MessageId) -> Option<(SpillId, &IdSet)> {
        self.key_of(id).map(|key| (key.1, &self.blocks[&key]))
    }

    /// Cuts `messages`, which are in order, into blocks and has them written.
    pub fn add(&mut self, messages: Vec<(MessageId, Message)>, memory: &mut Memory) {
        let mut messages = messages.into_iter().peekable();
        while let Some(&(first, _)) = messages.peek() {
            let (mut block, mut size_bytes) = (Vec::new(), 0);
            while let Some(entry) = messages.next_if(|_| size_bytes <= memory.block_bytes()) {
                size_bytes += entry.1.size_bytes();
                block.push(entry);
            }
            let mut ids: IdSet = block.iter().map(|(id, _)| *id).collect();
            ids.compress();
            self.all |= &ids;
            self.blocks.insert((first, memory.spill(block)), ids);
        }
    }

    pub fn forget(&mut self, id: MessageId, memory: &mut Memory) {
        let Some(key) = self.key_of(id) else { return };
        let ids = self.blocks.get_mut(&key).expect("the key was just found");
        ids.remove(id);
        self.all.remove(id);
        if ids.is_empty() {
            self.blocks.remove(&key);
            memory.discard(key.1);
        }
    }

    pub fn forget_all(&mut self, ids: &IdSet, memory: &mut Memory) {
        let Some(last) = ids.last() else { return };
        self.all -= ids;
        let emptied = self.blocks.extract_if(..=(last, SpillId(u64::MAX)), |_, block| {
            *block -= ids;
            block.is_empty()
        });
        emptied.for_each(|((_, block), _)| memory.discard(block));
    }

    pub fn release(self, memory: &mut Memory) {
        self.blocks.into_keys().for_each(|(_, block)| memory.discard(block));
    }

    fn key_of(&self, id: MessageId) -> Option<BlockKey> {
        if !self.contains(id) {
            return None;
        }
        let mut candidates = self.blocks.range(..=(id, SpillId(u64::MAX))).rev();
        candidates.find(|(_, ids)| ids.contains(id)).map(|(key, _)| *key)
    }
}
