//! Receiving over HTTP without losing a message: lease some, deal with them, then acknowledge.
//! RabbitMQ's `get` route acknowledges before its answer has arrived.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_model::{Access, Delivery, DeliveryTag, Outcome, Quoted, Reply, Request, Tags};
use waybill_server::Operator;

use crate::Api;
use crate::auth::{Act, Caller};
use crate::blocking::blocking;
use crate::desk::WaitingMessage;
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path};

const MAX_MESSAGES: usize = 1000;

/// A lease takes no further message once it has this much.
const ENOUGH_BYTES: usize = 1 << 20;

const MAX_LEASES_PER_USER: usize = 256;
const USUAL_SECONDS: u64 = 30;
const MAX_SECONDS: u64 = 3600;

#[derive(Default)]
pub struct Leases {
    by_user: Mutex<HashMap<Arc<str>, HashMap<String, Lease>>>,
    granted: AtomicU64,
}

/// Dropping it requeues its messages, as the end of any connection does.
struct Lease {
    /// As it last logged in for this lease.
    holder: Caller,
    vhost: String,
    queue: String,
    operator: Operator,
    tags: Vec<DeliveryTag>,
    term: Duration,
    ends: Instant,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct LeaseOrder {
    /// The most messages to take: 1 unless told, and at most 1,000.
    count: Option<usize>,
    /// When they go back unless the lease is renewed: 30 unless told, and at most 3,600. Each MiB
    /// of them adds a second, for its way.
    seconds: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct Leased {
    /// Null if no message was ready.
    lease: Option<String>,
    messages: Vec<WaitingMessage>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Settlement {
    /// How many of the messages, from the first, are done with. The others go back to their places.
    acknowledge: usize,
}

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(take_lease)).routes(routes!(renew_lease, settle_lease))
}

/// Takes ready messages, which stay in flight until the lease is settled or ends
#[utoipa::path(post, path = "/api/queues/{vhost}/{name}/leases", tag = "queues",
    request_body = LeaseOrder, responses((status = 200, body = Leased)))]
async fn take_lease(
    State(Api { leases, .. }): State<Api>,
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Json(order): Json<LeaseOrder>,
) -> Result<Response> {
    let (count, seconds) = (order.count.unwrap_or(1), order.seconds.unwrap_or(USUAL_SECONDS));
    if !(1..=MAX_MESSAGES).contains(&count) {
        return Err(ApiError::bad_field("count", format_args!("expected 1 to {MAX_MESSAGES}")));
    }
    if !(1..=MAX_SECONDS).contains(&seconds) {
        return Err(ApiError::bad_field("seconds", format_args!("expected 1 to {MAX_SECONDS}")));
    }
    caller.check_standing()?;
    let mut operator = caller.operator(&vhost)?;
    leases.check_room_for(&caller.user)?;
    let allowed = caller.broker.limits().max_unacknowledged_per_channel.value as usize;
    let (deliveries, size_bytes) = get(&mut operator, &name, count.min(allowed)).await?;

    let lease = (!deliveries.is_empty()).then(|| {
        let tags = deliveries.iter().map(|delivery| delivery.tag).collect();
        let term = Duration::from_secs(seconds + (size_bytes >> 20) as u64);
        let (holder, ends) = (caller.clone(), Instant::now() + term);
        leases.grant(&caller, Lease { holder, vhost, queue: name, operator, tags, term, ends })
    });
    blocking(move || {
        let messages = deliveries.iter().map(|it| WaitingMessage::of(it, usize::MAX)).collect();
        Json(Leased { lease, messages }).into_response()
    })
    .await
}

/// Begins a lease's time again
#[utoipa::path(put, path = "/api/leases/{id}", tag = "queues",
    responses((status = 204, description = "Renewed")))]
async fn renew_lease(
    State(Api { leases, .. }): State<Api>,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<StatusCode> {
    leases.check_holder(&caller, &id)?;
    leases.with(&caller.user, &id, |lease| lease.ends = Instant::now() + lease.term)?;
    Ok(StatusCode::NO_CONTENT)
}

/// Ends a lease, and answers once its acknowledgements are on disk
#[utoipa::path(post, path = "/api/leases/{id}", tag = "queues",
    request_body = Settlement, responses((status = 204, description = "Settled")))]
async fn settle_lease(
    State(Api { leases, .. }): State<Api>,
    caller: Caller,
    Path(id): Path<String>,
    Json(Settlement { acknowledge }): Json<Settlement>,
) -> Result<StatusCode> {
    caller.check_standing()?;
    leases.check_holder(&caller, &id)?;
    let held = leases.with(&caller.user, &id, |lease| lease.tags.len())?;
    if acknowledge > held {
        return Err(ApiError::bad_field("acknowledge", format_args!("expected 0 to {held}")));
    }
    let Lease { mut operator, tags, vhost, queue, .. } =
        leases.remove(&caller.user, &id).ok_or_else(no_such_lease)?;
    if let Some(&last) = tags[..acknowledge].last() {
        let details = json!({"lease": id, "messages": acknowledge});
        let act = Act { action: "queue.get", vhost: Some(&vhost), target: &queue, details };
        let work = async { Ok(operator.settle(Tags::Through(last), Outcome::Acknowledge).await?) };
        caller.audited(act, work).await?;
    }
    if acknowledge < held {
        operator.settle(Tags::All, Outcome::Release).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Gets and no consumer, whose leaving would delete an auto-delete queue. Also returns their size.
async fn get(operator: &mut Operator, queue: &str, count: usize) -> Result<(Vec<Delivery>, usize)> {
    let (mut deliveries, mut size_bytes) = (Vec::new(), 0);
    while deliveries.len() < count && size_bytes < ENOUGH_BYTES {
        let get = Request::Get { queue: queue.into(), auto_ack: false };
        let Reply::Got { delivery, .. } = operator.request(get).await? else { break };
        size_bytes += delivery.message.size_bytes();
        deliveries.push(delivery);
    }
    Ok((deliveries, size_bytes))
}

impl Lease {
    /// The engine asked only when the messages were taken, and no revocation closes an operator.
    fn check_may_hold(&self, caller: &Caller) -> Result<()> {
        if caller.rights(&self.vhost)?.allow(Access::Read, &self.queue) {
            return Ok(());
        }
        let (queue, user) = (Quoted(&self.queue), Quoted(&caller.user));
        Err(ApiError::not_authorised(format_args!("user {user} may no longer read queue {queue}")))
    }
}

impl Leases {
    fn check_room_for(&self, user: &str) -> Result<()> {
        match self.table().get(user).map_or(0, HashMap::len) {
            ..MAX_LEASES_PER_USER => Ok(()),
            _ => Err(ApiError::bad_request(format_args!(
                "a user may hold {MAX_LEASES_PER_USER} leases; settle some, or let them end"
            ))),
        }
    }

    /// The lease goes on under this login, which may be a newer token's.
    fn check_holder(&self, caller: &Caller, id: &str) -> Result<()> {
        self.with(&caller.user, id, |lease| {
            lease.check_may_hold(caller).map(|()| lease.holder = caller.clone())
        })?
    }

    fn grant(self: &Arc<Self>, caller: &Caller, lease: Lease) -> String {
        // With the start in it, an id from before a restart cannot acknowledge other messages.
        let number = self.granted.fetch_add(1, Ordering::Relaxed);
        let id = format!("{}-{number}", caller.broker.started_at().0);
        self.table().entry(caller.user.clone()).or_default().insert(id.clone(), lease);
        tokio::spawn(self.clone().end_when_due(caller.user.clone(), id.clone()));
        id
    }

    /// It looks every second, so that a settled lease's task does not stay for the whole term.
    async fn end_when_due(self: Arc<Self>, user: Arc<str>, id: String) {
        let goes_on = |lease: &mut Lease| {
            lease.ends > Instant::now() && lease.check_may_hold(&lease.holder).is_ok()
        };
        while self.with(&user, &id, goes_on).unwrap_or(false) {
            sleep(Duration::from_secs(1)).await;
        }
        self.remove(&user, &id);
    }

    fn with<T>(&self, user: &str, id: &str, act: impl FnOnce(&mut Lease) -> T) -> Result<T> {
        let mut table = self.table();
        table.get_mut(user).and_then(|own| own.get_mut(id)).map(act).ok_or_else(no_such_lease)
    }

    fn remove(&self, user: &str, id: &str) -> Option<Lease> {
        let mut table = self.table();
        let lease = table.get_mut(user)?.remove(id);
        table.retain(|_, own| !own.is_empty());
        lease
    }

    fn table(&self) -> MutexGuard<'_, HashMap<Arc<str>, HashMap<String, Lease>>> {
        self.by_user.lock().expect("a panic ends the process")
    }
}

fn no_such_lease() -> ApiError {
    let reason = "the lease has ended, and its unacknowledged messages are back in their queue";
    ApiError::new(StatusCode::GONE, "lease_ended", reason)
}
