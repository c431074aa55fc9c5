//! `waybill cluster add`, `remove` and `drain`: a change, and the wait until the journals have followed.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use waybill_model::cluster::{Node, parse_node};

use super::status::{is_current, title_of};
use crate::cli::client::{Client, Route, route};
use crate::cli::commands::values::{duration, items};
use crate::cli::consent::Consent;
use crate::cli::failure::Exit;
use crate::cli::output::Output;
use crate::cli::output::text::{counted, printable};
use crate::cli::progress;

const LOOK_EVERY: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[group(skip)]
pub struct Add {
    #[command(flatten)]
    change: Change,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Remove {
    #[command(flatten)]
    change: Change,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Drain {
    #[command(flatten)]
    change: Change,
    /// Put it back into service
    #[arg(long)]
    undo: bool,
}

#[derive(clap::Args)]
struct Change {
    /// Its peer address, as in --peers
    #[arg(value_name = "HOST:PORT", value_parser = peer_address)]
    node: Node,
    /// Return as soon as the change is recorded
    #[arg(long)]
    no_wait: bool,
    /// How long to wait for the journals to follow. Exits with 11 after that, and the change stands
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "10m", conflicts_with = "no_wait")]
    timeout: Duration,
}

/// From the cluster's status and a node's name to what is still awaited.
type Outstanding = fn(&Value, &str) -> Option<String>;

pub fn add(Add { change }: Add, client: &Client, output: Output) -> Result<()> {
    client.put(&change.route(), &json!({}))?;
    change.finish(client, output, "Added", until_joined)
}

pub fn remove(Remove { change, consent }: Remove, client: &Client, output: Output) -> Result<()> {
    consent.ask(format!("Remove node {} and give up its copies?", change.node))?;
    client.delete(&change.route())?;
    change.finish(client, output, "Removed", until_gone)
}

pub fn drain(Drain { change, undo }: Drain, client: &Client, output: Output) -> Result<()> {
    if undo {
        client.delete(&change.route().then("drain"))?;
        return change.finish(client, output, "Undrained", until_ready);
    }
    client.put(&change.route().then("drain"), &json!({}))?;
    change.finish(client, output, "Drained", until_idle)
}

impl Change {
    fn route(&self) -> Route {
        route(["cluster", "nodes", &self.node])
    }

    fn finish(&self, client: &Client, output: Output, verb: &str, left: Outstanding) -> Result<()> {
        if !self.no_wait {
            self.wait(client, left)?;
        }
        let result =
            json!({"node": self.node, "done": verb.to_lowercase(), "waited": !self.no_wait});
        let rest =
            if self.no_wait { " `waybill cluster status` shows the journals follow." } else { "" };
        output.done(&result, format_args!("{verb} node {}.{rest}", self.node))
    }

    fn wait(&self, client: &Client, left: Outstanding) -> Result<()> {
        let (began, spinner) = (Instant::now(), progress::spinner("Waiting"));
        while let Some(awaited) = left(&client.get(&route(["cluster"]))?, &self.node) {
            if began.elapsed() >= self.timeout {
                let timeout = humantime::format_duration(self.timeout);
                return Err(Exit::StillWaiting.because(format!(
                    "the change stands, but after {timeout} {awaited}; see `waybill cluster status`"
                )));
            }
            spinner.set_message(format!("Waiting: {}", printable(&awaited)));
            sleep(LOOK_EVERY);
        }
        Ok(())
    }
}

fn until_joined(cluster: &Value, node: &str) -> Option<String> {
    let has_vote = |journal: &Value| copies_on(journal, node).any(is_current);
    match entry_of(cluster, node) {
        entry if entry["reachable"] != true => until_ready(cluster, node),
        entry => until_all(cluster, has_vote, "the node is not yet a voter of")
            .or_else(|| until_ready(cluster, node).filter(|_| entry["drained"] != true)),
    }
}

fn until_gone(cluster: &Value, node: &str) -> Option<String> {
    let has_let_go = |it: &Value| !it["leader"].is_null() && copies_on(it, node).next().is_none();
    until_all(cluster, has_let_go, "the node has not yet left")
}

fn until_idle(cluster: &Value, node: &str) -> Option<String> {
    let has_moved = |it: &Value| !it["leader"].is_null() && it["leader"] != node;
    until_all(cluster, has_moved, "no other node has yet taken over").or_else(|| {
        let connections = entry_of(cluster, node)["connections"].as_u64().filter(|&it| it > 0)?;
        Some(format!("the node still has {}", counted(connections, "connection")))
    })
}

fn until_ready(cluster: &Value, node: &str) -> Option<String> {
    let entry = entry_of(cluster, node);
    let why = entry["why_not_ready"].as_str().unwrap_or("it is not in the cluster");
    (entry["ready"] != true).then(|| format!("node {node} is not ready: {why}"))
}

fn until_all(cluster: &Value, is_done: impl Fn(&Value) -> bool, trouble: &str) -> Option<String> {
    let journals = items(&cluster["journals"]);
    let left: Vec<_> = journals.iter().filter(|journal| !is_done(journal)).collect();
    let (first, all) = (title_of(left.first()?), counted(journals.len() as u64, "journal"));
    Some(format!("{trouble} {} of {all}, first that of {first}", left.len()))
}

fn entry_of<'a>(cluster: &'a Value, node: &str) -> &'a Value {
    items(&cluster["nodes"]).iter().find(|entry| entry["name"] == node).unwrap_or(&Value::Null)
}

fn copies_on<'a>(journal: &'a Value, node: &'a str) -> impl Iterator<Item = &'a Value> {
    items(&journal["members"]).iter().filter(move |member| member["node"] == node)
}

fn peer_address(text: &str) -> Result<Node, &'static str> {
    parse_node(text).ok_or("expected a peer address such as 10.0.0.1:25672")
}
