//! `waybill xa`.

use anyhow::Result;
use serde_json::json;
use waybill_model::Quoted;

use super::Scope;
use crate::cli::client::Client;
use crate::cli::consent::Consent;
use crate::cli::output::Kind::{Count, Millis, Rare, Text, Vhost};
use crate::cli::output::{Column, ListFormat, Output};

const COLUMNS: [Column; 9] = [
    Column("Vhost", "vhost", Vhost),
    Column("State", "state", Text),
    Column("Age", "age_ms", Millis),
    Column("User", "user", Text),
    Column("Sends", "sends", Count),
    Column("Acknowledges", "acknowledges", Count),
    Column("From", "queues", Rare(&Text)),
    Column("Decided by", "decided_by", Rare(&Text)),
    Column("Xid", "xid", Text),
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
    /// List the prepared branches, the oldest first. This is the default
    List(ListFormat),
    /// Commit a branch in its coordinator's place
    Commit(Decision),
    /// Roll a branch back in its coordinator's place
    Rollback(Decision),
    /// Forget such a decision, if no coordinator will ever ask for it
    Forget(Branch),
}

#[derive(clap::Args)]
struct Branch {
    /// As it is listed
    #[arg(allow_hyphen_values = true)]
    xid: String,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
struct Decision {
    #[command(flatten)]
    branch: Branch,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

pub fn run(
    Options { action, scope, format }: Options,
    client: &Client,
    output: Output,
) -> Result<()> {
    let done = |verb: &str, xid: &str| {
        let result = json!({"vhost": scope.name(), "xid": xid, "done": verb.to_lowercase()});
        output.done(&result, format_args!("{verb} branch {}.", Quoted(xid)))
    };
    let decide =
        |Decision { branch: Branch { xid, consent }, reason }, step, [verb, past]: [&str; 2]| {
            consent.ask(format!(
                "{verb} branch {}, whatever its coordinator has decided?",
                Quoted(&xid)
            ))?;
            client.post(&scope.one("xa", &xid).then(step), &json!({"reason": reason}))?;
            done(past, &xid)
        };
    match action.unwrap_or(Action::List(format)) {
        Action::List(format) => output.list(
            format,
            &COLUMNS,
            &client.list(&scope.all("xa"))?,
            "No transaction is in doubt.",
        ),
        Action::Commit(decision) => decide(decision, "commit", ["Commit", "Committed"]),
        Action::Rollback(decision) => decide(decision, "rollback", ["Roll back", "Rolled back"]),
        Action::Forget(Branch { xid, consent }) => {
            consent.ask(format!(
                "Forget branch {}, so that its coordinator is never told?",
                Quoted(&xid)
            ))?;
            client.delete(&scope.one("xa", &xid))?;
            done("Forgot", &xid)
        }
    }
}
