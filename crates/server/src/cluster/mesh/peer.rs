//! The lines that this node keeps open to one other.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};
use waybill_model::cluster::Node;

use super::frames::{Beacon, Post, Purpose};
use super::pump::{LineError, pump};
use super::relay::Relay;
use super::{Dialler, POSTS_PATIENCE};
use crate::cluster::group::Groups;
use crate::cluster::lock;
use crate::virtual_host::post;

const REDIAL_AFTER: Duration = Duration::from_millis(100);

/// After it has been refused, as for a wrong secret, which the other side logs.
const REFUSED_PAUSE: Duration = Duration::from_secs(2);

/// Beyond this, posts are dropped. Raft sends them again.
const MAX_QUEUED_BYTES: usize = 64 << 20;

/// A new node needs every journal. Two, so that a large one does not hold up all the others.
const COPIES_AT_ONCE: usize = 2;

/// Dropping it closes the lines.
pub struct Peer {
    /// Appends have a line of their own, so that no heartbeat waits behind them.
    appends: Lane,
    /// It runs on the lookout's thread.
    excuses: Lane,
    others: Lane,
    pub contact: Arc<Mutex<Contact>>,
    pub copy_turns: Arc<Semaphore>,
    pub last_used: Instant,
    _lines: DropGuard,
}

#[derive(Default)]
pub struct Contact {
    pub relay: Option<Arc<Relay>>,
    /// Why there is no relay.
    pub problem: Option<String>,
    pub beacon: Option<(Instant, Arc<Beacon>)>,
}

struct Lane {
    posts: UnboundedSender<Post>,
    queued_bytes: Arc<AtomicUsize>,
}

fn size_bytes(post: &Post) -> usize {
    match post {
        Post::Replica(_, envelope) => envelope.size_bytes(),
        Post::Beacon(_) | Post::Busy(_) => size_of::<Beacon>(),
    }
}

impl Peer {
    pub fn start(node: &Node, dialler: &Dialler, groups: &Arc<Groups>, lookout: &Handle) -> Self {
        let (lines, contact) = (CancellationToken::new(), Arc::<Mutex<Contact>>::default());
        let lane = |runtime: &Handle| {
            let ((posts, queue), queued_bytes) = (mpsc::unbounded_channel(), Arc::default());
            let sending =
                send_posts(dialler.clone(), node.clone(), queue, Arc::clone(&queued_bytes));
            runtime.spawn(lines.clone().run_until_cancelled_owned(sending));
            Lane { posts, queued_bytes }
        };
        let [appends, excuses, others] =
            [&Handle::current(), lookout, &Handle::current()].map(lane);
        let relaying = keep_relay(dialler.clone(), node.clone(), groups.clone(), contact.clone());
        tokio::spawn(lines.clone().run_until_cancelled_owned(relaying));
        Self {
            appends,
            excuses,
            others,
            contact,
            copy_turns: Arc::new(Semaphore::new(COPIES_AT_ONCE)),
            last_used: Instant::now(),
            _lines: lines.drop_guard(),
        }
    }

    pub fn post(&self, item: Post) {
        let lane = match &item {
            Post::Replica(_, envelope) if envelope.is_append() => &self.appends,
            Post::Busy(_) => &self.excuses,
            Post::Replica(..) | Post::Beacon(_) => &self.others,
        };
        if lane.queued_bytes.load(Relaxed) < MAX_QUEUED_BYTES {
            lane.queued_bytes.fetch_add(size_bytes(&item), Relaxed);
            post(&lane.posts, item);
        }
    }
}

async fn send_posts(
    dialler: Dialler,
    node: Node,
    mut queue: UnboundedReceiver<Post>,
    queued_bytes: Arc<AtomicUsize>,
) {
    let left_queue = |post: &Post| _ = queued_bytes.fetch_sub(size_bytes(post), Relaxed);
    loop {
        let error = match dialler.dial(&node, Purpose::Posts).await {
            Ok(line) => pump(line, POSTS_PATIENCE, &mut queue, left_queue, |(): ()| ()).await,
            Err(error) => error,
        };
        pause_after(&error).await;
        while let Ok(stale) = queue.try_recv() {
            left_queue(&stale);
        }
    }
}

async fn keep_relay(
    dialler: Dialler,
    node: Node,
    groups: Arc<Groups>,
    contact: Arc<Mutex<Contact>>,
) {
    loop {
        let opened = |relay| {
            tracing::info!("in touch with node {node}");
            let mut contact = lock(&contact);
            (contact.relay, contact.problem) = (Some(relay), None);
        };
        let error = match dialler.dial(&node, Purpose::Relay).await {
            Ok(line) => Relay::run(line, &groups, opened).await,
            Err(error) => error,
        };
        let problem = error.to_string();
        let earlier = {
            let mut contact = lock(&contact);
            contact.relay = None;
            contact.problem.replace(problem.clone())
        };
        if earlier.is_none() || earlier != Some(problem) && error.is_refusal() {
            tracing::warn!("cannot reach node {node}: {error}");
        }
        pause_after(&error).await;
    }
}

async fn pause_after(error: &LineError) {
    sleep(if error.is_refusal() { REFUSED_PAUSE } else { REDIAL_AFTER }).await;
}
