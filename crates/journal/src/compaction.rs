//! Choosing the segments that are worth rewriting.

use std::collections::BTreeMap;

use waybill_model::IdSet;

use crate::Error;
use crate::catalog::Shared;
use crate::format::{BLOCK_BYTES, Index, Salt, Span};
use crate::segment::{Segment, SegmentName};

/// A segment is left alone until it has been sparse for this many ticks. Most are sparse only for
/// the moment before their last messages are acknowledged.
const PATIENCE_TICKS: u64 = 2;

/// So many small packs in a row are joined, even if none is sparse.
const MIN_PACKS_TO_JOIN: usize = 4;

#[derive(Default)]
pub struct Planner {
    ticks: u64,
    estimates: BTreeMap<Salt, Estimate>,
}

#[derive(Clone, Copy)]
struct Estimate {
    live_messages: u64,
    live_bytes: u64,
    sparse_since: Option<u64>,
}

impl Planner {
    pub fn tick(&mut self) {
        self.ticks += 1;
    }

    /// The first run of neighbours that should become one pack, and that there is space for.
    pub fn choose<'a>(
        &mut self,
        shared: &Shared,
        segments: &'a [Segment],
        live: &IdSet,
        urgently: bool,
    ) -> Result<Option<&'a [Segment]>, Error> {
        let estimates = segments.iter().map(|segment| self.estimate(shared, segment, live));
        let estimates = estimates.collect::<Result<Vec<_>, _>>()?;
        self.estimates = segments.iter().map(|s| s.salt).zip(estimates.iter().copied()).collect();

        let patience = if urgently { 0 } else { PATIENCE_TICKS };
        let is_ripe =
            |n: usize| estimates[n].sparse_since.is_some_and(|at| self.ticks >= at + patience);
        let is_small_pack = |n: usize| {
            matches!(segments[n].name, SegmentName::Pack(_))
                && estimates[n].live_bytes < shared.max_pack_bytes() / 8
        };
        let affordable_bytes = shared.affordable_pack_bytes()?;
        for start in 0..segments.len() {
            let mut total_bytes = 0;
            let joins = |&n: &usize| {
                total_bytes += estimates[n].live_bytes;
                (is_ripe(n) || is_small_pack(n))
                    && total_bytes <= affordable_bytes
                    && (n == start || total_bytes <= shared.max_pack_bytes())
            };
            let run = start..start + (start..segments.len()).take_while(joins).count();
            if run.len() >= MIN_PACKS_TO_JOIN || run.clone().any(is_ripe) {
                return Ok(Some(&segments[run]));
            }
        }
        Ok(None)
    }

    /// Reads the segment's index only if a message has left the segment since the last look.
    fn estimate(
        &self,
        shared: &Shared,
        segment: &Segment,
        live: &IdSet,
    ) -> Result<Estimate, Error> {
        let live_messages = segment.ids.map_or(0, |(first, last)| live.count_within(first..=last));
        let earlier = self.estimates.get(&segment.salt);
        if let Some(earlier) = earlier.filter(|earlier| earlier.live_messages == live_messages) {
            return Ok(*earlier);
        }
        let (file, header) = segment.open(&shared.directory)?;
        let index = Index::read_sealed(&file, &header)?;
        let live_bytes = index.spans.iter().map(|span| live_bytes(span, live)).sum();
        // The margin is more than a pack adds to its bodies, so a fresh pack is never sparse.
        let is_sparse = segment.size_bytes >= 2 * live_bytes + 4 * BLOCK_BYTES;
        let since = earlier.and_then(|earlier| earlier.sparse_since).unwrap_or(self.ticks);
        Ok(Estimate { live_messages, live_bytes, sparse_since: is_sparse.then_some(since) })
    }
}

/// Takes a span's bodies to be of one size. A span is small, so that is never far out.
fn live_bytes(span: &Span, live: &IdSet) -> u64 {
    let bodies = u64::from(span.bodies);
    u64::from(span.body_bytes) * live.count_within(span.first..=span.last).min(bodies) / bodies
}
