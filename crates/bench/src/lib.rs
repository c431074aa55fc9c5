//! The load generator behind `waybill bench`. Internal to Waybill: it changes without notice.
//!
//! [`Options`] become a `Workload`, which the `driver` runs on one thread while the `checker`
//! accounts for every message. None of them knows a protocol: that is the job of a `Broker`.

mod amqp091;
mod broker;
mod checker;
mod driver;
mod error;
mod interrupt;
mod link;
mod options;
mod progress;
mod report;
mod sequence_set;
mod stamp;
mod url;
mod workload;

pub use checker::Fault;
pub use error::BenchError;
pub use options::{Options, QueueType};

use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use amqp091::AmqpBroker;
use broker::Broker;
use interrupt::Interrupt;
use report::Report;
use url::BrokerUrl;
use workload::{Mode, Workload};

/// Runs the load that `options` describe, with progress on stderr and the result on stdout.
///
/// From here on the process handles SIGINT: the first ends the run tidily, the second at once.
pub fn run(options: &Options) -> Result<(), BenchError> {
    let workload = Workload::new(options)?;
    let broker = AmqpBroker::new(BrokerUrl::parse(&options.url)?, &workload);
    let report = run_on_own_queues(&broker, &workload)?;
    let text = if options.json { report.to_json() } else { report.to_string() };
    writeln!(std::io::stdout(), "{text}").map_err(BenchError::system("print the result"))
}

fn run_on_own_queues(broker: &impl Broker, workload: &Workload) -> Result<Report, BenchError> {
    let interrupt = Interrupt::watch()?;
    if workload.mode != Mode::Drain {
        broker.create_queues()?;
    }
    let outcome = driver::run(broker, workload, &interrupt).and_then(|report| {
        let expected = if workload.mode == Mode::Fill { report.messages } else { 0 };
        await_depth(broker, workload, expected)?;
        Ok(report)
    });
    let keep_queues = match workload.mode {
        Mode::EndToEnd => false,
        Mode::Fill => true,
        // What is left in them is the evidence.
        Mode::Drain => outcome.is_err(),
    };
    let removal = if keep_queues { Ok(()) } else { broker.remove_queues() };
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
