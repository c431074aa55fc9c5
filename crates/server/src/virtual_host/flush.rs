//! Bringing the journal up to date for those who read it.

use std::time::Duration;

use tokio::sync::oneshot;
use waybill_host::Host;
use waybill_model::LogIndex;

use super::{HostGone, ToHost, VirtualHost, post};

/// On a disk that is full or stuck, what is there already has to do.
const PATIENCE: Duration = Duration::from_secs(2);

/// Those who wait, each for an index.
#[derive(Default)]
pub struct Flushes(Vec<(LogIndex, oneshot::Sender<LogIndex>)>);

impl Flushes {
    pub fn begin(&mut self, host: &mut Host, done: oneshot::Sender<LogIndex>) {
        self.wait_for(host.flush_trail(), done);
        self.finish(host.durable_index());
    }

    pub fn wait_for(&mut self, index: LogIndex, done: oneshot::Sender<LogIndex>) {
        self.0.push((index, done));
    }

    pub fn finish(&mut self, durable: LogIndex) {
        for (index, done) in
            self.0.extract_if(.., |(index, done)| *index <= durable || done.is_closed())
        {
            let _ = done.send(index);
        }
    }
}

impl VirtualHost {
    /// Writes the acknowledgements and the trail so far, to this node's disk too. It begins at once,
    /// and returns whether it ended in time.
    pub(crate) fn flush(&self) -> impl Future<Output = Result<bool, HostGone>> + use<> {
        let (done, is_done) = oneshot::channel();
        post(&self.inbox, ToHost::Flush(done));
        let waiting = tokio::time::timeout(PATIENCE, is_done);
        async { waiting.await.map_or(Ok(false), |done| done.map(|_| true).map_err(|_| HostGone)) }
    }
}
