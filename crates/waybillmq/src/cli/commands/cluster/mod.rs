//! `waybill cluster`.

mod reseat;
mod status;

use anyhow::Result;

use self::reseat::{Add, Drain, Remove};
use super::Connected;
use crate::recover;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the nodes, and each journal's leader and copies
    ///
    /// Exits with 10 if a journal has no quorum.
    Status(Connected<status::Options>),
    /// Add a node, which is running with --peers that include itself
    Add(Connected<Add>),
    /// Remove a node for good
    Remove(Connected<Remove>),
    /// Move a node's clients and what it leads to the others. It keeps its copies and its votes
    Drain(Connected<Drain>),
    /// After a majority is lost for good: make a stopped member's data a single node's
    ///
    /// What only the other nodes had is lost, even if it was confirmed. They must be wiped, and
    /// never be started with their old data.
    Recover(recover::Options),
}

pub fn run(options: Options) -> Result<()> {
    match options.action {
        Action::Status(it) => it.run(status::run),
        Action::Add(it) => it.run(reseat::add),
        Action::Remove(it) => it.run(reseat::remove),
        Action::Drain(it) => it.run(reseat::drain),
        Action::Recover(options) => recover::run(options),
    }
}
