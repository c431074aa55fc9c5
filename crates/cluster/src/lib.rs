//! One journal, replicated with Raft. Internal to Waybill; `docs/cluster.md` says what users get.
//!
//! A [`Replica`] is one node's part in that: it takes messages, ticks and reports from its disk, and
//! returns [`Work`]. [`Replicated`] adds the virtual host, which runs wherever the replica leads.
//! Neither does I/O or reads a clock. The `raft` crate decides everything about consensus, and is
//! seen nowhere outside this one.

mod log;
mod message;
#[cfg(test)]
mod pinned;
mod regroup;
mod replica;
mod replicated;
mod status;

use std::time::Duration;

pub use self::message::Envelope;
pub use self::replica::{Config, CopyOrder, Founding, Rebirth, Replica, Work};
pub use self::replicated::{Ending, HostWork, Replicated, Turn};
pub use self::status::{MemberStatus, Standing, Status};

/// How long the process has run, by a clock that is never set and goes on while it is paused.
pub type Uptime = Duration;

/// How often [`Replica::handle_tick`] is due.
pub const TICK: Duration = Duration::from_millis(50);
