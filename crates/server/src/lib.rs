//! The owner of sockets, threads and clocks. Internal to Waybill: it changes without notice.
//!
//! Each connection is a task, and so is each virtual host. A host's journal has three threads of
//! its own, because they block on the disk.

mod audit;
mod backup;
mod bridge;
mod budget;
mod clock;
mod cluster;
mod connections;
mod data_dir;
mod directory;
mod driver;
mod error;
#[cfg(test)]
mod failover_tests;
mod federation;
mod handle;
mod hosts;
pub mod json;
mod login;
mod mailbox;
mod operator;
mod outbound;
mod outbox;
mod protocols;
mod recent;
mod revocation;
mod running;
mod sites;
mod trace;
mod transport;
mod virtual_host;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use waybill_journal::History;
use waybill_model::{Limit, Limits, Time};

pub use waybill_cluster::{MemberStatus, Standing, Status as ReplicaStatus};
pub use waybill_peer::Credentials as PeerCredentials;
pub use waybill_xmpp::DialbackFrom;

pub use self::audit::{Audit, AuditOutcome, AuditRecord};
pub use self::backup::{
    BackupContents, BackupError, BackupManifest, RestoreStage, Restored, restore, verify_backup,
};
use self::bridge::Bridge;
pub use self::bridge::{BridgeReport, BridgeSpec};
use self::budget::Budget;
pub use self::clock::now;
use self::cluster::Cluster;
pub use self::cluster::{
    ClusterConfig, ClusterHandle, Detached, JournalReport, NodeReport, Reseat, ReseatError,
    stand_alone,
};
use self::connections::Registry;
pub use self::connections::{Connected, ConnectionFilter, ConnectionReport};
pub use self::data_dir::DataDir;
pub use self::directory::{
    ADMINISTRATOR, DEFAULT_HOST, Directory, Edit, EditError, Edited, Frozen, GUEST, Grant,
    HostRecord, NewPassword, Permission, ROLES, TopicPermission, User,
};
use self::directory::{Editor, Store};
use self::driver::Client;
pub use self::error::Error;
use self::federation::Federation;
pub use self::federation::{XMPP_SERVER_PORT, XmppConfig, XmppDomain, XmppPeer};
pub use self::handle::Handle;
use self::hosts::Grounds;
use self::login::Logins;
pub use self::login::{
    HashError, IMPERSONATOR, Identity, KeyError, Password, Session, Sessions, TokenSettings,
    Tokens, Users,
};
pub use self::operator::{Operator, OperatorError};
pub use self::outbound::{Authorities, http_client};
pub use self::outbox::{OutboxBacklog, OutboxReport, ParkedRow};
pub use self::protocols::{PROTOCOLS, Port, Ports, Protocol, WebSocketRoute, formats};
pub use self::running::Running;
pub use self::sites::Advertised;
pub use self::trace::{Journey, Label, State, Trace, TraceEvent, Viewer};
pub use self::transport::{
    Admission, Listener, Peer, Proxies, ProxyHeader, Redial, Socket, Sockets, Tls, TlsError,
    TlsFiles, bind_socket, roots,
};
pub use self::virtual_host::{Answer, HostGone, Question, VirtualHost};

/// How long clients get to finish their goodbyes, and then the journal its last write.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Config {
    pub users: Users,
    pub limits: Limits,
    pub login_timeout: Duration,
    pub heartbeat_seconds: u16,
    pub disk_reserve_bytes: u64,
    pub busy_poll: Duration,
    pub max_virtual_hosts: Limit,
    pub audit_log_bytes: u64,
    pub cluster: Option<ClusterConfig>,
    pub bridges: Vec<BridgeSpec>,
    pub advertised: Advertised,
    pub tls: Option<Arc<Tls>>,
    pub xmpp: XmppConfig,
}

/// What a start found in the journals.
#[derive(Default)]
pub struct Recovered {
    pub stored_users: usize,
    pub queues: usize,
    pub messages: u64,
}

pub struct Broker {
    shared: Arc<Shared>,
    handle: Handle,
    failures: mpsc::UnboundedReceiver<Error>,
}

/// What all connections have in common.
struct Shared {
    current: RwLock<Current>,
    editor: Editor,
    grounds: Arc<Grounds>,
    cluster: Option<Arc<Cluster>>,
    registry: Arc<Registry>,
    bridges: Vec<Arc<Bridge>>,
    outbox: Mutex<Option<OutboxReport>>,
    federation: Federation,
    tls: Option<Arc<Tls>>,
    advertised: Advertised,
    audit: Audit,
    started_at: Time,
    logins: Logins,
    limits: Arc<Limits>,
    budget: Arc<Budget>,
    login_timeout: Duration,
    heartbeat_seconds: u16,
    stopping: CancellationToken,
    connections: TaskTracker,
    last_connection: AtomicU64,
}

/// These two change together.
struct Current {
    directory: Arc<Directory>,
    hosts: BTreeMap<String, Arc<VirtualHost>>,
}

impl Shared {
    fn directory(&self) -> Arc<Directory> {
        self.current().directory.clone()
    }

    fn bridge_reports(&self) -> Vec<BridgeReport> {
        let node = self.cluster.as_ref().map(|cluster| cluster.node());
        self.bridges.iter().map(|bridge| bridge.report(node)).collect()
    }

    fn hosts(&self) -> Vec<Arc<VirtualHost>> {
        self.current().hosts.values().cloned().collect()
    }

    fn current(&self) -> RwLockReadGuard<'_, Current> {
        self.current.read().expect("a panic ends the process")
    }

    fn current_mut(&self) -> RwLockWriteGuard<'_, Current> {
        self.current.write().expect("a panic ends the process")
    }
}

impl Broker {
    /// Recovers what is in the data directory. Nobody can connect yet.
    ///
    /// The directory has to stay locked until the process ends, as the journal's threads may run
    /// until then.
    pub async fn start(
        config: Config,
        data_dir: &'static DataDir,
        sockets: Sockets,
        handle: Handle,
    ) -> Result<(Self, Recovered), Error> {
        let bridges = config.bridges.into_iter().map(Bridge::new).collect::<Result<_, _>>()?;
        let federation = Federation::new(config.xmpp, config.tls.as_ref())?;
        let limits = Arc::new(config.limits);
        let budget = Arc::new(Budget::new(limits.memory_budget_bytes.value as usize));
        let (report_failure, mut failures) = mpsc::unbounded_channel();

        let grounds = Arc::new(Grounds {
            data_dir,
            limits: limits.clone(),
            budget: budget.clone(),
            memory: virtual_host::Pool::new(limits.memory_budget_bytes.value as usize),
            sockets,
            history: History::within(limits.history_bytes.value),
            disk_reserve_bytes: config.disk_reserve_bytes,
            busy_poll: config.busy_poll,
            failures: report_failure,
        });
        let max_users = config.users.max_users;
        let logins = Logins::new(config.users);
        let from_settings = logins.names_from_settings();
        let (store, directory) = match config.cluster {
            Some(_) => Store::unused(data_dir, from_settings),
            None => off_runtime(move || Store::open(data_dir, from_settings)).await?,
        };
        let stored_users = directory.stored_users().count();
        let mut recovered = Recovered { stored_users, ..Recovered::default() };
        let (hosts, (cluster, peer_listener)) = match config.cluster {
            Some(config) => {
                (Vec::new(), Some(Cluster::new(config, grounds.clone()).await?).unzip())
            }
            None => {
                let recovering = grounds.recover_hosts(&directory, &mut recovered);
                (unless_failed(recovering, &mut failures).await?, (None, None))
            }
        };
        let hosts = hosts.into_iter().map(|host| (host.name().to_owned(), host)).collect();
        let path = data_dir.audit_path();
        let audit = Audit::open(&path, config.audit_log_bytes);

        let shared = Arc::new(Shared {
            current: RwLock::new(Current { directory: Arc::new(directory), hosts }),
            editor: Editor::new(store, max_users, config.max_virtual_hosts),
            grounds,
            registry: Arc::new(Registry::new(limits.max_connections_per_user)),
            audit: audit.map_err(|cause| Error::DataDir { path, cause })?,
            bridges,
            outbox: Mutex::default(),
            federation,
            tls: config.tls,
            advertised: config.advertised,
            started_at: clock::now(),
            logins,
            limits,
            budget,
            login_timeout: config.login_timeout,
            heartbeat_seconds: config.heartbeat_seconds,
            stopping: CancellationToken::new(),
            connections: TaskTracker::new(),
            // A leader has the connections of all nodes. JavaScript can still count this far.
            last_connection: AtomicU64::new(cluster.as_ref().map_or(0, |_| clock::random() >> 12)),
            cluster,
        });
        match shared.cluster.as_ref().zip(peer_listener) {
            Some((cluster, listener)) => {
                unless_failed(cluster.start(&shared, listener), &mut failures).await?;
                recovered.stored_users = shared.directory().stored_users().count();
            }
            None => shared.remove_unfinished(&mut shared.editor.freeze().await).await,
        }
        Ok((Self { shared, handle, failures }, recovered))
    }

    /// Call once the client listeners are open.
    pub fn report_ready(&self, listeners: impl Iterator<Item = (&'static Port, SocketAddr)>) {
        if let Some(cluster) = &self.shared.cluster {
            let ports = listeners.map(|(port, address)| (port.setting.to_owned(), address.port()));
            cluster.note_ports(ports.chain(self.shared.advertised.ports()).collect());
        }
        self.handle.attach(self.shared.clone());
        for bridge in &self.shared.bridges {
            self.shared.connections.spawn(bridge.clone().run(self.shared.clone()));
        }
        self.shared.start_federating();
    }

    /// Resolves if the journal fails. The process must then end: nothing more can be confirmed.
    pub async fn failed(&mut self) -> Error {
        match self.failures.recv().await {
            Some(failure) => failure,
            None => std::future::pending().await,
        }
    }

    /// Closes the connections and then the journals.
    pub async fn stop(mut self) -> Result<(), Error> {
        // An edit that is under way ends first, so that no host is made behind this.
        let _frozen = tokio::time::timeout(STOP_TIMEOUT, self.shared.editor.freeze()).await;
        let hosts = self.shared.hosts();
        match &self.shared.cluster {
            Some(cluster) => cluster.withdraw(&self.shared).await,
            None => hosts.iter().for_each(|host| host.begin_stop()),
        }
        self.shared.stopping.cancel();
        self.shared.connections.close();
        // A client that takes longer is cut off, and loses nothing by it.
        let _ = tokio::time::timeout(STOP_TIMEOUT, self.shared.connections.wait()).await;

        let stops: Vec<_> = hosts.iter().map(|host| host.finish_stop()).collect();
        let all_stopped = async {
            for stop in stops {
                stop.await;
            }
            if let Some(cluster) = &self.shared.cluster {
                cluster.finish_stop().await;
            }
        };
        let stopped = tokio::time::timeout(STOP_TIMEOUT, all_stopped).await;
        match self.failures.try_recv() {
            Ok(failure) => Err(failure),
            Err(_) => stopped.map_err(|_| Error::StopTimedOut(STOP_TIMEOUT)),
        }
    }

    /// Serves the listener's clients until the broker stops.
    pub fn accept(&self, listener: Listener, protocol: &'static Protocol) {
        self.accept_with(listener, protocol.serve);
    }

    /// The same for XMPP's peers.
    pub fn accept_servers(&self, listener: Listener) {
        self.accept_with(listener, protocols::xmpp::serve_server);
    }

    fn accept_with(&self, listener: Listener, serve: fn(Client)) {
        let shared = self.shared.clone();
        let serving = listener.serve(ProxyHeader::Required, move |socket, peer| {
            serve(Client { stream: socket.into(), peer, shared });
        });
        tokio::spawn(self.shared.stopping.clone().run_until_cancelled_owned(serving));
    }
}

async fn unless_failed<T>(
    work: impl Future<Output = Result<T, Error>>,
    failures: &mut mpsc::UnboundedReceiver<Error>,
) -> Result<T, Error> {
    tokio::select! {
        outcome = work => outcome,
        Some(failure) = failures.recv() => Err(failure),
    }
}

/// For what blocks or takes long. Callers bound how many of these they run at once.
async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        // The runtime is shutting down, and drops this task next.
        Err(error) if error.is_cancelled() => std::future::pending().await,
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}
