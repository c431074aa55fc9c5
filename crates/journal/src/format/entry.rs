//! A batch as replicas pass it to one another.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use waybill_model::cluster::Membership;
use waybill_model::{Batch, Change, LogIndex, Record};

use super::frame::{append_bare_frame, serialize};
use super::{BatchHeader, BodyFrame, Frame, Frames, Kind};

/// How postcard begins a [`Change::Regrouped`].
const REGROUPED: u8 = 29;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogEntry {
    pub term: u64,
    pub index: LogIndex,
    /// Body and Change frames without checksums, as those depend on the file that they go into.
    pub records: Bytes,
}

/// Puts entries together from a write's frames.
#[derive(Default)]
pub struct EntryCollector(Option<(BatchHeader, Vec<u8>)>);

impl LogEntry {
    /// About what an entry takes beyond its records, in memory or on its way.
    const OVERHEAD_BYTES: usize = 64;

    pub fn new(term: u64, batch: &Batch) -> Self {
        let mut records = Vec::with_capacity(batch.size_bytes);
        for record in &batch.records {
            match record {
                Record::Body(body) => append_bare_frame(&mut records, Kind::Body, |out| {
                    BodyFrame::append_payload(out, body)
                }),
                Record::Change(change) => {
                    append_bare_frame(&mut records, Kind::Change, |out| serialize(out, change))
                }
            }
        }
        Self { term, index: batch.index, records: records.into() }
    }

    pub fn size_bytes(&self) -> usize {
        Self::OVERHEAD_BYTES + self.records.len()
    }

    /// The membership that these records of an entry bring in, if they do.
    pub fn membership_in(records: &[u8]) -> Option<Arc<Membership>> {
        let (_, frame) = Frames::of_verified(records, 0).next()?.ok()?;
        if frame.kind != Kind::Change || frame.payload.first() != Some(&REGROUPED) {
            return None;
        }
        match frame.deserialize()? {
            Change::Regrouped(membership) => Some(membership),
            _ => None,
        }
    }

    /// Not so if it comes from a newer release, with a kind of frame that this one does not know.
    pub(crate) fn is_understood(&self) -> bool {
        let is_record =
            |(_, frame): (u64, Frame<'_>)| matches!(frame.kind, Kind::Body | Kind::Change);
        Frames::of_verified(&self.records, 0).all(|frame| frame.is_ok_and(is_record))
    }

    #[inline]
    pub(crate) fn frames(&self) -> impl Iterator<Item = Frame<'_>> {
        Frames::of_verified(&self.records, 0).map_while(Result::ok).map(|(_, frame)| frame)
    }
}

impl EntryCollector {
    /// Returns the entry that this frame comes after. A write's padding ends its last.
    #[inline]
    pub fn add(&mut self, frame: &Frame<'_>) -> Option<LogEntry> {
        if matches!(frame.kind, Kind::Body | Kind::Change) {
            let (_, records) = self.0.as_mut()?;
            append_bare_frame(records, frame.kind, |out| out.extend_from_slice(frame.payload));
            return None;
        }
        let next = BatchHeader::from_frame(frame).filter(|_| frame.kind == Kind::Batch);
        let ended = std::mem::replace(&mut self.0, next.map(|header| (header, Vec::new())));
        ended.map(|(BatchHeader { term, index }, records)| LogEntry {
            term,
            index,
            records: records.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use waybill_model::cluster::{Lineage, Roster};

    use super::*;

    fn records_of(change: Change) -> Bytes {
        LogEntry::new(1, &Batch::of(LogIndex(1), [change])).records
    }

    #[test]
    fn a_membership_is_told_from_other_changes() {
        let roster = Roster::of(["a:1".into()]);
        let membership = Arc::new(Membership { lineage: Lineage(7), roster, members: Vec::new() });
        let regrouped = records_of(Change::Regrouped(membership.clone()));
        assert_eq!(LogEntry::membership_in(&regrouped), Some(membership));
        assert_eq!(LogEntry::membership_in(&records_of(Change::Started)), None);
        assert_eq!(LogEntry::membership_in(&[]), None);
    }
}
