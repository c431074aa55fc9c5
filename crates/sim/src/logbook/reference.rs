//! What the clients have sent, and all that they have learned of what became of it.

use std::collections::{BTreeMap, BTreeSet};

use waybill_model::stream::{Bounds, Place, partition_of};
use waybill_model::{Message, MessageId, Time, WriterId};

use super::absence::Sight;
use super::format::Content;
use super::policy::Policy;
use crate::body::{Serial, serial_of};
use crate::verdict::{Verdict, ensure};

/// A stream's position among the reference's, and one of its partitions.
pub type Spot = (usize, u32);

#[derive(Default)]
pub struct Logbook {
    pub policies: Vec<Policy>,
    pub partitions: BTreeMap<Spot, Known>,
    pub records: Vec<Record>,
    /// Of each publish, bundle or commit of a channel's transaction.
    pub sends: Vec<Fate>,
    /// Of each writer's transaction.
    pub decisions: Vec<Decision>,
    /// The transactions of each, in order.
    pub writers: BTreeMap<WriterId, Vec<usize>>,
    pub clock: Clock,
    pub largest_entry_bytes: u64,
    pub max_copies: Option<i64>,
    pub large_sends_left: u8,
    pub stage: Stage,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Stage {
    #[default]
    Busy,
    /// The broker has had the time to do all that it must.
    Calm,
    /// After a salvage, or once the rules have been changed to empty the streams, only the broker's
    /// own accounts are checked.
    Unjudged,
}

#[derive(Default)]
pub struct Known {
    pub serials: BTreeMap<u64, Serial>,
    /// What a reader has been led past, before it was known what is there.
    pub passed_over: BTreeSet<(u64, Sight)>,
    /// The highest that a client has been told.
    pub told: Bounds,
    /// The running engine's start, which may not be durable.
    pub start: u64,
    /// The highest start that a client has asked for.
    pub trimmed_to: u64,
}

pub struct Record {
    pub stream: usize,
    pub content: Content,
    pub send: usize,
    pub transaction: Option<usize>,
    pub sent_at: Moment,
    /// It has joined its partition before any record from this one on was sent, or never does.
    pub in_before: Serial,
    pub due: Option<Time>,
    pub expires: Option<Time>,
    pub place: Option<Place>,
    pub timestamp: Option<i64>,
    pub copy: Option<MessageId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Unknown,
    Stored,
    Refused,
    /// A start has found nothing of it. It may have come and gone.
    Vanished,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Open,
    Asked { commits: bool },
    Made { commits: bool },
}

/// Clocks jump, and each node has its own. No clock has seen more time pass than this one.
#[derive(Default)]
pub struct Clock {
    pub now: Time,
    pub latest: Time,
    moment: Moment,
}

#[derive(Clone, Copy, Default)]
pub struct Moment(u64);

impl Clock {
    pub fn note(&mut self, now: Time) {
        self.moment.0 += now.millis_since(self.now);
        (self.now, self.latest) = (now, self.latest.max(now));
    }

    pub fn moment(&self) -> Moment {
        self.moment
    }

    pub fn may_have_passed(&self, millis: u64, since: Moment) -> bool {
        self.moment.0 - since.0 >= millis
    }
}

impl Decision {
    pub fn may_be(self, wanted: bool) -> bool {
        matches!(self, Self::Asked { commits } | Self::Made { commits } if commits == wanted)
    }
}

impl Logbook {
    /// The last stream is deleted now and then, and nothing is promised about it.
    pub fn scratch(&self) -> usize {
        self.policies.len() - 1
    }

    pub fn judges(&self, stream: usize) -> bool {
        self.stage != Stage::Unjudged && stream != self.scratch()
    }

    pub fn known(&mut self, spot: Spot) -> &mut Known {
        self.partitions.entry(spot).or_default()
    }

    pub fn describe(&self, serial: Serial) -> String {
        let Record { stream, place, content, send, transaction, .. } = &self.records[serial];
        format!(
            "record {serial} (key {:?}, {place:?}, {:?}, {:?}) of {:?}",
            content.key,
            self.sends[*send],
            transaction.map(|it| self.decisions[it]),
            self.policies[*stream],
        )
    }

    pub fn identify(&self, message: &Message) -> Verdict<Serial> {
        let serial = serial_of(message.body()).filter(|&it| it < self.records.len());
        let serial = serial.ok_or_else(|| format!("nobody has sent {message:?}"))?;
        let sent = self.records[serial].content.to_message(b"", message.envelope());
        let is_intact = (message.head(), message.body()) == (sent.head(), sent.body());
        ensure!(is_intact, "{} has been changed", self.describe(serial));
        Ok(serial)
    }

    pub fn learn_stored(&mut self, serial: Serial) -> Verdict {
        let send = self.records[serial].send;
        let may_be = matches!(self.sends[send], Fate::Unknown | Fate::Stored);
        ensure!(may_be || self.stage == Stage::Unjudged, "{} is back", self.describe(serial));
        self.sends[send] = Fate::Stored;
        Ok(())
    }

    pub fn learn_refused(&mut self, send: usize) -> Verdict {
        let fate = std::mem::replace(&mut self.sends[send], Fate::Refused);
        ensure!(fate != Fate::Stored, "send {send} is refused, and has been seen");
        Ok(())
    }

    pub fn learn_committed(&mut self, serial: Serial) -> Verdict {
        let Some(transaction) = self.records[serial].transaction else { return Ok(()) };
        let may_be = self.decisions[transaction].may_be(true);
        ensure!(may_be, "{} is shown, and not committed", self.describe(serial));
        self.decisions[transaction] = Decision::Made { commits: true };
        Ok(())
    }

    pub fn learn_place(&mut self, serial: Serial, place: Place) -> Verdict {
        let Record { stream, content, .. } = self.records[serial];
        let next_serial = self.records.len();
        if !self.judges(stream) {
            return Ok(());
        }
        self.learn_stored(serial)?;
        let (policy, record) = (self.policies[stream], &mut self.records[serial]);
        record.in_before = record.in_before.min(next_serial);
        let former = record.place.replace(place).unwrap_or(place);
        ensure!(former == place, "{} has moved from {former:?}", self.describe(serial));
        let home = content.key.map(|key| partition_of(&[key], policy.partitions));
        let is_at_home = policy.may_grow || home.is_none_or(|home| home == place.partition);
        ensure!(is_at_home, "{} is in the wrong partition", self.describe(serial));

        let known = self.known((stream, place.partition));
        known.told.end = known.told.end.max(place.offset + 1);
        let other = known.serials.insert(place.offset, serial).unwrap_or(serial);
        let missed = Sight::ALL.map(|it| known.passed_over.take(&(place.offset, it)));
        ensure!(other == serial, "{} has the offset of record {other}", self.describe(serial));
        missed.into_iter().flatten().try_for_each(|(_, sight)| self.excuse(serial, sight))
    }

    /// A record has been found in a stream. Without a timestamp, it is from a delivery.
    pub fn see(
        &mut self,
        stream: usize,
        place: Place,
        (message, timestamp): (&Message, Option<i64>),
        sight: Sight,
    ) -> Verdict<Serial> {
        let serial = self.identify(message)?;
        if !self.judges(stream) {
            return Ok(serial);
        }
        let (record, arrived) = (&mut self.records[serial], message.arrived());
        let known = *record.timestamp.get_or_insert(arrived.0 as i64);
        let is_early = record.due.is_some_and(|due| self.clock.latest < due);
        ensure!(record.stream == stream, "{} is in another stream", self.describe(serial));
        ensure!(timestamp.is_none_or(|it| it == known), "record {serial} has a new timestamp");
        ensure!(!is_early, "{} is early", self.describe(serial));
        if sight == Sight::Committed {
            self.learn_committed(serial)?;
        }
        self.learn_place(serial, place).map(|()| serial)
    }

    /// A copy keeps its id, so one with another is a second copy.
    pub fn see_copy(&mut self, id: MessageId, message: &Message) -> Verdict {
        let serial = self.identify(message)?;
        if self.judges(self.records[serial].stream) {
            self.learn_stored(serial)?;
            self.learn_committed(serial)?;
            let first = *self.records[serial].copy.get_or_insert(id);
            ensure!(first == id, "{} is forwarded twice", self.describe(serial));
        }
        Ok(())
    }
}
