//! About when each message arrived, without a time for each: ids rise, so a few marks will do.

use crate::{MessageId, Time};

const RESOLUTION_MILLIS: u64 = 100;

/// A mark may go if the gap that it leaves is at most this part of the gap's age.
const COARSENESS: u64 = 64;

/// Thinning leaves fewer than this for any span up to a century.
const MAX_MARKS: usize = 4096;

/// Each mark says that ids from its own on arrived at its time or later.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Arrivals(Vec<(MessageId, Time)>);

impl Arrivals {
    #[inline]
    pub fn note(&mut self, id: MessageId, at: Time) {
        // Also when the clock has been set back.
        let is_new =
            |last: &(MessageId, Time)| id > last.0 && at.0.abs_diff(last.1.0) >= RESOLUTION_MILLIS;
        if self.0.last().is_none_or(is_new) {
            self.0.push((id, at));
            if self.0.len() > MAX_MARKS {
                self.thin(at);
            }
        }
    }

    #[inline]
    pub fn latest(&self) -> Option<(MessageId, Time)> {
        self.0.last().copied()
    }

    /// At the earliest.
    pub fn of(&self, id: MessageId) -> Option<Time> {
        self.from(id).first().map(|mark| mark.1)
    }

    /// The marks that `id` and later ones need.
    pub fn from(&self, id: MessageId) -> &[(MessageId, Time)] {
        &self.0[self.0.partition_point(|mark| mark.0 <= id).saturating_sub(1)..]
    }

    fn thin(&mut self, now: Time) {
        let mut kept = vec![self.0[0]];
        for pair in self.0[1..].windows(2) {
            let (from, until) = (kept[kept.len() - 1].1, pair[1].1);
            if until.millis_since(from) > now.0.abs_diff(until.0) / COARSENESS {
                kept.push(pair[0]);
            }
        }
        kept.extend(self.latest());
        self.0 = kept;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_of_traffic_takes_few_marks_and_each_age_is_within_two_percent() {
        let (mut arrivals, now) = (Arrivals::default(), 86_400_000);
        (0..now / 100).for_each(|n| arrivals.note(MessageId(n), Time(100 * n)));
        assert!(arrivals.0.len() <= MAX_MARKS);
        for n in (0..now / 100).step_by(97) {
            let (age, estimate) = (now - 100 * n, now - arrivals.of(MessageId(n)).unwrap().0);
            assert!((age..=age + age / 50).contains(&estimate), "{estimate} for {age}");
        }
    }
}
