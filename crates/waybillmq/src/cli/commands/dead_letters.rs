//! `waybill dead-letters`.

use anyhow::Result;
use serde_json::json;
use waybill_model::Quoted;

use super::Scope;
use super::browse::Page;
use super::moving::{Choice, Job};
use super::values::items;
use crate::cli::client::Client;
use crate::cli::consent::Consent;
use crate::cli::output::Kind::{Count, Millis, Text, Vhost};
use crate::cli::output::{Column, ListFormat, Output, note};

const QUEUES: [Column; 6] = [
    Column("Vhost", "vhost", Vhost),
    Column("Queue", "name", Text),
    Column("Messages", "messages", Count),
    Column("Oldest", "oldest_message_age_ms", Millis),
    Column("Consumers", "consumers", Count),
    Column("Owner", "owner", Text),
];

const GROUPS: [Column; 5] = [
    Column("Origin", "origin", Text),
    Column("Cause", "cause", Text),
    Column("Messages", "count", Count),
    Column("First", "first_at", Text),
    Column("Last", "last_at", Text),
];

#[derive(clap::Args)]
#[group(skip)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    format: ListFormat,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the queues in which dead letters end. This is the default
    List(ListFormat),
    /// Count a queue's messages by where and why they died
    Groups {
        queue: String,
        #[command(flatten)]
        format: ListFormat,
    },
    /// Show messages whole, with their deaths
    Inspect(Page),
    /// Send messages back to the queues in which they died
    Replay {
        queue: String,
        #[command(flatten)]
        choice: Choice,
        /// Why, for the audit log and the trace
        #[arg(long)]
        reason: Option<String>,
    },
    /// Throw messages away
    Discard {
        queue: String,
        #[command(flatten)]
        choice: Choice,
        /// Why, for the audit log and the trace
        #[arg(long)]
        reason: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Name whom the queue's alerts are for
    Owner {
        queue: String,
        /// Any text, such as a team or an address
        #[arg(required_unless_present = "clear")]
        owner: Option<String>,
        /// Leave the owner to the queue's arguments and its policy
        #[arg(long, conflicts_with = "owner")]
        clear: bool,
    },
}

pub fn run(
    Options { action, scope, format }: Options,
    client: &Client,
    output: Output,
) -> Result<()> {
    let desk = |queue: &str| scope.one("dead-letters", queue);
    let job = |queue: &str, act, reason: Option<String>, verbs| Job {
        route: desk(queue).then(act),
        queue: scope.one("queues", queue),
        fields: json!({"reason": reason}),
        verbs,
    };
    match action.unwrap_or(Action::List(format)) {
        Action::List(format) => {
            let queues = client.list(&scope.all("dead-letters"))?;
            output.list(format, &QUEUES, &queues, "There are no dead-letter queues.")
        }
        Action::Groups { queue, format } => {
            let found = client.get(&desk(&queue))?;
            if found["complete"] == false {
                note("The queue is deep, so only its first messages were counted.");
            }
            output.list(format, &GROUPS, items(&found["groups"]), "No messages are waiting.")
        }
        Action::Inspect(page) => page.show(true, &scope, client, output),
        Action::Replay { queue, choice, reason } => {
            let job = job(&queue, "replay", reason, ["Replaying", "Replayed"]);
            choice.carry_out(job, client, output)
        }
        Action::Discard { queue, choice, reason, consent } => {
            consent.ask(format!("Discard {} of queue {}?", choice.describe()?, Quoted(&queue)))?;
            let job = job(&queue, "discard", Some(reason), ["Discarding", "Discarded"]);
            choice.carry_out(job, client, output)
        }
        Action::Owner { queue, owner, .. } => {
            let change = json!({"owner": owner});
            client.put(&desk(&queue).then("owner"), &change)?;
            let verb = if owner.is_some() { "Set" } else { "Cleared" };
            output.done(&change, format_args!("{verb} the owner of queue {}.", Quoted(&queue)))
        }
    }
}
