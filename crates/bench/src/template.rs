//! One encoded message, and the places in it that change from each message to the next. Every
//! number has a fixed width, so a copy becomes the next message without being encoded again.

use crate::stamp::Stamp;
use crate::url::Protocol;
use crate::workload::Workload;

/// Each stands for a number, until that is written over it in hexadecimal. No name that a user
/// can give contains one: other protocols' names have no spaces, and AMQP's come before its headers.
const GROUP_BLANK: &str = "< group number >";
const DUPLICATE_BLANK: &str = "< duplicate id >";
pub const TOPIC_BLANK: &str = "< topic number >";
pub const SEQUENCE_BLANK: &str = "< its sequence >";
const BLANK_BYTES: usize = 16;

pub struct Template {
    pub bytes: Vec<u8>,
    body_offset: usize,
    blanks: Vec<(usize, Number)>,
}

#[derive(Clone, Copy)]
enum Number {
    Sequence,
    /// Counts up to this, and begins again.
    Cycle(u64),
    Unique,
}

/// The headers that the workload asks for, with blanks for their values.
pub fn numbered_headers(workload: &Workload) -> impl Iterator<Item = (&'static str, &'static str)> {
    let group = workload.groups.map(|_| ("x-group-id", GROUP_BLANK));
    group.into_iter().chain(workload.has_duplicate_ids.then_some(("x-dedup-id", DUPLICATE_BLANK)))
}

impl Template {
    pub fn new(bytes: Vec<u8>, body_offset: usize, workload: &Workload) -> Self {
        let is_stomp = workload.producer_url.protocol == Protocol::Stomp;
        let numbers = [
            (GROUP_BLANK, workload.groups.map(Number::Cycle)),
            (DUPLICATE_BLANK, workload.has_duplicate_ids.then_some(Number::Unique)),
            (TOPIC_BLANK, workload.topics.map(Number::Cycle)),
            (SEQUENCE_BLANK, is_stomp.then_some(Number::Sequence)),
        ];
        let offset_of = |blank: &str| {
            bytes[..body_offset].windows(BLANK_BYTES).rposition(|found| found == blank.as_bytes())
        };
        let blanks = numbers.into_iter().filter_map(|(blank, number)| offset_of(blank).zip(number));
        Self { blanks: blanks.collect(), bytes, body_offset }
    }

    #[inline]
    pub fn stamp(&self, message: &mut [u8], stamp: Stamp) {
        stamp.write_to(&mut message[self.body_offset..]);
        for &(offset, number) in &self.blanks {
            let number = match number {
                Number::Sequence => stamp.sequence,
                Number::Cycle(length) => stamp.sequence % length,
                Number::Unique => u64::from(stamp.producer) << 48 | stamp.sequence,
            };
            write_hexadecimal(&mut message[offset..], number);
        }
    }
}

#[inline]
fn write_hexadecimal(out: &mut [u8], number: u64) {
    for (position, digit) in out[..BLANK_BYTES].iter_mut().rev().enumerate() {
        *digit = b"0123456789abcdef"[(number >> (4 * position)) as usize & 15];
    }
}
