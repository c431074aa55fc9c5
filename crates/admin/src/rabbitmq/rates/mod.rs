//! How fast counts change, and what they were a while ago.

mod hosts;
mod queues;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use waybill_model::Time;

pub use self::hosts::{HostCounts, HostHistory};
pub use self::queues::{QueueCounts, QueueHistory};

/// A rate is taken over at least this long, if the readings go back that far.
const RATE_MILLIS: u64 = 2000;

/// Some counts at one moment.
#[derive(Clone, Copy)]
pub struct Reading<Counts> {
    pub at: Time,
    pub counts: Counts,
}

/// Which samples are wanted. An age and its increment go together, and are in seconds.
#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Sampling {
    /// How far back the samples of queues' lengths go.
    lengths_age: Option<u32>,
    /// The least time between them.
    lengths_incr: Option<u32>,
    /// How far back the samples of message counts go.
    msg_rates_age: Option<u32>,
    /// The least time between them.
    msg_rates_incr: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Span {
    age_millis: u64,
    step_millis: u64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Rate)]
pub struct Details {
    /// The change in a second.
    rate: f64,
    /// The newest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    samples: Option<Vec<Sample>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    avg: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    avg_rate: Option<f64>,
}

#[derive(Serialize, ToSchema)]
struct Sample {
    /// Milliseconds since 1970.
    timestamp: u64,
    sample: u64,
}

impl Sampling {
    pub fn lengths(&self) -> Option<Span> {
        Span::of(self.lengths_age, self.lengths_incr)
    }

    pub fn messages(&self) -> Option<Span> {
        Span::of(self.msg_rates_age, self.msg_rates_incr)
    }
}

impl Span {
    /// Either of the two alone is taken with a usual value for the other.
    fn of(age: Option<u32>, step: Option<u32>) -> Option<Self> {
        let millis = |seconds: u32| u64::from(seconds) * 1000;
        age.or(step).map(|_| Self {
            age_millis: millis(age.unwrap_or(60)),
            step_millis: millis(step.unwrap_or(5).max(1)),
        })
    }
}

impl Details {
    /// `readings` begin with the present one, and go back in time.
    pub fn of<Counts>(
        readings: &[Reading<Counts>],
        span: Option<Span>,
        count: impl Fn(&Counts) -> u64,
    ) -> Self {
        let sample =
            |it: &Reading<Counts>| Sample { timestamp: it.at.0, sample: count(&it.counts) };
        let age = |it: &Reading<Counts>| readings[0].at.millis_since(it.at);
        let base = readings.iter().find(|it| age(it) >= RATE_MILLIS).or(readings.last());
        let rate = base.map_or(0.0, |base| rate_between(&sample(base), &sample(&readings[0])));
        let Some(span) = span else {
            return Self { rate, samples: None, avg: None, avg_rate: None };
        };

        // The first reading in each step of the clock, so that a chart's points stay where they are.
        let recent = readings.iter().take_while(|it| age(it) <= span.age_millis);
        let mut samples: Vec<_> = recent.map(sample).collect();
        samples.reverse();
        samples.dedup_by_key(|it| it.timestamp / span.step_millis);
        samples.reverse();
        let sum: f64 = samples.iter().map(|it| it.sample as f64).sum();
        let ends = samples.last().zip(samples.first());
        Self {
            rate,
            avg: ends.map(|_| sum / samples.len() as f64),
            avg_rate: ends.map(|(oldest, newest)| rate_between(oldest, newest)),
            samples: Some(samples),
        }
    }

    /// For a count that falls only when it begins again.
    pub fn never_falling(self) -> Self {
        Self { rate: self.rate.max(0.0), avg_rate: self.avg_rate.map(|it| it.max(0.0)), ..self }
    }

    pub fn rate(&self) -> f64 {
        self.rate
    }
}

fn rate_between(earlier: &Sample, later: &Sample) -> f64 {
    let millis = later.timestamp.saturating_sub(earlier.timestamp);
    let change = later.sample as f64 - earlier.sample as f64;
    if millis == 0 { 0.0 } else { (change * 100_000.0 / millis as f64).round() / 100.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten a second for a minute, the newest first.
    fn steady() -> Vec<Reading<u64>> {
        (0..=60)
            .rev()
            .map(|second| Reading { at: Time(second * 1000), counts: second * 10 })
            .collect()
    }

    #[test]
    fn the_rate_is_that_of_the_last_seconds() {
        let mut readings = steady();
        readings[0].counts += 80;
        assert_eq!(Details::of(&readings, None, |count| *count).rate, 50.0);
    }

    #[test]
    fn samples_are_thinned_to_the_increment_and_cut_at_the_age() {
        let details = Details::of(&steady(), Span::of(Some(20), Some(10)), |count| *count);
        let samples = details.samples.unwrap().into_iter().map(|it| (it.timestamp, it.sample));
        assert_eq!(Vec::from_iter(samples), [(60_000, 600), (50_000, 500), (40_000, 400)]);
        assert_eq!((details.avg, details.avg_rate), (Some(500.0), Some(10.0)));
    }
}
