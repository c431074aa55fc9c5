//! The load generator behind `waybill bench`, and the traffic of `waybill demo`.
//! Internal to Waybill: it changes without notice.
//!
//! [`Options`] become a `Workload`, which the `driver` runs on one thread while the `checker`
//! accounts for every message. None of them knows a protocol: that is the job of a `Broker`,
//! of which the producers and the consumers each have their own.

mod amqp091;
mod broker;
mod checker;
mod conflicts;
pub mod demo;
mod driver;
mod error;
mod interrupt;
mod link;
mod mqtt;
mod options;
mod progress;
mod report;
mod sequence_set;
mod stamp;
mod stomp;
mod template;
mod url;
mod workload;

pub use checker::Fault;
pub use error::BenchError;
pub use options::{AckMode, MqttVersion, Options, QueueType};

use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use amqp091::AmqpBroker;
use broker::Broker;
use interrupt::Interrupt;
use mqtt::MqttBroker;
use report::Report;
use stomp::StompBroker;
use url::Protocol;
use workload::{Mode, Workload};

/// Runs the load that `options` describe, with progress on stderr and the result on stdout.
///
/// From here on the process handles SIGINT: the first ends the run tidily, the second at once.
pub fn run(options: &Options) -> Result<(), BenchError> {
    let workload = &Workload::new(options)?;
    let url = &workload.producer_url;
    let report = match url.protocol {
        Protocol::Amqp => run_from(&AmqpBroker::new(url, workload), workload),
        Protocol::Mqtt => run_from(&MqttBroker::new(url, workload), workload),
        Protocol::Stomp => run_from(&StompBroker::new(url, workload), workload),
    }?;
    let text = if options.json { report.to_json() } else { report.to_string() };
    writeln!(std::io::stdout(), "{text}").map_err(BenchError::system("print the result"))
}

fn run_from(inlet: &impl Broker, workload: &Workload) -> Result<Report, BenchError> {
    let url = &workload.consumer_url;
    match url.protocol {
        Protocol::Amqp => run_between(inlet, &AmqpBroker::new(url, workload), workload),
        Protocol::Mqtt => run_between(inlet, &MqttBroker::new(url, workload), workload),
        Protocol::Stomp => run_between(inlet, &StompBroker::new(url, workload), workload),
    }
}

/// The producers use `inlet`. The consumers use `outlet`, which also looks after the queues.
fn run_between(
    inlet: &impl Broker,
    outlet: &impl Broker,
    workload: &Workload,
) -> Result<Report, BenchError> {
    let interrupt = Interrupt::watch()?;
    if workload.mode != Mode::Drain {
        outlet.create_queues()?;
    }
    let outcome = driver::run(inlet, outlet, workload, &interrupt).and_then(|report| {
        let expected = if workload.mode == Mode::Fill { report.messages } else { 0 };
        await_depth(outlet, workload, expected)?;
        Ok(report)
    });
    let keep_queues = match workload.mode {
        Mode::EndToEnd => false,
        Mode::Fill => true,
        // What is left in them is the evidence.
        Mode::Drain => outcome.is_err(),
    };
    let removal = if keep_queues { Ok(()) } else { outlet.remove_queues() };
    let removal = removal.and(inlet.end_sessions()).and(outlet.end_sessions());
    outcome.and_then(|report| removal.map(|()| report))
}

/// Finds the faults that no consumer saw. A broker's counts may lag, so this asks until they fit.
fn await_depth(broker: &impl Broker, workload: &Workload, expected: u64) -> Result<(), BenchError> {
    let deadline = Instant::now() + workload.timeout;
    loop {
        let mut depths = workload.queues.iter().zip(broker.queue_depths()?);
        let Some((queue, found)) = depths.find(|&(_, found)| found != expected) else {
            return Ok(());
        };
        if Instant::now() >= deadline {
            return Err(BenchError::in_queue(queue, Fault::WrongDepth { found, expected }));
        }
        thread::sleep(Duration::from_millis(100));
    }
}
