//! Telling followers that their leader is busy, and not dead.
//!
//! One very large message, or a machine short of CPU, can keep a leader's task from its heartbeats
//! for longer than an election timeout. An election would not help, and the message would never get
//! through. So a thread of its own, which stops when the process does, vouches for it for a while.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::time::sleep;

use super::Site;
use crate::Error;

const LOOK_EVERY: Duration = Duration::from_millis(150);

/// How late a task is when it is vouched for. Beyond that it is taken to hang.
const LATE: Range<Duration> = Duration::from_millis(200)..Duration::from_secs(10);

/// The thread, as a runtime for [`keep_lookout`] and its lines.
pub fn start_thread() -> Result<Handle, Error> {
    let runtime = Builder::new_current_thread().enable_all().build().map_err(Error::Thread)?;
    let (handle, thread) =
        (runtime.handle().clone(), std::thread::Builder::new().name("lookout".into()));
    thread.spawn(move || runtime.block_on(std::future::pending::<()>())).map_err(Error::Thread)?;
    Ok(handle)
}

pub async fn keep_lookout(site: Arc<Site>) {
    loop {
        sleep(LOOK_EVERY).await;
        for group in site.groups.all() {
            let view = group.view.borrow();
            let late = view.status.iter().filter(|_| LATE.contains(&view.at.elapsed()));
            // Only a leader has members in its status.
            for member in late.flat_map(|status| &status.members) {
                site.mesh.send_busy(&member.node, &group.name);
            }
        }
    }
}
