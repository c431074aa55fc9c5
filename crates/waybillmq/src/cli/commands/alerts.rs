//! `waybill alerts`.

use anyhow::Result;

use super::values::items;
use crate::cli::client::{Client, route};
use crate::cli::output::Kind::{Rare, Text, Verdict};
use crate::cli::output::{Column, ListFormat, Output, note};

const COLUMNS: [Column; 8] = [
    Column("Severity", "severity", Verdict),
    Column("Status", "status", Text),
    Column("Kind", "kind", Text),
    Column("Since", "since", Text),
    Column("Ended", "resolved_at", Rare(&Text)),
    Column("Owner", "owner", Rare(&Text)),
    Column("Summary", "summary", Text),
    Column("Moved to", "moved_to", Rare(&Text)),
];

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Also list those that have ended lately
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    format: ListFormat,
}

pub fn run(Options { all, format }: Options, client: &Client, output: Output) -> Result<()> {
    let alerts = client.get(&route(["alerts"]))?;
    let (active, ended) = (items(&alerts["active"]), items(&alerts["recent"]));
    let listed = [active, if all { ended } else { &[] }].concat();
    output.list(format, &COLUMNS, &listed, "No alerts are firing.")?;
    if let Some(count) = alerts["active_count"].as_u64().filter(|&it| it > active.len() as u64) {
        note(format_args!("These are the first {} of {count} that are firing.", active.len()));
    }
    Ok(())
}
