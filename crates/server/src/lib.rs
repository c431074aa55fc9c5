//! The owner of sockets, threads and clocks. Internal to Waybill: it changes without notice.
//!
//! Each connection is a task, and so is each virtual host. A host's journal has three threads of
//! its own, because they block on the disk.

mod budget;
mod clock;
mod data_dir;
mod driver;
mod error;
mod handle;
mod login;
mod mailbox;
mod operator;
mod outbound;
mod protocols;
mod running;
mod transport;
mod virtual_host;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use waybill_model::{Limits, Role, Time};

use self::budget::Budget;
pub use self::clock::now;
pub use self::data_dir::DataDir;
use self::driver::Client;
pub use self::error::Error;
pub use self::handle::Handle;
use self::login::Logins;
pub use self::login::Users;
pub use self::operator::{Operator, OperatorError};
pub use self::outbound::{Authorities, http_client};
pub use self::protocols::{PROTOCOLS, Port, Ports, Protocol, WebSocketRoute, formats};
pub use self::running::Running;
pub use self::transport::{
    Admission, Listener, Peer, Proxies, ProxyHeader, Socket, Sockets, Tls, TlsError, TlsFiles,
};
pub use self::virtual_host::{HostGone, VirtualHost};

/// How long clients get to finish their goodbyes, and then the journal its last write.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Config {
    pub users: Users,
    pub limits: Limits,
    pub login_timeout: Duration,
    pub heartbeat_seconds: u16,
    pub disk_reserve_bytes: u64,
    pub busy_poll: Duration,
}

/// What a start found in the journal.
pub struct Recovered {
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
    host: Arc<VirtualHost>,
    data_dir: &'static DataDir,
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

impl Broker {
    /// Recovers what is in the data directory. Nobody can connect yet.
    ///
    /// The directory has to stay locked until the process ends, as the journal's threads may run
    /// until then.
    pub async fn start(
        config: Config,
        data_dir: &'static DataDir,
        handle: Handle,
    ) -> Result<(Self, Recovered), Error> {
        let limits = Arc::new(config.limits);
        let budget = Arc::new(Budget::new(limits.memory_budget_bytes.value as usize));
        let (report_failure, mut failures) = mpsc::unbounded_channel();

        let journal = data_dir.open_journal(config.disk_reserve_bytes).await?;
        let queues = &journal.state.queues;
        let messages = queues.values().map(|queue| queue.messages.len()).sum();
        let recovered = Recovered {
            queues: queues.values().filter(|queue| queue.role == Role::Ordinary).count(),
            messages,
        };
        let host = VirtualHost::start(
            "/",
            journal,
            limits.clone(),
            budget.clone(),
            config.busy_poll,
            report_failure,
        )?;
        tokio::select! {
            () = host.started() => {}
            Some(failure) = failures.recv() => return Err(failure),
        }

        let shared = Arc::new(Shared {
            host: Arc::new(host),
            data_dir,
            started_at: clock::now(),
            logins: Logins::new(config.users, limits.max_connections_per_user),
            limits,
            budget,
            login_timeout: config.login_timeout,
            heartbeat_seconds: config.heartbeat_seconds,
            stopping: CancellationToken::new(),
            connections: TaskTracker::new(),
            last_connection: AtomicU64::new(0),
        });
        Ok((Self { shared, handle, failures }, recovered))
    }

    /// Call once the client listeners are open.
    pub fn report_ready(&self) {
        self.handle.attach(self.shared.clone());
    }

    /// Resolves if the journal fails. The process must then end: nothing more can be confirmed.
    pub async fn failed(&mut self) -> Error {
        match self.failures.recv().await {
            Some(failure) => failure,
            None => std::future::pending().await,
        }
    }

    /// Closes the connections and then the journal.
    pub async fn stop(mut self) -> Result<(), Error> {
        self.shared.host.begin_stop();
        self.shared.stopping.cancel();
        self.shared.connections.close();
        // A client that takes longer is cut off, and loses nothing by it.
        let _ = tokio::time::timeout(STOP_TIMEOUT, self.shared.connections.wait()).await;

        let stopped = tokio::time::timeout(STOP_TIMEOUT, self.shared.host.finish_stop()).await;
        match self.failures.try_recv() {
            Ok(failure) => Err(failure),
            Err(_) => stopped.map_err(|_| Error::StopTimedOut(STOP_TIMEOUT)),
        }
    }

    /// Serves the listener's clients until the broker stops.
    pub fn accept(&self, listener: Listener, protocol: &'static Protocol) {
        let shared = self.shared.clone();
        let serving = listener.serve(ProxyHeader::Required, move |socket, peer| {
            (protocol.serve)(Client { stream: socket.into(), peer, shared });
        });
        tokio::spawn(self.shared.stopping.clone().run_until_cancelled_owned(serving));
    }
}
