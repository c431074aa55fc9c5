//! What the broker lends the outbox relay, and what it knows of it.

use std::net::Ipv4Addr;
use std::sync::MutexGuard;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use waybill_model::cluster::Node;
use waybill_model::{Client, Rights, Time};

use crate::{Operator, Running, Shared, VirtualHost};

/// The relay on one node at one moment. It travels by field position.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OutboxReport {
    pub vhost: String,
    /// Without a login.
    pub database: String,
    pub table: String,
    /// `None` on a single node.
    pub node: Option<Node>,
    /// Another node leads its virtual host.
    pub is_standing_by: bool,
    /// `None` while it is at work, or standing by.
    pub down_since: Option<Time>,
    pub problem: Option<String>,
    /// Since the node started, as is `errors`.
    pub relayed: u64,
    pub errors: u64,
    /// `None` unless it is at work.
    pub backlog: Option<OutboxBacklog>,
}

/// The table, when it was last looked at. It travels by field position.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OutboxBacklog {
    /// The column that marks a row as sent. Without one, it is deleted.
    pub marker: Option<String>,
    pub is_notified: bool,
    /// Counted only so far.
    pub waiting: u64,
    /// The age of the lowest unsent row.
    pub lag_millis: u64,
    pub parked: u64,
    /// A few, the longest parked first.
    pub parked_rows: Vec<ParkedRow>,
}

/// It travels by field position.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ParkedRow {
    pub id: i64,
    pub key: Option<String>,
    pub cause: String,
    pub since: Time,
    pub attempts: u32,
}

impl Shared {
    pub(crate) fn outbox_report(&self) -> MutexGuard<'_, Option<OutboxReport>> {
        self.outbox.lock().expect("a panic ends the process")
    }
}

impl Running {
    /// The relay is told by the token that the broker stops, and has a few seconds to finish.
    pub fn spawn_relay<F>(&self, relay: impl FnOnce(CancellationToken) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.0.connections.spawn(relay(self.0.stopping.clone()));
    }

    /// It may publish anywhere in that host.
    pub fn relay_operator(&self, host: &VirtualHost, table: &str) -> Operator {
        let (address, name) = ((Ipv4Addr::LOCALHOST, 0).into(), Some(table.into()));
        let client = Client { user: "(outbox)".into(), protocol: "Outbox", address, name };
        self.operator_for(host, client, Rights::ALL)
    }

    pub fn update_outbox(&self, update: impl FnOnce(&mut OutboxReport)) {
        let node = || self.0.cluster.as_ref().map(|cluster| cluster.node().clone());
        let new = || OutboxReport { node: node(), ..OutboxReport::default() };
        update(self.0.outbox_report().get_or_insert_with(new));
    }

    pub fn own_outbox(&self) -> Option<OutboxReport> {
        self.0.outbox_report().clone()
    }

    /// On every node that answers and has one in its settings.
    pub async fn outboxes(&self) -> Vec<OutboxReport> {
        match self.cluster() {
            Some(cluster) => cluster.outboxes().await,
            None => Vec::from_iter(self.own_outbox()),
        }
    }
}
