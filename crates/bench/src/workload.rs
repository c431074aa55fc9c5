//! What a run does, with the defaults filled in and contradictions refused.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use crate::{BenchError, Options, QueueType};

const DEFAULT_SECONDS: f64 = 10.0;
const DEFAULT_MAX_AHEAD: u64 = 20_000;
const DEFAULT_PREFETCH: u16 = 2_000;
/// Leaves room for a fanout queue's suffix in the 255 bytes that brokers allow.
const MAX_NAME_BYTES: usize = 249;

#[derive(Debug)]
pub struct Workload {
    pub mode: Mode,
    pub length: Length,
    pub timeout: Duration,
    pub producers: usize,
    pub body_bytes: usize,
    pub persistent: bool,
    pub groups: Option<u64>,
    pub has_duplicate_ids: bool,
    pub confirms_in_flight: Option<u64>,
    pub rate_per_second: Option<u64>,
    pub max_ahead: u64,
    pub consumers_per_queue: usize,
    pub prefetch: u16,
    pub ack_every: u64,
    /// What producers publish to: the only queue, or else what fans out to all of them.
    pub destination: String,
    pub fans_out: bool,
    pub queues: Vec<String>,
    pub queue_type: Option<QueueType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    EndToEnd,
    Fill,
    Drain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    Time(Duration),
    Messages(u64),
}

impl Workload {
    pub fn new(options: &Options) -> Result<Self, BenchError> {
        if let Some(conflict) = find_conflict(options) {
            return Err(BenchError::Options(conflict));
        }
        let prefetch = options.prefetch.unwrap_or(DEFAULT_PREFETCH);
        let duration = Duration::from_secs_f64(options.seconds.unwrap_or(DEFAULT_SECONDS));
        let destination = options.queue.clone().unwrap_or_else(random_name);
        Ok(Self {
            mode: match (options.drain, options.consumers) {
                (true, _) => Mode::Drain,
                (false, 0) => Mode::Fill,
                (false, _) => Mode::EndToEnd,
            },
            length: options.count.map_or(Length::Time(duration), Length::Messages),
            timeout: Duration::from_secs_f64(options.timeout),
            producers: options.producers.into(),
            body_bytes: options.size as usize,
            persistent: options.persistent,
            groups: options.groups.map(u64::from),
            has_duplicate_ids: options.dedup,
            confirms_in_flight: options.confirms.map(u64::from),
            rate_per_second: options.rate.map(u64::from),
            max_ahead: options.max_ahead.unwrap_or(DEFAULT_MAX_AHEAD),
            consumers_per_queue: options.consumers.into(),
            prefetch,
            ack_every: options.ack_every.unwrap_or(prefetch.div_ceil(4)).into(),
            fans_out: options.fanout.is_some(),
            queues: match options.fanout {
                Some(count) => (0..count).map(|index| format!("{destination}.{index}")).collect(),
                None => vec![destination.clone()],
            },
            destination,
            queue_type: options.queue_type,
        })
    }

    /// One producer's part of `total` messages that are dealt to the producers in turn.
    pub fn share(&self, total: u64, producer: usize) -> u64 {
        total.saturating_sub(producer as u64).div_ceil(self.producers as u64)
    }
}

/// The conflicts that depend on a value. [`Options`] declares the others.
fn find_conflict(options: &Options) -> Option<&'static str> {
    let fills = options.consumers == 0;
    let tunes_consumers =
        options.prefetch.is_some() || options.ack_every.is_some() || options.max_ahead.is_some();
    let conflicts = [
        (fills && options.drain, "--drain needs at least one consumer"),
        (
            fills && (options.queue.is_none() || options.count.is_none()),
            "--consumers 0 keeps its messages for --drain, so it needs --queue and --count",
        ),
        (
            fills && tunes_consumers,
            "--prefetch, --ack-every and --max-ahead have no effect with --consumers 0",
        ),
        (
            options.groups.is_some() && options.consumers > 1,
            "--groups needs one consumer: with more, groups overtake each other, which is checked for",
        ),
        (
            options.ack_every > Some(options.prefetch.unwrap_or(DEFAULT_PREFETCH)),
            "--ack-every cannot be more than --prefetch",
        ),
        (
            !fills
                && !options.drain
                && options.max_ahead.unwrap_or(DEFAULT_MAX_AHEAD)
                    < u64::from(options.producers) * u64::from(options.confirms.unwrap_or(1)),
            "--max-ahead (20000 by default) must be at least --producers times --confirms",
        ),
        (
            options.queue.as_ref().is_some_and(|name| !(1..=MAX_NAME_BYTES).contains(&name.len())),
            "--queue must be 1 to 249 bytes long",
        ),
    ];
    conflicts.into_iter().find_map(|(found, conflict)| found.then_some(conflict))
}

/// Short, because it travels with every message.
fn random_name() -> String {
    format!("bench-{:06x}", RandomState::new().hash_one(()) >> 40)
}

#[cfg(test)]
impl Workload {
    pub fn from_flags(flags: &str) -> Result<Self, String> {
        use clap::{Args, Command, FromArgMatches};

        let matches = Options::augment_args(Command::new("bench").no_binary_name(true))
            .try_get_matches_from(flags.split_whitespace())
            .map_err(|error| error.to_string())?;
        Self::new(&Options::from_arg_matches(&matches).unwrap()).map_err(|error| error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flags_mean_ten_seconds_through_one_queue() {
        let workload = Workload::from_flags("").unwrap();
        assert_eq!(workload.mode, Mode::EndToEnd);
        assert_eq!(workload.length, Length::Time(Duration::from_secs(10)));
        assert_eq!((workload.prefetch, workload.ack_every), (2_000, 500));
        assert_eq!(workload.queues, [workload.destination]);
    }

    #[test]
    fn fanout_queues_are_numbered() {
        let workload = Workload::from_flags("--queue news --fanout 2").unwrap();
        assert_eq!(workload.queues, ["news.0", "news.1"]);
    }

    #[test]
    fn acknowledgements_keep_within_a_small_prefetch() {
        assert_eq!(Workload::from_flags("--prefetch 1").unwrap().ack_every, 1);
    }

    #[test]
    fn shares_add_up_to_the_total() {
        let workload = Workload::from_flags("--producers 3").unwrap();
        assert_eq!([0, 1, 2].map(|producer| workload.share(7, producer)), [3, 2, 2]);
        assert_eq!([0, 1, 2].map(|producer| workload.share(1, producer)), [1, 0, 0]);
    }

    #[test]
    fn options_that_would_have_no_effect_are_refused() {
        for (flags, complaint) in [
            ("--seconds 1 --count 5", "cannot be used with"),
            ("--seconds NaN", "a number of seconds"),
            ("--size 19", "not in 20.."),
            ("--drain --count 5", "--queue"),
            ("--drain --queue q --count 5 --persistent", "cannot be used with"),
            ("--drain --queue q --count 5 --consumers 0", "at least one consumer"),
            ("--consumers 0 --count 5", "needs --queue and --count"),
            ("--consumers 0 --queue q --count 5 --prefetch 9", "no effect"),
            ("--ack-every 2001", "more than --prefetch"),
            ("--producers 64 --confirms 1000", "--max-ahead"),
            ("--queue=", "1 to 249 bytes"),
        ] {
            let error = Workload::from_flags(flags).unwrap_err();
            assert!(error.contains(complaint), "{flags}: {error}");
        }
    }
}
