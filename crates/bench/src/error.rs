use std::io;
use std::time::Duration;

use waybill_model::Quoted;

use crate::Fault;

/// Why a run failed. Each message is complete, and any text from the broker in it is escaped.
#[derive(Debug, thiserror::Error)]
pub enum BenchError {
    #[error("{0}")]
    Options(&'static str),
    #[error("{flag} is not valid: {problem}")]
    Url { flag: &'static str, problem: &'static str },
    #[error("cannot connect to {} port {port}: {cause}; is a broker running there?", Quoted(.host))]
    Connect { host: String, port: u16, cause: io::Error },
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
    #[error("{} exists already; delete it, --drain it or choose another --queue", Quoted(.0))]
    NameTaken(String),
    #[error("the broker closed the connection without giving a reason")]
    Disconnected,
    #[error("the connection to the broker broke: {0}")]
    Broken(io::Error),
    #[error("the broker closed the {what} with {code} {}", Quoted(.text))]
    Closed { what: &'static str, code: u16, text: String },
    #[error("the broker refused {what}: {}", Quoted(.reason))]
    Refused { what: &'static str, reason: String },
    #[error("the broker cancelled a consumer; was its queue deleted?")]
    Cancelled,
    #[error("the broker broke the protocol: {0}")]
    Protocol(String),
    #[error("the broker stalled: waited {waited:?} (--timeout) for {awaited}")]
    Stalled { waited: Duration, awaited: &'static str },
    #[error("the broker blocked publishing for {waited:?} (--timeout): {}", Quoted(.reason))]
    Blocked { waited: Duration, reason: String },
    #[error("queue {}: {fault}", Quoted(.queue))]
    Queue { queue: String, fault: Fault },
    #[error("{0}")]
    Confirm(Fault),
    #[error("interrupted")]
    Interrupted,
}

impl BenchError {
    pub(crate) fn system(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::System { action, cause }
    }

    pub(crate) fn in_queue(queue: &str, fault: Fault) -> Self {
        Self::Queue { queue: queue.to_owned(), fault }
    }
}
