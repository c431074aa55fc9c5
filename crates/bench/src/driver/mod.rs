//! The loop that moves every producer's and consumer's bytes, on one thread, so that the generator
//! leaves the other cores to the broker.

mod consumer;
mod metronome;
mod producer;

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use mio::{Events, Poll, Token};

use crate::BenchError;
use crate::broker::{Broker, Publisher, Subscriber};
use crate::checker::Checker;
use crate::interrupt::Interrupt;
use crate::progress::Progress;
use crate::report::Report;
use crate::workload::{Length, Mode, Workload};
use consumer::Consumer;
use metronome::Metronome;
use producer::Producer;

/// How often the loop looks for idle consumers and a stalled broker.
const TICK: Duration = Duration::from_millis(20);

pub fn run(
    inlet: &impl Broker,
    outlet: &impl Broker,
    workload: &Workload,
    interrupt: &Interrupt,
) -> Result<Report, BenchError> {
    let mut driver = Driver::connect(inlet, outlet, workload, interrupt)?;
    if let Some(rate) = workload.rate_per_second {
        driver.metronome = Some(Metronome::start(driver.poll.registry(), driver.start, rate)?);
    }
    driver.run_until(Driver::is_complete)?;
    let mut elapsed = driver.start.elapsed();
    driver.close()?;
    if workload.mode == Mode::Fill && workload.confirms_in_flight.is_none() {
        // Only the answer to the close shows that the broker has read everything.
        elapsed = driver.start.elapsed();
    }
    let Driver { checker, latency_nanos, .. } = &driver;
    Ok(Report::new(elapsed, checker.published(), checker.delivered(), latency_nanos.as_ref()))
}

/// Tokens number the producers, and then the consumers.
struct Driver<'a, P, S> {
    workload: &'a Workload,
    interrupt: &'a Interrupt,
    poll: Poll,
    producers: Vec<Producer<P>>,
    consumers: Vec<Consumer<S>>,
    checker: Checker,
    metronome: Option<Metronome>,
    latency_nanos: Option<Histogram<u64>>,
    progress: Progress,
    start: Instant,
    publishing: bool,
    /// The count of publishes, confirms and deliveries, and when it last changed.
    activity: (u64, Duration),
}

impl<'a, P: Publisher, S: Subscriber> Driver<'a, P, S> {
    fn connect(
        inlet: &impl Broker<Publisher = P>,
        outlet: &impl Broker<Subscriber = S>,
        workload: &'a Workload,
        interrupt: &'a Interrupt,
    ) -> Result<Self, BenchError> {
        let poll = Poll::new().map_err(BenchError::system("create a poll"))?;
        let mut checker = Checker::new(workload);
        let (mut producers, mut consumers) = (Vec::new(), Vec::new());
        for index in 0..workload.producers {
            if let (Mode::Drain, Length::Messages(count)) = (workload.mode, workload.length) {
                checker.set_published(index, workload.share(count, index));
                continue;
            }
            let (handshake, publisher) = inlet.connect_publisher()?;
            let link = handshake.into_link(poll.registry(), Token(index), 0)?;
            producers.push(Producer::new(index, link, publisher, workload));
        }
        for (queue, name) in workload.queues.iter().enumerate() {
            for _ in 0..workload.consumers_per_queue {
                let (handshake, subscriber) = outlet.connect_subscriber(name)?;
                let token = Token(producers.len() + consumers.len());
                let link = handshake.into_link(poll.registry(), token, workload.body_bytes)?;
                consumers.push(Consumer::new(link, subscriber, name, checker.new_consumer(queue)));
            }
        }
        let new_histogram = |_| Histogram::new(3).expect("three digits are a valid precision");
        Ok(Self {
            workload,
            interrupt,
            poll,
            producers,
            consumers,
            checker,
            metronome: None,
            latency_nanos: workload.rate_per_second.map(new_histogram),
            progress: Progress::new(workload.length),
            start: Instant::now(),
            publishing: true,
            activity: (0, Duration::ZERO),
        })
    }

    fn run_until(&mut self, is_done: fn(&Self) -> bool) -> Result<(), BenchError> {
        let mut events = Events::with_capacity(1024);
        let mut next_tick = Duration::ZERO;
        loop {
            let mut has_more = false;
            for consumer in &mut self.consumers {
                let latency = self.latency_nanos.as_mut().map(|nanos| (self.start, nanos));
                has_more |= consumer.receive(&mut self.checker, latency)?;
            }
            for producer in &mut self.producers {
                has_more |= producer.receive()?;
            }
            let elapsed = self.start.elapsed();
            if elapsed >= next_tick {
                next_tick = elapsed + TICK;
                self.tick(elapsed)?;
            }
            has_more |= self.publish(elapsed);
            if is_done(self) {
                return Ok(());
            }
            self.wait(&mut events, if has_more { Duration::ZERO } else { TICK })?;
        }
    }

    /// Gives each producer one turn, and returns whether any could go on at once.
    fn publish(&mut self, elapsed: Duration) -> bool {
        let workload = self.workload;
        let mut due = self.metronome.as_ref().map_or(u64::MAX, |pace| pace.beats_by(elapsed));
        match workload.length {
            Length::Messages(count) => {
                self.publishing &= self.checker.published() < count;
                due = due.min(count);
            }
            Length::Time(duration) => self.publishing &= elapsed < duration,
        }
        let mut has_more = false;
        for (index, producer) in self.producers.iter_mut().enumerate() {
            let mut allowance = 0;
            if self.publishing {
                allowance = workload.share(due, index) - producer.published();
                if workload.mode == Mode::EndToEnd {
                    let max_lead = workload.share(workload.max_ahead, index);
                    allowance = allowance.min(max_lead - self.checker.lead(index));
                }
            }
            has_more |= producer.send(allowance, self.metronome.as_ref().map(|_| self.start));
            self.checker.set_published(index, producer.published());
        }
        has_more
    }

    fn wait(&mut self, events: &mut Events, timeout: Duration) -> Result<(), BenchError> {
        match self.poll.poll(events, Some(timeout)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            outcome => outcome.map_err(BenchError::system("poll the sockets"))?,
        }
        for event in events.iter().filter(|event| event.token() != Metronome::TOKEN) {
            let Token(index) = event.token();
            match index.checked_sub(self.producers.len()) {
                None => self.producers[index].link.handle_event(event),
                Some(index) => self.consumers[index].link.handle_event(event),
            }
        }
        Ok(())
    }

    fn tick(&mut self, elapsed: Duration) -> Result<(), BenchError> {
        self.interrupt.check()?;
        self.consumers.iter_mut().for_each(Consumer::acknowledge_if_idle);
        let (published, delivered) = (self.checker.published(), self.checker.delivered());
        let finished = match self.workload.mode {
            Mode::Fill => published,
            Mode::EndToEnd | Mode::Drain => delivered / self.workload.queues.len() as u64,
        };
        self.progress.update(elapsed, finished);

        let confirmed: u64 = self.producers.iter().map(Producer::confirmed).sum();
        let activity = published + confirmed + delivered;
        let awaits_next_beat = self.publishing && self.is_settled();
        if activity != self.activity.0 || awaits_next_beat {
            self.activity = (activity, elapsed);
        }
        if elapsed - self.activity.1 > self.workload.timeout {
            return Err(self.explain_stall());
        }
        Ok(())
    }

    fn explain_stall(&self) -> BenchError {
        let waited = self.workload.timeout;
        if let Some(reason) = self.producers.iter().find_map(Producer::blocked_reason) {
            return BenchError::Blocked { waited, reason: reason.to_owned() };
        }
        if let Some(awaited) = self.producers.iter().find_map(Producer::awaited) {
            return BenchError::Stalled { waited, awaited };
        }
        match self.checker.first_missing().filter(|_| self.workload.mode != Mode::Fill) {
            Some((queue, fault)) => BenchError::in_queue(&self.workload.queues[queue], fault),
            None => BenchError::Stalled { waited, awaited: "a connection to close" },
        }
    }

    /// Whether the broker owes nothing for what has been published so far.
    fn is_settled(&self) -> bool {
        self.producers.iter().all(|producer| producer.awaited().is_none())
            && (self.workload.mode == Mode::Fill || self.checker.first_missing().is_none())
    }

    fn is_complete(&self) -> bool {
        let all_published = match self.workload.length {
            Length::Messages(count) => self.checker.published() == count,
            Length::Time(_) => !self.publishing,
        };
        all_published && self.is_settled()
    }

    fn close(&mut self) -> Result<(), BenchError> {
        self.producers.iter_mut().for_each(Producer::close);
        self.consumers.iter_mut().for_each(Consumer::close);
        self.run_until(|driver| {
            driver.producers.iter().all(Producer::is_closed)
                && driver.consumers.iter().all(Consumer::is_closed)
        })
    }
}
