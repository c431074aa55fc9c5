//! One module for each subcommand, and what they have in common.

mod alerts;
mod audit;
mod browse;
mod cluster;
mod dead_letters;
mod definitions;
mod groups;
mod guarantees;
mod ledger;
mod moving;
mod outbox;
mod permissions;
mod policies;
mod queues;
mod receive;
mod send;
mod streams;
mod trace;
mod users;
mod values;
mod vhosts;
mod xa;

use anyhow::Result;

use super::client::{Client, Route, route};
use super::output::Output;
use super::target::Target;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send a message to a queue, an exchange or a topic
    ///
    /// It is persistent, and on disk when this returns. A queue that is missing is created.
    Send(Box<Connected<send::Options>>),
    /// Take messages from a queue, and print them
    ///
    /// A message is acknowledged only after it has been written out. Exits with 7 if there was none.
    Receive(Connected<receive::Options>),
    /// List queues, the one with the oldest message first, or manage one
    Queues(Connected<queues::Options>),
    /// List streams, or show one's partitions and groups
    Streams(Connected<streams::Options>),
    /// List Kafka's consumer groups, the one with the most lag first, or show one's offsets
    Groups(Connected<groups::Options>),
    /// Look at a queue's waiting messages or a stream's records, and change nothing
    Browse(Connected<browse::Options>),
    /// Follow a message: who sent it, where it went, and how it ended
    Trace(Connected<trace::Options>),
    /// List dead-letter queues, or inspect, replay or discard what is in one
    DeadLetters(Connected<dead_letters::Options>),
    /// Account for every message that has entered each queue
    ///
    /// Exits with 8 if a ledger does not balance.
    Ledger(Connected<ledger::Options>),
    /// Say what each queue guarantees, given the clients that really use it
    Guarantees(Connected<guarantees::Options>),
    /// List the XA transactions that are in doubt, or decide one
    Xa(Connected<xa::Options>),
    /// List the alerts that are firing
    Alerts(Connected<alerts::Options>),
    /// List administrative acts, the latest first
    Audit(Connected<audit::Options>),
    /// List users, or manage one and its permissions
    Users(Connected<users::Options>),
    /// List, add or remove virtual hosts
    Vhosts(Connected<vhosts::Options>),
    /// List, set or remove policies, which change the settings of live queues
    Policies(Connected<policies::Options>),
    /// Show a cluster's nodes and journals, change its nodes, or recover from a lost majority
    Cluster(cluster::Options),
    /// Set up a PostgreSQL table whose rows the broker publishes, or see how that is going
    #[command(subcommand)]
    Outbox(outbox::Action),
    /// Write the definitions as JSON: users, queues, exchanges, bindings and policies
    Export(Connected<definitions::Export>),
    /// Create what a definitions file describes, Waybill's or RabbitMQ's
    Import(Connected<definitions::Import>),
}

/// A subcommand's own options, and those that all share.
#[derive(clap::Args)]
pub struct Connected<T: clap::Args> {
    #[command(flatten)]
    options: T,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
struct Scope {
    /// The virtual host [default: /, or all of them for a list]
    #[arg(long, global = true, value_name = "NAME", display_order = 800)]
    vhost: Option<String>,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Send(it) => it.run(send::run),
            Self::Receive(it) => it.run(receive::run),
            Self::Queues(it) => it.run(queues::run),
            Self::Streams(it) => it.run(streams::run),
            Self::Groups(it) => it.run(groups::run),
            Self::Browse(it) => it.run(browse::run),
            Self::Trace(it) => it.run(trace::run),
            Self::DeadLetters(it) => it.run(dead_letters::run),
            Self::Ledger(it) => it.run(ledger::run),
            Self::Guarantees(it) => it.run(guarantees::run),
            Self::Xa(it) => it.run(xa::run),
            Self::Alerts(it) => it.run(alerts::run),
            Self::Audit(it) => it.run(audit::run),
            Self::Users(it) => it.run(users::run),
            Self::Vhosts(it) => it.run(vhosts::run),
            Self::Policies(it) => it.run(policies::run),
            Self::Cluster(options) => cluster::run(options),
            Self::Outbox(action) => action.run(),
            Self::Export(it) => it.run(definitions::export),
            Self::Import(it) => it.run(definitions::import),
        }
    }
}

impl<T: clap::Args> Connected<T> {
    fn run(self, run: fn(T, &Client, Output) -> Result<()>) -> Result<()> {
        run(self.options, &self.target.client()?, self.output)
    }
}

impl Scope {
    fn name(&self) -> &str {
        self.vhost.as_deref().unwrap_or("/")
    }

    /// Such as `/api/queues/%2F/orders`.
    fn one(&self, kind: &str, name: &str) -> Route {
        route([kind, self.name(), name])
    }

    fn all(&self, kind: &str) -> Route {
        route([kind].into_iter().chain(self.vhost.as_deref()))
    }
}
