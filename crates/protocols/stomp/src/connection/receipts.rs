//! "Header receipt". The engine answers in order, so counting its answers tells which frames are
//! done with, and which one an error is about. A frame that wants no receipt takes no memory.

use std::collections::VecDeque;
use std::ops::Range;

use smallvec::SmallVec;

use crate::codec::{FrameWriter, Verb, Version};

/// Room for more than this is given back when no receipt is due.
const KEPT_CAPACITY: usize = 8;

/// As the client spelled it. A UUID needs no allocation.
pub type ReceiptId = SmallVec<[u8; 36]>;

#[derive(Default)]
pub struct Receipts {
    expected: u64,
    answered: u64,
    /// The latest command gets no answer unless it fails.
    is_ambiguous: bool,
    at_hand: Option<Receipt>,
    due: VecDeque<Receipt>,
}

struct Receipt {
    id: ReceiptId,
    /// The numbers of the answers to its frame.
    answers: Range<u64>,
}

impl Receipts {
    #[inline]
    pub fn begin_frame(&mut self, id: Option<&[u8]>) {
        let answers = self.expected..self.expected;
        self.at_hand = id.map(|id| Receipt { id: ReceiptId::from_slice(id), answers });
    }

    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.at_hand.is_some()
    }

    #[inline]
    pub fn expect_answer(&mut self) {
        (self.expected, self.is_ambiguous) = (self.expected + 1, false);
    }

    /// For a command in a transaction.
    #[inline]
    pub fn expect_silence(&mut self) {
        self.is_ambiguous = true;
    }

    /// Whether the next frame could get the blame for an earlier one's failure.
    #[inline]
    pub fn is_ambiguous(&self) -> bool {
        self.is_ambiguous
    }

    /// The frame's last command must be one that is answered.
    #[inline]
    pub fn end_frame(&mut self) {
        if let Some(Receipt { id, answers }) = self.at_hand.take() {
            self.due.push_back(Receipt { id, answers: answers.start..self.expected });
        }
    }

    /// Writes the receipts that these answers complete.
    #[inline]
    pub fn count_answers(&mut self, count: u64, out: &mut Vec<u8>) {
        self.answered += count;
        while let Some(receipt) = self.due.pop_front_if(|due| due.answers.end <= self.answered) {
            write_receipt(&receipt.id, out);
        }
        if self.due.is_empty() {
            self.due.shrink_to(KEPT_CAPACITY);
        }
    }

    /// How many answers are still to come.
    pub fn outstanding(&self) -> u64 {
        self.expected - self.answered
    }

    pub fn take_at_hand(&mut self) -> Option<ReceiptId> {
        self.at_hand.take().map(|receipt| receipt.id)
    }

    /// The next answer is a failure. Returns its frame's id, and forgets the later frames' receipts,
    /// each of which would vouch for all before it.
    pub fn abandon(&mut self) -> Option<ReceiptId> {
        let oldest = std::mem::take(&mut self.due).pop_front().or(self.at_hand.take());
        oldest.filter(|receipt| receipt.answers.start <= self.answered).map(|receipt| receipt.id)
    }
}

#[inline]
pub fn write_receipt(id: &[u8], out: &mut Vec<u8>) {
    // Nothing in it is escaped here, so the version makes no difference.
    with_receipt_id(FrameWriter::begin(out, Verb::Receipt, Version::V1_2), id).end();
}

#[inline]
pub fn with_receipt_id<'a>(frame: FrameWriter<'a>, id: &[u8]) -> FrameWriter<'a> {
    frame.spelled(b"receipt-id:").spelled(id).spelled(b"\n")
}

/// The receipt that a malformed head asks for, if that much can be read.
#[cold]
pub fn salvage_id(head: &[u8]) -> Option<&[u8]> {
    let id = head.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"receipt:"))?;
    let id = id.strip_suffix(b"\r").unwrap_or(id);
    id.iter().all(|byte| matches!(byte, b' '..=b'~') && *byte != b'\\').then_some(id)
}
