//! One consuming connection, which shows every delivery to the checker.

use std::time::Instant;

use hdrhistogram::Histogram;

use crate::BenchError;
use crate::broker::Subscriber;
use crate::checker::{Arrivals, Checker};
use crate::link::Link;

pub struct Consumer<S> {
    pub link: Link,
    subscriber: S,
    queue: String,
    arrivals: Arrivals,
    out: Vec<u8>,
    is_idle: bool,
}

impl<S: Subscriber> Consumer<S> {
    pub fn new(link: Link, subscriber: S, queue: &str, arrivals: Arrivals) -> Self {
        Self { link, subscriber, queue: queue.to_owned(), arrivals, out: Vec::new(), is_idle: true }
    }

    /// Reads once and answers, and returns whether there is more to read. To measure `latency` it
    /// takes the run's start and a histogram of nanoseconds.
    pub fn receive(
        &mut self,
        checker: &mut Checker,
        latency: Option<(Instant, &mut Histogram<u64>)>,
    ) -> Result<bool, BenchError> {
        if self.is_closed() {
            return Ok(false);
        }
        if self.link.is_readable() {
            self.is_idle = false;
            self.link.receive(|input| {
                let mut timing = latency
                    .map(|(start, histogram)| (start.elapsed().as_nanos() as u64, histogram));
                self.subscriber.handle_bytes(input, &mut self.out, |body_start, body_bytes| {
                    let stamp = checker
                        .check(&mut self.arrivals, body_start, body_bytes)
                        .map_err(|fault| BenchError::in_queue(&self.queue, fault))?;
                    if let Some((read_nanos, histogram)) = &mut timing {
                        let nanos = read_nanos.saturating_sub(stamp.sent_nanos);
                        histogram.record(nanos).expect("the histogram grows to fit");
                    }
                    Ok(())
                })
            })?;
        }
        self.link.flush(&mut self.out);
        Ok(self.link.is_readable())
    }

    /// Acknowledges if nothing has arrived since the last call, in case the broker waits for that.
    /// Doing so whenever the socket is empty would undo the batching at low rates.
    pub fn acknowledge_if_idle(&mut self) {
        if std::mem::replace(&mut self.is_idle, true) {
            self.subscriber.acknowledge(&mut self.out);
            self.link.flush(&mut self.out);
        }
    }

    pub fn close(&mut self) {
        self.subscriber.close(&mut self.out);
    }

    pub fn is_closed(&self) -> bool {
        self.subscriber.is_closed()
    }
}
