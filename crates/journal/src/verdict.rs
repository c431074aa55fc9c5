//! Recovery's decision table: what it means that a log's intact writes end where they do.
//!
//! A crash can break only the very last thing written. So a log may be cut short only when
//! nothing shows that more of it had been durable.

/// What was found in and around a log, once its intact writes have been read.
#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    /// A write was begun where the intact ones end.
    pub broken_write: bool,
    /// A write was begun further on, which happens only after all before it are synced.
    pub later_write: bool,
    pub seal: Seal,
    pub next_log: NextLog,
    /// The checkpoint covers batches that have not been found.
    pub checkpoint_is_ahead: bool,
}

/// What the log's index, which is written last, says about where the writes end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Seal {
    Absent,
    Agrees,
    Disagrees,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NextLog {
    Absent,
    Unused,
    Used,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// The log is whole, and the journal goes on in the next.
    Continue,
    /// The journal ends here.
    End,
    /// The journal ends here, before a write that was never confirmed.
    TornTail,
    /// Something durable in this log is lost.
    Damaged(&'static str),
    NextLogMissing,
}

pub fn decide(evidence: Evidence) -> Verdict {
    use NextLog::{Absent as NoNext, Used};
    use Verdict::*;
    let Evidence { broken_write, later_write, seal, next_log, checkpoint_is_ahead } = evidence;
    match (seal, later_write, next_log, checkpoint_is_ahead, broken_write) {
        (Seal::Disagrees, ..) => Damaged("a write in a sealed log cannot be read"),
        (_, true, ..) => Damaged("a write cannot be read, and later ones show that it was synced"),
        (Seal::Agrees, _, NoNext, ..) => NextLogMissing,
        (Seal::Agrees, ..) => Continue,
        (Seal::Absent, _, Used, ..) => {
            Damaged("the log's end cannot be read, but the next is in use")
        }
        (Seal::Absent, _, _, true, _) => Damaged("the log ends before the checkpoint"),
        (Seal::Absent, _, _, false, true) => TornTail,
        (Seal::Absent, _, _, false, false) => End,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn every_case() -> impl Iterator<Item = Evidence> {
        (0..8 * 3 * 3).map(|n: usize| Evidence {
            broken_write: n & 1 != 0,
            later_write: n & 2 != 0,
            checkpoint_is_ahead: n & 4 != 0,
            seal: [Seal::Absent, Seal::Agrees, Seal::Disagrees][n / 8 % 3],
            next_log: [NextLog::Absent, NextLog::Unused, NextLog::Used][n / 24],
        })
    }

    #[test]
    fn the_journal_ends_exactly_where_nothing_shows_that_it_went_on() {
        for case in every_case() {
            let went_on = case.later_write
                || case.seal != Seal::Absent
                || case.next_log == NextLog::Used
                || case.checkpoint_is_ahead;
            let expected = if case.broken_write { Verdict::TornTail } else { Verdict::End };
            let ends = matches!(decide(case), Verdict::End | Verdict::TornTail);
            assert_eq!(ends, !went_on, "{case:?}");
            assert!(went_on || decide(case) == expected, "{case:?}");
        }
    }

    #[test]
    fn recovery_goes_on_only_past_a_whole_log_into_one_that_exists() {
        for case in every_case() {
            let whole = case.seal == Seal::Agrees && !case.later_write;
            let expected = whole && case.next_log != NextLog::Absent;
            assert_eq!(decide(case) == Verdict::Continue, expected, "{case:?}");
        }
    }
}
