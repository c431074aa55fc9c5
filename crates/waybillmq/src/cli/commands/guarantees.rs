//! `waybill guarantees`.

use std::cmp::Reverse;

use anyhow::Result;
use serde_json::Value;

use super::Scope;
use super::values::items;
use crate::cli::client::Client;
use crate::cli::failure::Exit;
use crate::cli::output::Kind::{Text, Verdict, Vhost};
use crate::cli::output::text::{counted, shown};
use crate::cli::output::{Column, ListFormat, Output, Style, print};

const COLUMNS: [Column; 6] = [
    Column("Vhost", "vhost", Vhost),
    Column("Queue", "name", Text),
    Column("Delivery", "delivery", Text),
    Column("Level", "level", Verdict),
    Column("Weakest link", "weakest.finding", Text),
    Column("Remedy", "weakest.remedy", Text),
];

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Only this queue, with every aspect
    queue: Option<String>,
    /// Exit with 9 unless each queue is known to be at least this good
    #[arg(long, value_name = "LEVEL")]
    require: Option<Requirement>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    format: ListFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Requirement {
    /// Delivery is at least once
    AtLeastOnce,
    /// The level is caution or good
    Caution,
    /// The level is good
    Good,
}

pub fn run(options: Options, client: &Client, output: Output) -> Result<()> {
    let Options { queue, require, scope, format } = options;
    let mut reports = match &queue {
        Some(queue) => vec![client.get(&scope.one("guarantees", queue))?],
        None => client.list(&scope.all("guarantees"))?,
    };
    reports.sort_by_key(|report| Reverse(report["severity"].as_u64()));
    if format.is_for_people(output) && !reports.is_empty() {
        let text = if queue.is_some() { in_full } else { in_brief };
        print(reports.iter().map(text).collect::<String>())?;
    } else {
        output.list(format, &COLUMNS, &reports, "There are no queues.")?;
    }

    reports.retain(|report| require.is_some_and(|required| !required.is_met_by(report)));
    reports.first().map_or(Ok(()), |first| {
        let (queues, name) = (counted(reports.len() as u64, "queue"), shown(&first["name"]));
        Err(Exit::BelowRequirement
            .because(format!("{queues} fell below --require, first '{name}'")))
    })
}

impl Requirement {
    fn is_met_by(self, report: &Value) -> bool {
        let [level, delivery] = ["level", "delivery"].map(|field| shown(&report[field]));
        match self {
            Self::AtLeastOnce => delivery == "at least once",
            Self::Caution => level == "good" || level == "caution",
            Self::Good => level == "good",
        }
    }
}

fn in_brief(report: &Value) -> String {
    format!("{}  {}\n{}", level_of(report), headline(report), remedy_of(&report["weakest"], 9))
}

fn in_full(report: &Value) -> String {
    let aspects = items(&report["aspects"]).iter().map(|aspect| {
        let [name, finding] = ["aspect", "finding"].map(|field| shown(&aspect[field]));
        format!("{name:12}  {}  {finding}\n{}", level_of(aspect), remedy_of(aspect, 23))
    });
    format!("{}\n\n{}", headline(report), aspects.collect::<String>())
}

fn headline(report: &Value) -> String {
    let [vhost, name, summary] = ["vhost", "name", "summary"].map(|field| shown(&report[field]));
    let place = if vhost == "/" { String::new() } else { format!(" in {vhost}") };
    format!("{}{place}: {summary}", Style::Bold.paint(&name))
}

fn level_of(judged: &Value) -> String {
    let level = shown(&judged["level"]);
    Style::of_verdict(&level).paint(&format!("{level:7}"))
}

fn remedy_of(aspect: &Value, indent: usize) -> String {
    match &aspect["remedy"] {
        Value::Null => String::new(),
        remedy => format!("{:indent$}{} {}\n", "", Style::Faint.paint("Remedy:"), shown(remedy)),
    }
}
