//! `waybill audit`.

use anyhow::Result;

use crate::cli::client::{Client, route};
use crate::cli::output::Kind::{Count, Excerpt, Rare, Text, Verdict, Vhost};
use crate::cli::output::{Column, ListFormat, Output};

const PAGE: usize = 500;

const COLUMNS: [Column; 10] = [
    Column("Seq", "seq", Count),
    Column("At", "at", Text),
    Column("User", "user", Text),
    Column("From", "address", Text),
    Column("Action", "action", Text),
    Column("Vhost", "vhost", Vhost),
    Column("Target", "target", Text),
    Column("Outcome", "outcome", Verdict),
    Column("Details", "details", Rare(&Excerpt)),
    Column("Reason", "reason", Rare(&Excerpt)),
];

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The most acts to list
    #[arg(long, short = 'n', value_name = "N", default_value = "100")]
    limit: std::num::NonZeroUsize,
    /// Only this user's acts
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only acts of this kind, such as queue.purge
    #[arg(long)]
    action: Option<String>,
    /// Only the acts before this number
    #[arg(long, value_name = "SEQ")]
    before: Option<u64>,
    #[command(flatten)]
    format: ListFormat,
}

pub fn run(options: Options, client: &Client, output: Output) -> Result<()> {
    let log = route(["audit"]).with_some("user", options.user).with_some("action", options.action);
    let (mut acts, mut before) = (Vec::new(), options.before);
    while let limit @ 1.. = PAGE.min(options.limit.get().saturating_sub(acts.len())) {
        let page = client.list(&log.clone().with("limit", limit).with_some("before", before))?;
        before = page.get(limit - 1).and_then(|last| last["seq"].as_u64());
        acts.extend(page);
        if before.is_none() {
            break;
        }
    }
    output.list(options.format, &COLUMNS, &acts, "No such acts have been recorded.")
}
