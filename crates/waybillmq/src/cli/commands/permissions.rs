//! `waybill users permissions`, `grant` and `revoke`.

use anyhow::Result;
use serde_json::json;
use waybill_model::Quoted;

use super::Scope;
use crate::cli::client::{Client, route};
use crate::cli::consent::Consent;
use crate::cli::output::Kind::{Rare, Text};
use crate::cli::output::{Column, ListFormat, Output};

const COLUMNS: [Column; 6] = [
    Column("User", "user", Text),
    Column("Vhost", "vhost", Text),
    Column("Topics of", "exchange", Rare(&Text)),
    Column("Configure", "configure", Text),
    Column("Write", "write", Text),
    Column("Read", "read", Text),
];

#[derive(clap::Subcommand)]
pub(super) enum Action {
    /// List permissions, with those for topics
    Permissions {
        /// Only this user's
        name: Option<String>,
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        format: ListFormat,
    },
    /// Replace a user's permissions in a virtual host
    ///
    /// Each is a regular expression for names, and one that is left out allows nothing.
    Grant {
        name: String,
        #[command(flatten)]
        patterns: Patterns,
        /// Limit the routing keys of this topic exchange instead, such as amq.topic
        #[arg(long, value_name = "EXCHANGE", conflicts_with = "configure")]
        topics_of: Option<String>,
        #[command(flatten)]
        scope: Scope,
    },
    /// Take away a user's permissions in a virtual host, and close its connections there
    Revoke {
        name: String,
        /// Remove its limits on this exchange's topics instead, which allows it all of them
        #[arg(long, value_name = "EXCHANGE")]
        topics_of: Option<String>,
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub(super) struct Patterns {
    /// What it may declare and delete
    #[arg(long, value_name = "PATTERN")]
    configure: Option<String>,
    /// What it may publish to
    #[arg(long, value_name = "PATTERN")]
    write: Option<String>,
    /// What it may consume from
    #[arg(long, value_name = "PATTERN")]
    read: Option<String>,
    /// Everything
    #[arg(long, conflicts_with_all = ["configure", "write", "read"])]
    all: bool,
}

pub(super) fn run(action: Action, client: &Client, output: Output) -> Result<()> {
    let kind =
        |topics_of: &Option<_>| topics_of.as_ref().map_or("permissions", |_| "topic-permissions");
    let done = |verb: &str, kind: &str, name: &str, scope: &Scope| {
        let (kind, user, vhost) = (kind.replace('-', " "), Quoted(name), Quoted(scope.name()));
        let result = json!({"user": name, "vhost": scope.name()});
        output.done(&result, format_args!("{verb} the {kind} of user {user} in {vhost}."))
    };
    match action {
        Action::Permissions { name, scope, format } => {
            let list = |kind| match &name {
                Some(name) => client.list(&route(["users", name, kind])),
                None => client.list(&route([kind])),
            };
            let mut all = [list("permissions")?, list("topic-permissions")?].concat();
            all.retain(|it| scope.vhost.as_ref().is_none_or(|vhost| it["vhost"] == **vhost));
            output.list(format, &COLUMNS, &all, "There are no such permissions.")
        }
        Action::Grant { name, patterns, topics_of, scope } => {
            let otherwise = if patterns.all { ".*" } else { "" };
            let [configure, write, read] = [patterns.configure, patterns.write, patterns.read]
                .map(|pattern| pattern.unwrap_or_else(|| otherwise.into()));
            let granted = match &topics_of {
                Some(exchange) => json!({"exchange": exchange, "write": write, "read": read}),
                None => json!({"configure": configure, "write": write, "read": read}),
            };
            client.put(&scope.one(kind(&topics_of), &name), &granted)?;
            done("Set", kind(&topics_of), &name, &scope)
        }
        Action::Revoke { name, topics_of, scope, consent } => {
            let (kind, user) = (kind(&topics_of), Quoted(&name));
            consent.ask(format!("Remove the {} of user {user}?", kind.replace('-', " ")))?;
            let parts = [kind, scope.name(), &name].into_iter().chain(topics_of.as_deref());
            client.delete(&route(parts))?;
            done("Removed", kind, &name, &scope)
        }
    }
}
