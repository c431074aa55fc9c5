//! `waybill vhosts`.

use anyhow::Result;
use serde_json::json;
use waybill_model::Quoted;

use super::values::without_nulls;
use crate::cli::client::{Client, route};
use crate::cli::consent::Consent;
use crate::cli::output::Kind::{Rare, Text};
use crate::cli::output::{Column, ListFormat, Output};

const COLUMNS: [Column; 2] =
    [Column("Vhost", "name", Text), Column("Description", "description", Rare(&Text))];

#[derive(clap::Args)]
#[group(skip)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    format: ListFormat,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the virtual hosts. This is the default
    List(ListFormat),
    /// Add a virtual host
    #[command(alias = "create")]
    Add {
        name: String,
        /// What it is for
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
    },
    /// Remove a virtual host, with all its queues and messages
    #[command(alias = "delete")]
    Remove {
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
}

pub fn run(Options { action, format }: Options, client: &Client, output: Output) -> Result<()> {
    let done = |verb: &str, name: &str| {
        let result = json!({"name": name, "done": verb.to_lowercase()});
        output.done(&result, format_args!("{verb} virtual host {}.", Quoted(name)))
    };
    match action.unwrap_or(Action::List(format)) {
        Action::List(format) => {
            let hosts = client.list(&route(["vhosts"]))?;
            output.list(format, &COLUMNS, &hosts, "This user has no virtual hosts.")
        }
        Action::Add { name, description } => {
            let host = without_nulls(json!({"description": description}));
            client.put(&route(["vhosts", &name]), &host)?;
            done("Added", &name)
        }
        Action::Remove { name, consent } => {
            consent.ask(format!("Remove virtual host {} and all its messages?", Quoted(&name)))?;
            client.delete(&route(["vhosts", &name]))?;
            done("Removed", &name)
        }
    }
}
