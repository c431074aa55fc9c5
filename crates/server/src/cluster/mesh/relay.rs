//! The line over which a node reaches the engines that run on another, and asks it things.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::sync::oneshot;
use waybill_peer::Line;

use super::frames::{Down, Up};
use super::pump::{LineError, pump};
use crate::Shared;
use crate::cluster::calls::{Call, Reply};
use crate::cluster::group::{Groups, HostEvent, Outlet};
use crate::cluster::lock;
use crate::virtual_host::post;

/// Longer than an election takes, as giving up on this line ends connections.
const PATIENCE: Duration = Duration::from_secs(4);

/// The dialling end of one line. The next line to that node is another `Relay`.
pub struct Relay {
    up: UnboundedSender<Up>,
    calls: Mutex<Calls>,
}

/// The other end.
pub type Downlink = UnboundedSender<Down>;

#[derive(Default)]
struct Calls {
    last: u64,
    waiting: HashMap<u64, oneshot::Sender<Reply>>,
}

impl Relay {
    /// Shows `opened` the relay, and returns when the line has ended.
    pub async fn run(line: Line, groups: &Groups, opened: impl FnOnce(Arc<Self>)) -> LineError {
        let (up, mut outgoing) = mpsc::unbounded_channel();
        let relay = Arc::new(Self { up, calls: Mutex::default() });
        opened(relay.clone());
        let received = |down| match down {
            Down::Mail(group, id, mail) => _ = groups.tell_host(&group, HostEvent::Mail(id, mail)),
            Down::Cut(group, id, why) => _ = groups.tell_host(&group, HostEvent::Cut(id, why)),
            Down::Reply(number, reply) => {
                let caller = lock(&relay.calls).waiting.remove(&number);
                if let Some((caller, reply)) = caller.zip(reply) {
                    let _ = caller.send(reply);
                }
            }
        };
        let error = pump(line, PATIENCE, &mut outgoing, |_| (), received).await;
        drop(outgoing);
        lock(&relay.calls).waiting.clear();
        groups.tell_hosts(|| HostEvent::LineClosed);
        error
    }

    pub fn send(&self, frame: Up) {
        post(&self.up, frame);
    }

    pub fn is_closed(&self) -> bool {
        self.up.is_closed()
    }

    /// It is sent at once, behind what this node's clients have sent. `None` if there is no answer,
    /// which does not mean that it had no effect.
    pub fn call(&self, call: Call) -> impl Future<Output = Option<Reply>> + use<> {
        let (caller, reply) = oneshot::channel();
        let mut calls = lock(&self.calls);
        calls.last += 1;
        let number = calls.last;
        if self.up.send(Up::Call(number, call)).is_ok() {
            calls.waiting.insert(number, caller);
        }
        async { reply.await.ok() }
    }
}

pub async fn serve(line: Line, shared: &Arc<Shared>, groups: &Groups) -> LineError {
    let (down, mut outgoing): (Downlink, _) = mpsc::unbounded_channel();
    let received = |up| match up {
        Up::Client(group, id, deed) => {
            let outlet = Outlet::Relay(down.clone());
            if !groups.tell_host(&group, HostEvent::Relayed(id, deed, outlet)) {
                post(&down, Down::Cut(group, id, "the leader does not have that vhost".into()));
            }
        }
        Up::Call(number, call) => {
            let (answering, down) = (shared.clone().answer(call), down.clone());
            tokio::spawn(async move { post(&down, Down::Reply(number, answering.await)) });
        }
    };
    let error = pump(line, PATIENCE, &mut outgoing, |_| (), received).await;
    drop(outgoing);
    groups.tell_hosts(|| HostEvent::LineClosed);
    error
}
