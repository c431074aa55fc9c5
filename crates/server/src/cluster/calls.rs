//! What one node asks of another, or of itself.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use waybill_cluster::{Standing, TICK};
use waybill_model::cluster::Node;
use waybill_model::{ConnectionId, LogIndex};

use super::group::{Amended, Event, HostEvent, Inquiry};
use super::mesh::GroupName;
use super::{Cluster, NodeReport, Reseat};
use crate::directory::Entry;
use crate::virtual_host::post;
use crate::{
    Answer, BridgeReport, ConnectionFilter, ConnectionReport, DataDir, OutboxReport, Question,
    Shared, off_runtime,
};

/// Founding takes a few syncs and a small copy, for perhaps hundreds of hosts at once.
const FOUNDING_PATIENCE: Duration = Duration::from_secs(20);

/// A leader whose followers answer, but cannot write, keeps its place and commits nothing.
const COMMIT_PATIENCE: Duration = Duration::from_secs(10);

const ADOPTION_PATIENCE: Duration = Duration::from_secs(2);

/// Travels by variant number, as does [`Reply`]: add variants at the end only.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Call {
    // Of a virtual host's leader.
    Ask(GroupName, Question),
    Flush(GroupName),
    // Of the directory's leader.
    LatestEdition,
    Amend {
        drafted_on: LogIndex,
        entries: Vec<Entry>,
    },
    Reseat(Reseat),
    // Of any node.
    AwaitEdition(LogIndex),
    /// Become the first leader of the new virtual host with this folder.
    Found(String),
    Report,
    Connections(ConnectionFilter),
    /// Of one user, or of all.
    CountConnections(Option<Arc<str>>),
    /// With what their clients are told.
    CloseConnections(Vec<ConnectionId>, String),
    /// Its own, and those of these virtual hosts.
    Alerts(BTreeSet<String>),
    Bridges,
    Outbox,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Answer(Answer),
    Index(LogIndex),
    Amended(Amended),
    Report(Box<NodeReport>),
    Connections(Vec<ConnectionReport>),
    Count(u64),
    /// As the HTTP interface has written them.
    Alerts(String),
    Bridges(Vec<BridgeReport>),
    Outbox(Option<Box<OutboxReport>>),
}

impl Cluster {
    /// The error says why there is no answer, which does not mean that the call had no effect.
    pub async fn call(
        &self,
        shared: &Arc<Shared>,
        node: &Node,
        call: Call,
    ) -> Result<Reply, String> {
        let reply = match node == self.node() {
            true => Box::pin(shared.clone().answer(call)).await,
            false => self.site.mesh.relay(node)?.call(call).await,
        };
        reply.ok_or_else(|| "it has given no answer".into())
    }

    pub async fn call_directory_leader(&self, shared: &Arc<Shared>, call: Call) -> Option<Reply> {
        let leader = self.directory.group.leader()?;
        timeout(COMMIT_PATIENCE, self.call(shared, &leader, call)).await.ok()?.ok()
    }

    /// Asks each node of the roster at once.
    pub async fn call_all(
        &self,
        shared: &Arc<Shared>,
        call: Call,
        patience: Duration,
    ) -> Vec<(Node, Result<Reply, String>)> {
        let ask = async |node: Node| {
            let reply = timeout(patience, self.call(shared, &node, call.clone())).await;
            (node, reply.unwrap_or_else(|_| Err(format!("it has not answered for {patience:?}"))))
        };
        join_all(self.site.roster().nodes().cloned().map(ask)).await
    }

    /// So that whoever has made a change finds it in force on whichever node they turn to next. A node
    /// that is out of touch serves nobody until it has caught up.
    pub async fn await_everywhere(&self, shared: &Arc<Shared>, edition: LogIndex) {
        self.call_all(shared, Call::AwaitEdition(edition), ADOPTION_PATIENCE).await;
    }

    async fn inquire<T>(
        &self,
        group: &str,
        inquiry: impl FnOnce(oneshot::Sender<T>) -> Inquiry,
    ) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        self.site.groups.tell_host(group, HostEvent::Inquiry(inquiry(answer)));
        answered.await.ok()
    }

    /// Returns once a majority has the journal.
    async fn found(&self, folder: &str) -> Option<()> {
        let group = self.site.groups.get(&DataDir::host_path(folder))?;
        let founding = async {
            while !group
                .status()
                .is_some_and(|it| it.standing == Standing::Leader && it.committed == it.last)
            {
                post(&group.events, Event::Found);
                sleep(TICK).await;
            }
        };
        timeout(FOUNDING_PATIENCE, founding).await.ok()
    }
}

impl Shared {
    pub(super) async fn answer(self: Arc<Self>, call: Call) -> Option<Reply> {
        let cluster = self.cluster.as_ref()?;
        match call {
            Call::Ask(group, question) => cluster
                .inquire(&group, |answer| Inquiry::Ask(question, answer))
                .await
                .map(Reply::Answer),
            Call::Flush(group) => cluster.inquire(&group, Inquiry::Flush).await.map(Reply::Index),
            Call::LatestEdition => cluster.directory.latest().await.map(Reply::Index),
            Call::Amend { drafted_on, entries } => {
                cluster.directory.amend(drafted_on, entries).await.map(Reply::Amended)
            }
            Call::Reseat(reseat) => cluster.directory.reseat(reseat).await.map(Reply::Amended),
            Call::AwaitEdition(index) => cluster.await_edition(index).await.then_some(Reply::Done),
            Call::Found(folder) => cluster.found(&folder).await.map(|()| Reply::Done),
            Call::Report => Some(Reply::Report(Box::new(cluster.full_report(&self).await))),
            Call::Connections(filter) => {
                let (registry, node) = (self.registry.clone(), cluster.node().clone());
                let found = off_runtime(move || registry.report(&filter, Some(&node))).await;
                Some(Reply::Connections(found))
            }
            Call::CountConnections(user) => {
                Some(Reply::Count(self.registry.count_of(user.as_deref())))
            }
            Call::CloseConnections(ids, reason) => {
                Some(Reply::Count(self.registry.dismiss(&ids, &reason)))
            }
            Call::Bridges => Some(Reply::Bridges(self.bridge_reports())),
            Call::Outbox => Some(Reply::Outbox(self.outbox_report().clone().map(Box::new))),
            Call::Alerts(hosts) => {
                let write = cluster.alerts.get()?.clone();
                Some(Reply::Alerts(off_runtime(move || write(&hosts)).await))
            }
        }
    }
}
