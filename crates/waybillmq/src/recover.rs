//! `waybill cluster recover`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use waybill_server::{DataDir, Detached, stand_alone};

use crate::check::{ensure_owner, is_member};
use crate::cli::consent::Consent;
use crate::cli::failure::Exit;
use crate::cli::output::Kind::{Count, Text};
use crate::cli::output::{Column, Output, note, table};
use crate::settings::Settings;

const WARNING: &str = "\
This takes the node out of its cluster, and makes its data a single node's.
  - What only the other nodes had is lost, even if it was confirmed.
  - Messages that were never confirmed may be kept, and acknowledged ones may come again.
  - Deleted users, old passwords and wider permissions may be back.
  - The other nodes must be wiped, and never be started with their old data.
If a majority of the nodes can still be started, do that instead: it loses nothing.";

const NEXT: &str = "\
This is now a single node's data. Start it without `peers`, or with `peers` beside empty nodes.
Wipe the data directories of the other nodes before they start again.";

const COLUMNS: [Column; 3] = [
    Column("Vhost", "vhost", Text),
    Column("Queues", "queues", Count),
    Column("Messages", "messages", Count),
];

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The stopped member's data directory [default: waybill-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// A TOML file of settings
    #[arg(long, value_name = "FILE", env = "WAYBILL_CONFIG")]
    config: Option<PathBuf>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    output: Output,
}

pub fn run(Options { data_dir, config, consent, output }: Options) -> Result<()> {
    let settings = Settings::load(config.as_deref(), &[("data_dir", data_dir)])?;
    let (data_dir, path) = (DataDir::open(&settings.data_dir)?, settings.data_dir.display());
    ensure_owner(&data_dir, "recovery")?;
    data_dir.check_format()?;
    if !is_member(&data_dir) {
        return Err(Exit::Refused.because(format!(
            "{path} is no cluster member's data, so there is nothing to recover"
        )));
    }
    note(WARNING);
    consent.ask(format!("Make {path} a single node's?"))?;

    let row = |Detached { vhost, queues, messages }| json!({"vhost": vhost, "queues": queues, "messages": messages});
    let hosts: Vec<_> = stand_alone(&data_dir)?.into_iter().map(row).collect();
    output.show(&json!({"vhosts": hosts}), || format!("{}\n{NEXT}\n", table(&COLUMNS, &hosts)))
}
