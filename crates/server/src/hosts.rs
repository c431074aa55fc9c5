//! Bringing virtual hosts into being, and ending them.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use waybill_journal::{History, Journal, Options};
use waybill_model::{Limits, Role};

use crate::budget::Budget;
use crate::data_dir::DEFAULT_FOLDER;
use crate::virtual_host::{Failures, Pool};
use crate::{
    DataDir, Directory, Error, Recovered, Shared, Sockets, VirtualHost, clock, off_runtime,
    protocols,
};

/// What a journal's three threads may have open at once. Those of the default host are kept back
/// from the start.
const HANDLES_PER_HOST: u32 = 8;

/// How long the clients of a deleted host have to be told why.
const GOODBYE_TIMEOUT: Duration = Duration::from_secs(2);

/// What all hosts stand on.
pub struct Grounds {
    pub data_dir: &'static DataDir,
    pub limits: Arc<Limits>,
    pub budget: Arc<Budget>,
    pub memory: Arc<Pool>,
    pub sockets: Sockets,
    pub history: History,
    pub disk_reserve_bytes: u64,
    pub busy_poll: Duration,
    pub failures: Failures,
}

impl Grounds {
    pub async fn recover_hosts(
        &self,
        directory: &Directory,
        recovered: &mut Recovered,
    ) -> Result<Vec<Arc<VirtualHost>>, Error> {
        let is_marked = self.data_dir.check_format()?.is_some();
        let mut hosts = Vec::new();
        for (name, host) in directory.hosts() {
            let must_exist = is_marked || host.folder != DEFAULT_FOLDER;
            hosts.push(self.start_host(name, &host.folder, must_exist, recovered).await?);
        }
        if !is_marked {
            self.data_dir.write_format()?;
        }
        let is_known = |folder: &String| {
            hosts.iter().any(|host| host.folder() == folder)
                || directory.unfinished_folders().any(|unfinished| unfinished == folder)
        };
        for folder in self.data_dir.host_folders()?.iter().filter(|folder| !is_known(folder)) {
            tracing::warn!("hosts/{folder} belongs to no virtual host, and is left as it is");
        }
        Ok(hosts)
    }

    pub async fn create_host(&self, name: &str, folder: &str) -> Result<Arc<VirtualHost>, Error> {
        self.check_room_for_host().await?;
        self.start_host(name, folder, false, &mut Recovered::default()).await
    }

    pub async fn check_room_for_host(&self) -> Result<(), Error> {
        let (data_dir, reserve_bytes) = (self.data_dir, self.disk_reserve_bytes);
        off_runtime(move || data_dir.check_room_for_host(reserve_bytes)).await
    }

    async fn start_host(
        &self,
        name: &str,
        folder: &str,
        must_exist: bool,
        recovered: &mut Recovered,
    ) -> Result<Arc<VirtualHost>, Error> {
        let handles = self.take_handles(name, folder)?;
        let (data_dir, path) = (self.data_dir, folder.to_owned());
        let options = self.journal_options(folder, must_exist);
        let open = move || {
            let [disk, spill] = data_dir.host_disks(&path)?;
            Ok::<_, Error>(Journal::open(disk, spill, &options)?)
        };
        let journal = off_runtime(open).await?;
        for queue in journal.state.queues.values() {
            recovered.queues += usize::from(queue.role == Role::Ordinary);
            recovered.messages += queue.messages.len();
        }
        VirtualHost::start(name, folder, journal, handles, self).await.map(Arc::new)
    }

    pub fn take_handles(&self, name: &str, folder: &str) -> Result<OwnedSemaphorePermit, Error> {
        let count = if folder == DEFAULT_FOLDER { 0 } else { HANDLES_PER_HOST };
        self.sockets.set_aside(count).ok_or(Error::NoHandles(name.to_owned()))
    }

    pub fn host_config(&self, name: &str) -> waybill_host::Config {
        waybill_host::Config {
            virtual_host: name.to_owned(),
            limits: self.limits.clone(),
            formats: protocols::formats(),
            services: protocols::services(),
            seed: clock::random(),
        }
    }

    /// A member may have been away when a host other than the default was made.
    pub fn replica_options(&self, folder: &str) -> Result<Options, Error> {
        let must_exist = folder == DEFAULT_FOLDER && self.data_dir.check_format()?.is_some();
        Ok(self.journal_options(folder, must_exist))
    }

    fn journal_options(&self, folder: &str, must_exist: bool) -> Options {
        let (reserve_bytes, history) = (self.disk_reserve_bytes, self.history.clone());
        Options { must_exist, reserve_bytes, history, ..DataDir::host_options(folder) }
    }
}

impl Shared {
    /// Its connections have been told to go. Returns when none of its threads touches a file.
    pub(crate) async fn end_host(&self, host: &VirtualHost) {
        if self.cluster.is_none() {
            host.begin_stop();
        }
        let _ = tokio::time::timeout(GOODBYE_TIMEOUT, self.registry.none_left_in(host)).await;
        host.abandon().await;
    }
}
