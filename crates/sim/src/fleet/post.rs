//! What has been sent and what has arrived, and the promises between the two.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::device::Job;
use crate::verdict::{Verdict, ensure};

pub const QUEUE: &str = "jobs";

/// Rises with each message.
pub type Serial = u64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Unknown,
    Promised,
    /// It was refused, or it is a will that was withdrawn.
    Never,
}

struct Letter {
    topic: String,
    fate: Fate,
    /// It may have been refused unheard, and so overtaken, before it was sent again.
    may_be_late: bool,
    /// The kinds of reader that have it.
    read_by: BTreeSet<Job>,
}

pub struct Post {
    /// New messages may be sent.
    pub is_open: bool,
    /// The disk has been about full.
    pub may_refuse: bool,
    max_padding_bytes: usize,
    letters: Vec<Letter>,
    /// The latest message that each reader has had on each topic.
    latest: BTreeMap<(usize, String), Serial>,
    /// The latest acknowledged message of each retained topic.
    pub retained: BTreeMap<String, Serial>,
}

impl Post {
    pub fn new(max_padding_bytes: usize) -> Self {
        Self {
            is_open: false,
            may_refuse: false,
            max_padding_bytes,
            letters: Vec::new(),
            latest: BTreeMap::new(),
            retained: BTreeMap::new(),
        }
    }

    pub fn write(&mut self, topic: String) -> Serial {
        self.letters.push(Letter {
            topic,
            fate: Fate::Unknown,
            may_be_late: false,
            read_by: BTreeSet::new(),
        });
        self.letters.len() as Serial - 1
    }

    pub fn topic(&self, serial: Serial) -> &str {
        &self.letters[serial as usize].topic
    }

    pub fn payload(&self, serial: Serial) -> Vec<u8> {
        let padding_bytes = Rng::with_seed(serial).usize(..self.max_padding_bytes);
        serial
            .to_be_bytes()
            .into_iter()
            .chain(std::iter::repeat_n(serial as u8, padding_bytes))
            .collect()
    }

    pub fn send_again(&mut self, serial: Serial) {
        self.letters[serial as usize].may_be_late |= self.may_refuse;
    }

    pub fn may_be_late(&self, serial: Serial) -> bool {
        self.letters[serial as usize].may_be_late
    }

    pub fn decide(&mut self, serial: Serial, fate: Fate) {
        let letter = &mut self.letters[serial as usize];
        letter.fate = fate;
        if fate == Fate::Promised && letter.topic.starts_with("state/") {
            let latest = self.retained.entry(letter.topic.clone()).or_default();
            *latest = serial.max(*latest);
        }
    }

    pub fn identify(&self, topic: &str, payload: &[u8]) -> Verdict<Serial> {
        let serial = payload.first_chunk().map(|&bytes| Serial::from_be_bytes(bytes));
        let serial = serial.filter(|&serial| serial < self.letters.len() as Serial);
        serial
            .filter(|&serial| self.topic(serial) == topic && self.payload(serial) == payload)
            .ok_or_else(|| format!("nobody sent the message on {topic}"))
    }

    pub fn arrive(&mut self, serial: Serial, reader: usize, job: Job) -> Verdict {
        let letter = &mut self.letters[serial as usize];
        let is_first = letter.read_by.insert(job);
        if job == Job::ReadAtLeastOnce {
            return Ok(());
        }
        ensure!(is_first, "message {serial} on {} has come twice to {job:?}", letter.topic);
        // What one member of a group leaves unread goes to the other, later.
        if job == Job::Read && !letter.may_be_late && !letter.topic.starts_with("wills/") {
            let before = self.latest.insert((reader, letter.topic.clone()), serial);
            ensure!(before < Some(serial), "message {serial} has come after {before:?}");
        }
        Ok(())
    }

    pub fn expect_all_delivered(&self) -> Verdict {
        for (serial, Letter { topic, fate, read_by, .. }) in self.letters.iter().enumerate() {
            let readers: &[Job] = match topic.split('/').next() {
                Some("news") => &[Job::Read, Job::ReadAtLeastOnce, Job::Share],
                Some("wills") => &[Job::Read],
                Some("$queue") => &[Job::Work],
                _ => &[],
            };
            let is_whole = read_by.iter().eq(readers);
            let is_as_promised = match fate {
                Fate::Promised => is_whole,
                Fate::Never => read_by.is_empty(),
                Fate::Unknown => is_whole || read_by.is_empty(),
            };
            ensure!(
                is_as_promised,
                "message {serial} on {topic} is {fate:?}, and has reached {read_by:?}"
            );
        }
        Ok(())
    }
}
