//! `waybill outbox`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Map, json};
use waybill_outbox::{Afterwards, Error, Prepared};

use super::Connected;
use super::values::items;
use crate::cli::client::{Client, route};
use crate::cli::failure::Exit;
use crate::cli::output::Kind::{Count, Millis, Rare, Text, Verdict, Vhost};
use crate::cli::output::text::printable;
use crate::cli::output::{Column, Output, card, print, table};
use crate::settings::Settings;

const RELAY: [Column; 12] = [
    Column("Database", "database", Text),
    Column("Table", "table", Text),
    Column("Vhost", "vhost", Vhost),
    Column("Node", "node", Rare(&Text)),
    Column("State", "state", Verdict),
    Column("Problem", "problem", Rare(&Text)),
    Column("Relayed", "relayed", Count),
    Column("Errors", "errors", Count),
    Column("Waiting", "backlog.waiting", Count),
    Column("Lag", "backlog.lag_ms", Millis),
    Column("Parked", "backlog.parked", Count),
    Column("Notified", "backlog.notified", Text),
];

const PARKED: [Column; 5] = [
    Column("Parked row", "id", Text),
    Column("Key", "key", Rare(&Text)),
    Column("Since", "since", Text),
    Column("Attempts", "attempts", Count),
    Column("Cause", "cause", Text),
];

#[derive(clap::Subcommand)]
pub enum Action {
    /// Create the table in the database of the setting outbox_url, or check and equip one that exists
    ///
    /// It needs no broker, and is harmless to repeat.
    Init(Init),
    /// Show how far behind the relay is, and the rows that it has parked
    Status(Connected<Status>),
}

#[derive(clap::Args)]
pub struct Init {
    /// Print the SQL, and connect to nothing
    #[arg(long, conflicts_with = "json")]
    print: bool,
    /// Keep the rows that have been sent, and mark them in a column sent_at
    #[arg(long)]
    keep: bool,
    /// A TOML file of settings
    #[arg(long, value_name = "FILE", env = "WAYBILL_CONFIG")]
    config: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct Status {}

impl Action {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Init(options) => init(options),
            Self::Status(it) => it.run(status),
        }
    }
}

fn init(options: Init) -> Result<()> {
    let Settings { outbox_url, outbox_table: table, outbox_columns: columns, .. } =
        Settings::load(options.config.as_deref(), &[])?;
    let afterwards = if options.keep { Afterwards::Marked } else { Afterwards::Deleted };
    if options.print {
        return print(waybill_outbox::script(&table, &columns, afterwards));
    }
    let unset = "set outbox_url (WAYBILL_OUTBOX_URL) to the database, or use --print";
    let address = outbox_url.ok_or_else(|| Exit::Usage.because(unset))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let prepared = runtime.block_on(waybill_outbox::init(&address, &table, &columns, afterwards));
    let Prepared { table, is_new, columns, afterwards } =
        prepared.map_err(|error| match error {
            Error::Connect(_) | Error::Silent(_) => Exit::Unreachable.because(error),
            Error::Unfit { .. } | Error::Encoding(_) => Exit::Refused.because(error),
            _ => error.into(),
        })?;

    let fate = if afterwards == Afterwards::Marked { "marked" } else { "deleted" };
    let fields = Map::from_iter(columns.iter().map(|(field, it)| (field.to_string(), json!(it))));
    let result = json!({"table": table, "created": is_new, "columns": fields, "sent_rows": fate});
    options.output.show(&result, || {
        let verb = if is_new { "Created" } else { "Found" };
        let rows = columns.iter().map(|(field, it)| json!({"field": field, "column": it}));
        let titles = [Column("Field", "field", Text), Column("Column", "column", Text)];
        printable(&format!("{verb} the table {table}. A row is {fate} once it is sent."))
            + "\n\n"
            + &self::table(&titles, &Vec::from_iter(rows))
    })
}

fn status(_: Status, client: &Client, output: Output) -> Result<()> {
    let outboxes = client.list(&route(["outbox"]))?;
    output.show(&json!(outboxes), || {
        let describe = |outbox: &serde_json::Value| match items(&outbox["backlog"]["parked_rows"]) {
            [] => card(&RELAY, outbox),
            parked => card(&RELAY, outbox) + "\n" + &table(&PARKED, parked),
        };
        match &outboxes[..] {
            [] => "There is no outbox. The setting outbox_url makes one.\n".into(),
            all => Vec::from_iter(all.iter().map(describe)).join("\n"),
        }
    })
}
