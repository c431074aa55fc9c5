//! Asking several virtual hosts at once, so that one without a leader holds up no other.

use std::sync::Arc;

use futures_util::future::join_all;
use waybill_server::{HostGone, VirtualHost};

pub type Answers<T> = Vec<(Arc<VirtualHost>, T)>;

/// Leaves out a host that has no leader, or is deleted meanwhile.
pub async fn those_that_answer<T, F: Future<Output = Result<T, HostGone>>>(
    hosts: Vec<Arc<VirtualHost>>,
    ask: impl Fn(Arc<VirtualHost>) -> F,
) -> Answers<T> {
    let answers = join_all(hosts.iter().cloned().map(ask)).await;
    hosts.into_iter().zip(answers).filter_map(|(host, answer)| Some((host, answer.ok()?))).collect()
}

/// The same, but it fails if none answers: an empty list would say that there is nothing.
pub async fn each<T, F: Future<Output = Result<T, HostGone>>>(
    hosts: Vec<Arc<VirtualHost>>,
    ask: impl Fn(Arc<VirtualHost>) -> F,
) -> Result<Answers<T>, HostGone> {
    let has_hosts = !hosts.is_empty();
    let answers = those_that_answer(hosts, ask).await;
    if has_hosts && answers.is_empty() { Err(HostGone) } else { Ok(answers) }
}
