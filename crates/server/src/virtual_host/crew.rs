//! The threads that work for one virtual host, and what they need to know of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use tokio_util::task::TaskTracker;

use crate::Error;

pub struct Crew {
    on_failure: Box<dyn Fn(Error) + Send + Sync>,
    threads: TaskTracker,
    has_clients: AtomicBool,
    is_abandoned: AtomicBool,
}

impl Crew {
    pub fn new(on_failure: impl Fn(Error) + Send + Sync + 'static) -> Arc<Self> {
        let (threads, has_clients, is_abandoned) = Default::default();
        Arc::new(Self { on_failure: Box::new(on_failure), threads, has_clients, is_abandoned })
    }

    /// `work` keeps its channels until a failure is reported, so none passes for a clean end.
    pub fn spawn(
        self: &Arc<Self>,
        name: &str,
        mut work: impl FnMut(&Self) -> Result<(), waybill_journal::Error> + Send + 'static,
    ) -> Result<(), Error> {
        let (crew, token) = (self.clone(), self.threads.token());
        let run = move || {
            work(&crew).unwrap_or_else(|error| crew.report(error.into()));
            drop((work, token));
        };
        thread::Builder::new().name(name.to_owned()).spawn(run).map(drop).map_err(Error::Thread)
    }

    /// It does not matter once the files are being given up anyway.
    pub fn report(&self, failure: Error) {
        if !self.is_abandoned() {
            (self.on_failure)(failure);
        }
    }

    pub async fn ended(&self) {
        self.threads.close();
        self.threads.wait().await;
    }

    pub fn note_clients(&self, has_clients: bool) {
        self.has_clients.store(has_clients, Relaxed);
    }

    pub fn has_clients(&self) -> bool {
        self.has_clients.load(Relaxed)
    }

    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }
}
