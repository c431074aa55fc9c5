//! The owner of sockets, threads and clocks. Internal to Waybill: it changes without notice.
//!
//! Each connection is a task, and so is each virtual host. A host's journal has three threads of
//! its own, because they block on the disk.

mod budget;
mod clock;
mod data_dir;
mod driver;
mod error;
mod listener;
mod login;
mod mailbox;
mod protocols;
mod virtual_host;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use waybill_model::{ConnectionId, Limits, Role, Setup};

use self::budget::Budget;
pub use self::data_dir::DataDir;
pub use self::error::Error;
pub use self::listener::{Listener, Sockets};
use self::login::Logins;
pub use self::login::Users;
pub use self::protocols::Protocol;
use self::virtual_host::VirtualHost;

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

/// What the HTTP interface may know of the broker. It exists before the broker does.
#[derive(Clone, Default)]
pub struct Handle {
    ready: Arc<AtomicBool>,
}

impl Handle {
    /// Whether recovery has ended and clients are being accepted.
    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }
}

/// What a start found in the journal.
pub struct Recovered {
    pub queues: usize,
    pub messages: u64,
}

pub struct Broker {
    shared: Arc<Shared>,
    handle: Handle,
    connections: TaskTracker,
    failures: mpsc::UnboundedReceiver<Error>,
}

/// What all connections have in common.
struct Shared {
    host: VirtualHost,
    logins: Logins,
    limits: Arc<Limits>,
    budget: Arc<Budget>,
    login_timeout: Duration,
    heartbeat_seconds: u16,
    stopping: CancellationToken,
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
            host,
            logins: Logins::new(config.users, limits.max_connections_per_user),
            limits,
            budget,
            login_timeout: config.login_timeout,
            heartbeat_seconds: config.heartbeat_seconds,
            stopping: CancellationToken::new(),
            last_connection: AtomicU64::new(0),
        });
        Ok((Self { shared, handle, connections: TaskTracker::new(), failures }, recovered))
    }

    /// Call once the client listeners are open.
    pub fn report_ready(&self) {
        self.handle.ready.store(true, Ordering::Relaxed);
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
        self.handle.ready.store(false, Ordering::Relaxed);
        self.shared.host.begin_stop();
        self.shared.stopping.cancel();
        self.connections.close();
        // A client that takes longer is cut off, and loses nothing by it.
        let _ = tokio::time::timeout(STOP_TIMEOUT, self.connections.wait()).await;

        let stopped = tokio::time::timeout(STOP_TIMEOUT, self.shared.host.finish_stop()).await;
        match self.failures.try_recv() {
            Ok(failure) => Err(failure),
            Err(_) => stopped.map_err(|_| Error::StopTimedOut(STOP_TIMEOUT)),
        }
    }

    pub fn accept(&self, listener: Listener, protocol: Protocol) {
        let (shared, connections) = (self.shared.clone(), self.connections.clone());
        tokio::spawn(async move {
            while let Some((socket, peer, slot)) =
                shared.stopping.run_until_cancelled(listener.accept()).await
            {
                let id = ConnectionId(shared.last_connection.fetch_add(1, Ordering::Relaxed));
                let local = socket.local_addr().unwrap_or(listener.address());
                let (limits, formats) = (shared.limits.clone(), protocols::FORMATS);
                let setup = Setup { id, peer, local, nonce: clock::random(), limits, formats };
                let (reader, writer) = socket.into_split();
                let served = protocol.serve(reader, writer, setup, shared.clone());
                connections.spawn(slot.hold_during(served));
            }
        });
    }
}
