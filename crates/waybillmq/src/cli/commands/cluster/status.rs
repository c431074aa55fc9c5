//! `waybill cluster status`.

use anyhow::Result;
use serde_json::{Value, json};

use crate::cli::client::{Client, route};
use crate::cli::commands::values::items;
use crate::cli::failure::Exit;
use crate::cli::output::Kind::{Bytes, Count, Excerpt, Rare, Text, Verdict};
use crate::cli::output::text::{plain, shown};
use crate::cli::output::{Column, Output, Style, table};

const NODES: [Column; 7] = [
    Column("Node", "name", Text),
    Column("State", "state", Verdict),
    Column("Version", "version", Text),
    Column("Connections", "connections", Count),
    Column("Disk room", "disk_room_bytes", Bytes),
    Column("Leads", "leads", Excerpt),
    Column("Why", "why", Rare(&Text)),
];

const JOURNALS: [Column; 7] = [
    Column("Journal", "title", Text),
    Column("Leader", "leader", Text),
    Column("Term", "term", Count),
    Column("Caught up", "caught_up", Text),
    Column("Lag", "lag", Count),
    Column("Can lose a node", "can_lose_node", Verdict),
    Column("Waiting for", "laggards", Rare(&Text)),
];

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {}

pub fn run(_: Options, client: &Client, output: Output) -> Result<()> {
    let cluster = client.get(&route(["cluster"]))?;
    output.show(&cluster, || text_of(&cluster))?;
    match items(&cluster["journals"]).iter().find(|journal| journal["has_quorum"] == false) {
        None => Ok(()),
        Some(journal) => Err(Exit::NoQuorum.because(format!(
            "no quorum: node {} reaches no majority for {}",
            plain(&cluster["node"]),
            title_of(journal)
        ))),
    }
}

pub fn title_of(journal: &Value) -> String {
    journal["vhost"].as_str().map_or("users and vhosts".into(), |vhost| format!("vhost {vhost}"))
}

pub fn is_current(member: &Value) -> bool {
    member["voter"] == true && (member["state"] == "leader" || member["state"] == "caught_up")
}

fn text_of(cluster: &Value) -> String {
    if cluster["clustered"] == false {
        return "This is a single node. A cluster's nodes are started with --peers.\n".into();
    }
    let verdict = match (cluster["has_quorum"] == true, cluster["can_lose_node"] == true) {
        (false, _) => Style::Bad.paint("There is no quorum."),
        (true, false) => Style::Doubtful.paint("There is a quorum, but it cannot lose a node."),
        (true, true) => Style::Good.paint("There is a quorum, and it can lose a node."),
    };
    let nodes: Vec<_> = items(&cluster["nodes"]).iter().map(node_row).collect();
    let journals: Vec<_> = items(&cluster["journals"]).iter().map(journal_row).collect();
    let (nodes, journals) = (table(&NODES, &nodes), table(&JOURNALS, &journals));
    format!("{verdict} Seen from {}.\n\n{nodes}\n{journals}", shown(&cluster["node"]))
}

fn node_row(node: &Value) -> Value {
    let (state, why) = match node {
        _ if node["reachable"] == false => ("unreachable", &node["why_not_ready"]),
        _ if node["drained"] == true => ("drained", &Value::Null),
        _ if node["ready"] == true => ("ready", &Value::Null),
        _ => ("not ready", &node["why_not_ready"]),
    };
    let mut row = node.clone();
    (row["state"], row["why"]) = (state.into(), why.clone());
    row
}

fn journal_row(journal: &Value) -> Value {
    let members = items(&journal["members"]);
    let (current, others): (Vec<_>, Vec<_>) = members.iter().partition(|it| is_current(it));
    let laggard = |member: &&Value| {
        let state =
            if member["state"] == "caught_up" { "joining".into() } else { plain(&member["state"]) };
        format!("{} ({state})", plain(&member["node"]))
    };
    let is_led = !journal["leader"].is_null();
    json!({
        "title": title_of(journal),
        "leader": journal["leader"],
        "term": journal["term"],
        "caught_up": is_led.then(|| format!("{} of {}", current.len(), members.len())),
        "lag": members.iter().filter_map(|member| member["lag"].as_u64()).max(),
        "can_lose_node": journal["can_lose_node"],
        "laggards": is_led.then(|| Vec::from_iter(others.iter().map(laggard))),
    })
}
