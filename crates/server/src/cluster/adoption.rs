//! Putting each edition of the directory into force on this node: its users, and its hosts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use waybill_model::LogIndex;

use super::group::{Edition, HostGroup};
use super::{Call, Cluster, LEADER_PATIENCE, Reply, lock};
use crate::data_dir::is_folder_name;
use crate::virtual_host::post;
use crate::{DataDir, Directory, Error, Shared, VirtualHost, off_runtime};

/// What could not be done, for lack of file handles or space, is tried again this often.
const RETRY_EVERY: Duration = Duration::from_secs(1);

const RENEW_EVERY: Duration = Duration::from_millis(500);

/// Several elections fit into it.
const CURRENT_FOR: Duration = Duration::from_secs(5);

impl Cluster {
    /// Waits until all that has been committed so far is in force here. Returns whether it is.
    pub async fn catch_up(&self, shared: &Arc<Shared>) -> bool {
        match self.call_directory_leader(shared, Call::LatestEdition).await {
            Some(Reply::Index(index)) => self.await_edition(index).await,
            _ => false,
        }
    }

    pub async fn await_edition(&self, index: LogIndex) -> bool {
        let mut adopted = self.adopted.subscribe();
        timeout(LEADER_PATIENCE, adopted.wait_for(|adopted| *adopted >= index)).await.is_ok()
    }

    pub(super) async fn follow_directory(
        self: Arc<Self>,
        shared: Arc<Shared>,
        mut editions: watch::Receiver<Option<Edition>>,
    ) {
        let mut is_swept = false;
        loop {
            let edition = match timeout(RETRY_EVERY, editions.changed()).await {
                Ok(Ok(())) => editions.borrow_and_update().clone(),
                Ok(Err(_)) => return,
                Err(_) => None,
            };
            if let Err(error) = self.adopt(&shared, edition).await {
                return post(&shared.grounds.failures, error);
            }
            if !is_swept && *self.is_current.borrow() {
                is_swept = true;
                self.remove_forgotten_folders(&shared).await;
            }
        }
    }

    /// A node that has been away, or whose disk is stuck, must not serve a user who has been deleted
    /// meanwhile. So it serves only for a while after it has last been seen to be up to date.
    pub(super) async fn stay_current(self: Arc<Self>, shared: Arc<Shared>) {
        let mut current_until = Instant::now();
        loop {
            let began = Instant::now();
            let has_caught_up = timeout(RENEW_EVERY, self.catch_up(&shared)).await == Ok(true);
            if has_caught_up {
                current_until = began + CURRENT_FOR;
            }
            let is_current = Instant::now() < current_until;
            self.is_current
                .send_if_modified(|was| std::mem::replace(was, is_current) != is_current);
            sleep(if has_caught_up { RENEW_EVERY } else { waybill_cluster::TICK }).await;
        }
    }

    /// Without a new edition, it only starts the hosts that are missing.
    pub(super) async fn adopt(
        &self,
        shared: &Arc<Shared>,
        edition: Option<Edition>,
    ) -> Result<(), Error> {
        let (earlier, is_new) = (shared.directory(), edition.is_some());
        let directory = match edition {
            Some(Edition { index, entries }) => {
                let next = off_runtime(move || earlier.succeeded_by(index, &entries)).await;
                Arc::new(next.ok_or_else(|| {
                    Error::NewerDirectory(shared.grounds.data_dir.path().to_owned())
                })?)
            }
            None => earlier,
        };
        // Hosts are founded with the directory's roster, and none is before that is certain.
        if directory.edition == LogIndex(0) {
            return Ok(());
        }
        let (mut old, mut hosts) = (shared.current().hosts.clone(), BTreeMap::new());
        let mut has_changed = is_new;
        for (name, record) in directory.hosts() {
            if old.get(name).is_some_and(|host| host.folder() == record.folder) {
                hosts.extend(old.remove_entry(name));
            } else if let Some(group) = self.host_group(&record.folder, Some(name), is_new).await {
                hosts.insert(name.to_owned(), Arc::new(VirtualHost::replicated(name, group)));
                has_changed = true;
            }
        }
        for folder in directory.unfinished_folders() {
            self.host_group(folder, None, is_new).await;
        }
        if has_changed {
            shared.publish(directory.clone(), hosts).await;
            self.adopted.send_replace(directory.edition);
            self.end_unlisted(shared, &directory, old);
        }
        Ok(())
    }

    async fn host_group(
        &self,
        folder: &str,
        name: Option<&str>,
        may_warn: bool,
    ) -> Option<Arc<HostGroup>> {
        if let Some(group) = lock(&self.hosts).get(folder) {
            return Some(group.clone());
        }
        let started = HostGroup::start(&self.site, folder, name).await;
        let group =
            started.inspect_err(|error| _ = may_warn.then(|| tracing::error!("{error}"))).ok()?;
        lock(&self.hosts).insert(folder.to_owned(), group.clone());
        Some(group)
    }

    fn end_unlisted(
        &self,
        shared: &Arc<Shared>,
        directory: &Directory,
        old: BTreeMap<String, Arc<VirtualHost>>,
    ) {
        let mut groups = lock(&self.hosts);
        for (folder, group) in groups.extract_if(.., |folder, _| !directory.has_folder(folder)) {
            let (shared, host) =
                (shared.clone(), old.values().find(|host| host.folder() == folder).cloned());
            tokio::spawn(async move {
                match host {
                    Some(host) => shared.end_host(&host).await,
                    None => group.abandon().await,
                }
                remove(&shared, folder).await;
            });
        }
    }

    /// Those of the hosts that were deleted while this node was away.
    async fn remove_forgotten_folders(&self, shared: &Shared) {
        let (data_dir, directory) = (shared.grounds.data_dir, shared.directory());
        let folders = off_runtime(move || data_dir.host_folders()).await.unwrap_or_default();
        for folder in folders.into_iter().filter(|folder| !directory.has_folder(folder)) {
            if !is_folder_name(&folder) || !data_dir.has_replica(&folder) {
                tracing::warn!("hosts/{folder} belongs to no virtual host, and is left as it is");
            } else if self.site.groups.get(&DataDir::host_path(&folder)).is_none() {
                remove(shared, folder).await;
            }
        }
    }
}

async fn remove(shared: &Shared, folder: String) {
    let data_dir = shared.grounds.data_dir;
    if let Err(error) = off_runtime(move || data_dir.remove_host(&folder)).await {
        tracing::warn!("{error}");
    }
}
