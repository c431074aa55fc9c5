//! What the generator needs from a protocol. Setting up blocks; after that a client only turns
//! bytes into events and back, and the driver moves the bytes.

use crate::BenchError;
use crate::link::Handshake;
use crate::stamp::Stamp;
use crate::template::Template;

/// A broker, seen through one protocol and set up for one workload. The defaults suit a
/// protocol that has no way to manage queues.
pub trait Broker {
    type Publisher: Publisher;
    type Subscriber: Subscriber;

    /// Refuses to take over a queue that exists, because the run would consume and remove it.
    fn create_queues(&self) -> Result<(), BenchError> {
        Ok(())
    }

    fn remove_queues(&self) -> Result<(), BenchError> {
        Ok(())
    }

    /// How many messages wait in each of the workload's queues. Empty if there is no way to ask.
    fn queue_depths(&self) -> Result<Vec<u64>, BenchError> {
        Ok(Vec::new())
    }

    /// Makes the broker forget what it keeps for this run's connections after they have closed.
    fn end_sessions(&self) -> Result<(), BenchError> {
        Ok(())
    }

    fn connect_publisher(&self) -> Result<(Handshake, Self::Publisher), BenchError>;
    fn connect_subscriber(&self, queue: &str) -> Result<(Handshake, Self::Subscriber), BenchError>;
}

pub trait Publisher {
    fn template(&self) -> &Template;
    /// Turns a copy of the template, which may have been stamped before, into the next message.
    fn stamp(&self, message: &mut [u8], stamp: Stamp);
    /// Handles what has arrived whole, and returns how many bytes that was. Replies go to `out`.
    fn handle_bytes(
        &mut self,
        input: &[u8],
        out: &mut Vec<u8>,
        on_answer: impl FnMut(Answer) -> Result<(), BenchError>,
    ) -> Result<usize, BenchError>;
    /// The broker's reason, while it says that it takes no messages.
    fn blocked_reason(&self) -> Option<&str> {
        None
    }
    /// How many unconfirmed messages the broker allows.
    fn max_unconfirmed(&self) -> u64 {
        u64::MAX
    }
    fn close(&mut self, out: &mut Vec<u8>);
    fn is_closed(&self) -> bool;
}

/// A broker's answer to a publish, by sequence number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Confirmed(u64),
    ConfirmedThrough(u64),
    Nacked(u64),
    NackedThrough(u64),
}

pub trait Subscriber {
    /// Handles what has arrived whole, and returns how many bytes that was. Each complete delivery
    /// goes to `on_body`, as enough of the body's start to hold a stamp and the body's size.
    /// Acknowledgements that fall due go to `out`.
    fn handle_bytes(
        &mut self,
        input: &[u8],
        out: &mut Vec<u8>,
        on_body: impl FnMut(&[u8], u64) -> Result<(), BenchError>,
    ) -> Result<usize, BenchError>;
    /// Acknowledges the deliveries that still wait for their batch to fill.
    fn acknowledge(&mut self, out: &mut Vec<u8>);
    /// Deliveries that are already on their way still arrive.
    fn close(&mut self, out: &mut Vec<u8>);
    fn is_closed(&self) -> bool;
}
