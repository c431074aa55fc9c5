//! What a command prints: text for people, JSON for scripts, CSV for spreadsheets.

mod style;
mod table;
pub mod text;

use std::fmt::Display;
use std::io::{ErrorKind, Write, stderr, stdout};

use anyhow::{Result, anyhow};
use serde_json::Value;

pub use self::style::Style;
pub use self::table::{Column, Kind, card, table};
use self::text::{printable, printable_json};
use super::failure::Exit;

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Print JSON, for scripts
    #[arg(long, global = true, display_order = 910)]
    pub json: bool,
}

#[derive(Clone, Copy, clap::Args)]
pub struct ListFormat {
    /// Print CSV, for spreadsheets
    #[arg(long, help_heading = "Output", display_order = 911)]
    pub csv: bool,
}

impl Output {
    /// `text` must make whatever it quotes [`printable`].
    pub fn show(self, value: &Value, text: impl FnOnce() -> String) -> Result<()> {
        if self.json { print_json(value) } else { print(text()) }
    }

    /// Says what has been done.
    pub fn done(self, value: &Value, sentence: impl Display) -> Result<()> {
        self.show(value, || printable(&sentence.to_string()) + "\n")
    }

    pub fn list(
        self,
        format: ListFormat,
        columns: &[Column],
        rows: &[Value],
        if_empty: &str,
    ) -> Result<()> {
        match (self.json, format.csv) {
            (true, true) => Err(Exit::Usage.because("choose one of --json and --csv")),
            (true, false) => print(printable_json(&serde_json::to_string_pretty(rows)?) + "\n"),
            (false, true) => print(table::csv(columns, rows)?),
            (false, false) if rows.is_empty() => print(printable(if_empty) + "\n"),
            (false, false) => print(table(columns, rows)),
        }
    }
}

impl ListFormat {
    pub fn is_for_people(self, output: Output) -> bool {
        !self.csv && !output.json
    }
}

pub fn print_json(value: &Value) -> Result<()> {
    print(printable_json(&format!("{value:#}\n")))
}

/// Once this has returned, the bytes have left the process.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut out = stdout().lock();
    out.write_all(bytes.as_ref()).and_then(|()| out.flush()).map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => Exit::OutputClosed.because(error),
        _ => anyhow!("cannot write to standard output: {error}"),
    })
}

/// A line on standard error, where it disturbs no script. Nobody may be reading.
pub fn note(line: impl Display) {
    let _ = writeln!(stderr(), "{line}");
}
