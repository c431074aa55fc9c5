//! The result of a run that passed its checks.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use indicatif::HumanCount;
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    /// From the first publish to the last delivery or confirm.
    seconds: f64,
    pub messages: u64,
    messages_per_second: f64,
    /// One for each message and queue.
    deliveries: u64,
    deliveries_per_second: f64,
    /// From just before a message's write to just after its read. Only a fixed rate has it.
    latency_micros: Option<Latency>,
}

#[derive(Serialize)]
struct Latency {
    min: f64,
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl Report {
    pub fn new(
        elapsed: Duration,
        messages: u64,
        deliveries: u64,
        latency_nanos: Option<&Histogram<u64>>,
    ) -> Self {
        let seconds = elapsed.as_secs_f64();
        Self {
            seconds,
            messages,
            messages_per_second: messages as f64 / seconds,
            deliveries,
            deliveries_per_second: deliveries as f64 / seconds,
            latency_micros: latency_nanos.filter(|nanos| !nanos.is_empty()).map(|nanos| {
                let [min, p50, p90, p99, p999, max] = [0.0, 0.5, 0.9, 0.99, 0.999, 1.0]
                    .map(|quantile| nanos.value_at_quantile(quantile) as f64 / 1e3);
                Latency { min, p50, p90, p99, p999, max }
            }),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a report holds only numbers")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rate = |per_second: f64| HumanCount(per_second.round() as u64);
        let (messages, deliveries) = (HumanCount(self.messages), HumanCount(self.deliveries));
        let seconds = self.seconds;
        writeln!(
            f,
            "messages    {messages} in {seconds:.2} s: {}/s",
            rate(self.messages_per_second)
        )?;
        if self.deliveries > self.messages {
            writeln!(f, "deliveries  {deliveries}: {}/s", rate(self.deliveries_per_second))?;
        }
        if let Some(Latency { min, p50, p90, p99, p999, max }) = self.latency_micros {
            writeln!(
                f,
                "latency     min {min:.0}, median {p50:.0}, 90% {p90:.0}, 99% {p99:.0}, \
                 99.9% {p999:.0}, max {max:.0} µs"
            )?;
        }
        f.write_str(match self.deliveries {
            0 => "checked     all of them are queued",
            _ => "checked     none lost, doubled or out of order",
        })
    }
}
