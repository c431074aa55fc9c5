//! `waybill export` and `waybill import`.

use std::fs::File;
use std::io::{Read, Write, stdin};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde_json::{Value, json};
use ureq::http::Method;

use super::Scope;
use super::values::items;
use crate::cli::client::Client;
use crate::cli::failure::Exit;
use crate::cli::output::Kind::{Text, Vhost};
use crate::cli::output::text::{printable, printable_json};
use crate::cli::output::{Column, Output, print_json, table};
use crate::cli::progress;

const SKIPPED: [Column; 4] = [
    Column("Kind", "kind", Text),
    Column("Vhost", "vhost", Vhost),
    Column("Name", "name", Text),
    Column("Reason", "reason", Text),
];

#[derive(clap::Args)]
pub struct Export {
    /// Where to write them [default: standard output]
    file: Option<PathBuf>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
pub struct Import {
    /// The definitions, or - for standard input
    file: PathBuf,
    /// Exit with 6 if anything could not be used. The rest is imported all the same
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    scope: Scope,
}

pub fn export(Export { file, scope }: Export, client: &Client, output: Output) -> Result<()> {
    let definitions = client.get(&scope.all("definitions"))?;
    let Some(path) = file.filter(|path| path != Path::new("-")) else {
        return print_json(&definitions);
    };
    // It has password hashes, so nobody else may read it.
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
    let text = printable_json(&format!("{definitions:#}\n"));
    let path = path.display().to_string();
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(|error| anyhow!("cannot write {path}: {error}"))?;
    output.done(&json!({"file": path}), format_args!("Wrote the definitions to {path}."))
}

pub fn import(
    Import { file, strict, scope }: Import,
    client: &Client,
    output: Output,
) -> Result<()> {
    let bytes = read(&file).map_err(|error| anyhow!("cannot read {}: {error}", file.display()))?;
    if bytes.trim_ascii().is_empty() {
        return Err(Exit::Refused.because(format!("{} is empty", file.display())));
    }
    let spinner = progress::spinner("Importing");
    let report = client.call(Method::POST, &scope.all("definitions"), &bytes)?;
    drop(spinner);
    output.show(&report, || text_of(&report))?;
    match items(&report["skipped"]).len() {
        count @ 1.. if strict => {
            Err(Exit::Refused.because(format!("{count} of the definitions could not be used")))
        }
        _ => Ok(()),
    }
}

fn read(file: &Path) -> std::io::Result<Vec<u8>> {
    if file != "-" {
        return std::fs::read(file);
    }
    let mut bytes = Vec::new();
    stdin().read_to_end(&mut bytes).map(|_| bytes)
}

fn text_of(report: &Value) -> String {
    let counts = report["imported"].as_object().into_iter().flatten().filter(|(_, it)| **it != 0);
    let counts = counts.map(|(kind, count)| format!("{} {count}", kind.replace('_', " ")));
    let imported = match counts.collect::<Vec<_>>().join(", ") {
        counts if counts.is_empty() => "Imported nothing.\n".to_owned(),
        counts => format!("Imported: {}.\n", printable(&counts)),
    };
    match items(&report["skipped"]) {
        [] => imported,
        skipped => format!("{imported}\nCould not use:\n{}", table(&SKIPPED, skipped)),
    }
}
