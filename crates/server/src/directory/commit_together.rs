//! An edit in a cluster. Any node drafts it on the latest edition, and the directory's leader writes
//! it unless another has come between. Then it is drafted again.
//!
//! A new host's folder is first marked unfinished, which gives it an empty replica on every node.
//! One of those founds its journal, and only then is it listed. A host is deleted by unlisting it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};
use waybill_cluster::TICK;

use super::commit::failed;
use super::edit::Outcome;
use super::{Directory, Edit, EditError};
use crate::cluster::{Amended, Call, Cluster, Reply};
use crate::{Shared, off_runtime};

/// For an election, and for the edits of other nodes.
const PATIENCE: Duration = Duration::from_secs(5);

const UNCHANGED: &str =
    "this node cannot reach a majority of the cluster, so nothing has been changed";
const UNKNOWN: &str =
    "the cluster's leader was lost meanwhile, so the change may or may not be made";
const UNFOUNDED: &str =
    "too few nodes could take the new vhost, so nothing has been changed; see their logs";

impl Shared {
    pub(super) async fn edit_together(
        self: &Arc<Self>,
        cluster: &Cluster,
        edits: Vec<Edit>,
    ) -> Result<Vec<Outcome>, EditError> {
        // The folder of each new host whose journal has been founded.
        let mut founded = BTreeMap::<String, String>::new();
        let mut deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline && !cluster.is_directory_hopeless() {
            if !cluster.catch_up(self).await {
                sleep(TICK).await;
                continue;
            }
            let earlier = self.directory();
            let (mut next, outcomes) = self.draft(earlier.clone(), edits.clone()).await?;
            let mut wanted = BTreeMap::new();
            for (name, host) in
                next.hosts.iter_mut().filter(|(_, host)| !earlier.has_folder(&host.folder))
            {
                match founded.get(name).filter(|folder| next.unfinished.remove(*folder)) {
                    Some(folder) => Arc::make_mut(host).folder = folder.clone(),
                    None => _ = wanted.insert(name.clone(), host.folder.clone()),
                }
            }
            if wanted.is_empty() {
                if self.amend(cluster, earlier, next).await? {
                    return Ok(outcomes);
                }
                continue;
            }
            self.grounds.check_room_for_host().await.map_err(failed)?;
            let mut marked = Directory::clone(&earlier);
            marked.unfinished.extend(wanted.values().cloned());
            if self
                .amend(cluster, earlier, marked)
                .await
                .map_err(|_| EditError::Unavailable(UNCHANGED))?
            {
                self.found(cluster, wanted.values()).await?;
                founded.append(&mut wanted);
                deadline = Instant::now() + PATIENCE;
            }
        }
        Err(EditError::Unavailable(UNCHANGED))
    }

    /// Makes the nodes remove these folders. If that fails, it is tried again in time.
    pub(crate) async fn unmark(self: Arc<Self>, folders: Vec<String>) {
        let (Some(cluster), earlier) = (&self.cluster, self.directory()) else { return };
        let mut next = Directory::clone(&earlier);
        next.unfinished.retain(|folder| !folders.contains(folder));
        let _ = self.amend(cluster, earlier, next).await;
    }

    /// Each on the node that then leads the fewest.
    async fn found(
        self: &Arc<Self>,
        cluster: &Cluster,
        folders: impl Iterator<Item = &String>,
    ) -> Result<(), EditError> {
        let mut loads = cluster.loads();
        let founding = folders.map(|folder| {
            let idlest = loads.iter_mut().min_by_key(|(_, load)| **load).map(|(node, load)| {
                *load += 1;
                node.clone()
            });
            let node = idlest.unwrap_or_else(|| cluster.node().clone());
            async move { cluster.call(self, &node, Call::Found(folder.clone())).await.is_ok() }
        });
        let founding: Vec<_> = founding.collect();
        let is_done = join_all(founding).await.into_iter().all(|is_founded| is_founded);
        is_done.then_some(()).ok_or(EditError::Unavailable(UNFOUNDED))
    }

    /// Returns false if `earlier` is no longer the latest.
    async fn amend(
        self: &Arc<Self>,
        cluster: &Cluster,
        earlier: Arc<Directory>,
        next: Directory,
    ) -> Result<bool, EditError> {
        let drafted_on = earlier.edition;
        let entries = off_runtime(move || next.entries_since(&earlier)).await;
        if entries.is_empty() {
            return Ok(true);
        }
        match cluster.call_directory_leader(self, Call::Amend { drafted_on, entries }).await {
            Some(Reply::Amended(Amended::At(edition))) => {
                cluster.await_everywhere(self, edition).await;
                Ok(true)
            }
            Some(Reply::Amended(Amended::Behind(edition))) => {
                cluster.await_edition(edition).await;
                Ok(false)
            }
            _ => Err(EditError::Unavailable(UNKNOWN)),
        }
    }
}
