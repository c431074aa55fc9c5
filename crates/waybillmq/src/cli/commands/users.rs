//! `waybill users`. A password is never an argument, which other users of the machine could see.

use std::io::{IsTerminal, stdin};

use anyhow::Result;
use serde_json::json;
use waybill_model::Quoted;

use super::permissions;
use crate::cli::client::{Client, route};
use crate::cli::consent::Consent;
use crate::cli::failure::Exit;
use crate::cli::output::Kind::Text;
use crate::cli::output::{Column, ListFormat, Output};

const ROLES: [&str; 5] =
    ["management", "policymaker", "monitoring", "administrator", "impersonator"];

const COLUMNS: [Column; 3] =
    [Column("User", "name", Text), Column("Roles", "tags", Text), Column("Source", "source", Text)];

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
    /// List the users. This is the default
    List(ListFormat),
    /// Add a user, with a password from a prompt or standard input. Then grant it permissions
    #[command(alias = "create")]
    Add {
        name: String,
        /// What it may do in the API and the console. May be repeated
        #[arg(long = "role", value_name = "ROLE", value_delimiter = ',', value_parser = ROLES)]
        roles: Vec<String>,
        /// For one that logs in by certificate only
        #[arg(long)]
        no_password: bool,
    },
    /// Remove a user, and close its connections
    #[command(alias = "delete")]
    Remove {
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Change a user's password, from a prompt or standard input
    Password { name: String },
    /// Replace a user's roles
    Roles {
        name: String,
        #[arg(required_unless_present = "none", value_delimiter = ',', value_parser = ROLES)]
        roles: Vec<String>,
        /// Take all of them away
        #[arg(long, conflicts_with = "roles")]
        none: bool,
    },
    #[command(flatten)]
    Permissions(permissions::Action),
}

pub fn run(Options { action, format }: Options, client: &Client, output: Output) -> Result<()> {
    let user = |name: &str| route(["users", name]);
    let done = |what: &str, name: &str| {
        output.done(&json!({"name": name}), format_args!("{what} user {}.", Quoted(name)))
    };
    match action.unwrap_or(Action::List(format)) {
        Action::List(format) => {
            let mut users = client.list(&route(["users"]))?;
            // `export` is for those, and a list ends up in logs and tickets.
            for fields in users.iter_mut().filter_map(|user| user.as_object_mut()) {
                fields.remove("password_hash");
            }
            output.list(format, &COLUMNS, &users, "There are no users.")
        }
        Action::Add { name, roles, no_password } => {
            ensure_free(client, &name)?;
            let fields = match no_password {
                true => json!({"tags": roles, "password_hash": ""}),
                false => json!({"tags": roles, "password": read_password()?}),
            };
            client.put(&user(&name), &fields)?;
            done("Added", &name)
        }
        Action::Remove { name, consent } => {
            consent.ask(format!("Remove user {}, and close its connections?", Quoted(&name)))?;
            client.delete(&user(&name))?;
            done("Removed", &name)
        }
        Action::Password { name } => {
            let roles = client.get(&user(&name))?["tags"].take();
            client.put(&user(&name), &json!({"tags": roles, "password": read_password()?}))?;
            done("Changed the password of", &name)
        }
        Action::Roles { name, roles, .. } => {
            client.get(&user(&name))?;
            client.put(&user(&name), &json!({"tags": roles}))?;
            done("Changed the roles of", &name)
        }
        Action::Permissions(action) => permissions::run(action, client, output),
    }
}

/// The API would replace the user, and so lock out whoever has its password.
fn ensure_free(client: &Client, name: &str) -> Result<()> {
    match client.get(&route(["users", name])) {
        Err(error) if Exit::of(&error) == Some(Exit::NotFound) => Ok(()),
        Err(error) => Err(error),
        Ok(_) => Err(Exit::Refused.because(format!(
            "there is a user {} already; change it with `waybill users password` or `roles`",
            Quoted(name)
        ))),
    }
}

fn read_password() -> Result<String> {
    let password = if stdin().is_terminal() {
        let password = rpassword::prompt_password("New password: ")?;
        if password != rpassword::prompt_password("The same again: ")? {
            return Err(Exit::Usage.because("the two passwords differ"));
        }
        password
    } else {
        let line = stdin().lines().next().transpose()?.unwrap_or_default();
        line.trim_start_matches('\u{feff}').to_owned()
    };
    if password.is_empty() {
        return Err(Exit::Usage.because("give a password at the prompt, or on standard input"));
    }
    Ok(password)
}
