//! The dead-letter queues: which there are, whose they are, and what is in them.

use std::collections::BTreeMap;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use waybill_model::survey::QueueSurvey;
use waybill_model::{Request, Time};
use waybill_server::VirtualHost;

use super::choice::{Cause, Choice, latest_death};
use crate::auth::{Act, Caller};
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path, Query};
use crate::listing::{self, Listing};
use crate::survey;
use crate::values::text_of_time;

/// Grouping reads each message, and a console asks again and again.
const MAX_COUNTED: u64 = 100_000;
const MAX_COUNTED_BYTES: usize = 256 << 20;

#[derive(Clone, Serialize, ToSchema)]
pub struct DeadLetterQueue {
    vhost: String,
    name: String,
    owner: Option<String>,
    messages: u64,
    consumers: u64,
    oldest_message_age_ms: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub struct DeadLetterGroups {
    #[serde(flatten)]
    queue: DeadLetterQueue,
    /// The largest first.
    groups: Vec<DeadLetterGroup>,
    /// False if only the first 100,000 messages or 256 MiB were counted.
    complete: bool,
}

#[derive(Serialize, ToSchema)]
struct DeadLetterGroup {
    /// Both are null for the messages that are no dead letters.
    origin: Option<String>,
    cause: Option<Cause>,
    count: u64,
    first_at: String,
    last_at: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewOwner {
    /// Null leaves it to the queue's arguments and its policy.
    #[serde(deserialize_with = "Option::deserialize")]
    owner: Option<String>,
}

impl DeadLetterQueue {
    fn of(vhost: &str, queue: QueueSurvey) -> Self {
        Self {
            vhost: vhost.into(),
            name: queue.spec.name.clone(),
            owner: queue.owner,
            messages: queue.status.waiting + queue.status.in_flight,
            consumers: queue.status.consumers,
            oldest_message_age_ms: queue.status.oldest_age_millis,
        }
    }
}

/// The queues in which dead letters end
#[utoipa::path(get, path = "/api/dead-letters", tag = "dead letters", operation_id = "list_dead_letter_queues",
    params(Listing), responses((status = 200, body = [DeadLetterQueue])))]
pub async fn of_all(caller: Caller, Query(listing): Query<Listing>) -> Result<Response> {
    list(&caller, None, listing).await
}

/// The same, in one virtual host
#[utoipa::path(get, path = "/api/dead-letters/{vhost}", tag = "dead letters", operation_id = "list_vhost_dead_letter_queues",
    params(("vhost" = String, Path), Listing), responses((status = 200, body = [DeadLetterQueue])))]
pub async fn of_host(
    caller: Caller,
    Path(vhost): Path<String>,
    Query(listing): Query<Listing>,
) -> Result<Response> {
    list(&caller, Some(&vhost), listing).await
}

/// Any queue's messages, counted by where and why they last died
#[utoipa::path(get, path = "/api/dead-letters/{vhost}/{name}", tag = "dead letters", operation_id = "group_dead_letters",
    params(("vhost" = String, Path), ("name" = String, Path)), responses((status = 200, body = DeadLetterGroups)))]
pub async fn of_queue(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
) -> Result<Json<DeadLetterGroups>> {
    let mut scan = Choice::default().scan(&caller, &vhost, &name).await?;
    let queue = caller.host(&vhost)?.queues(Some(name.clone())).await?.pop();
    let queue =
        DeadLetterQueue::of(&vhost, queue.ok_or_else(|| ApiError::not_found("queue", &name))?);

    let mut tallies = BTreeMap::<_, (u64, Time, Time)>::new();
    let (mut counted, mut counted_bytes, mut complete) = (0, 0, true);
    while let Some(delivery) = scan.next().await? {
        if counted == MAX_COUNTED || counted_bytes >= MAX_COUNTED_BYTES {
            complete = false;
            break;
        }
        let (message, at) = (&delivery.message, delivery.message.arrived());
        let (count, first, last) = tallies.entry(latest_death(message)).or_insert((0, at, at));
        (*count, *first, *last) = (*count + 1, at.min(*first), at.max(*last));
        (counted, counted_bytes) = (counted + 1, counted_bytes + message.size_bytes());
    }
    let group = |(death, (count, first, last)): (Option<(String, Cause)>, _)| {
        let ((origin, cause), [first_at, last_at]) =
            (death.unzip(), [first, last].map(text_of_time));
        DeadLetterGroup { origin, cause, count, first_at, last_at }
    };
    let mut groups: Vec<_> = tallies.into_iter().map(group).collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.count));
    Ok(Json(DeadLetterGroups { queue, groups, complete }))
}

/// Names whom to tell about a queue
#[utoipa::path(put, path = "/api/dead-letters/{vhost}/{name}/owner", tag = "dead letters", operation_id = "set_queue_owner",
    params(("vhost" = String, Path), ("name" = String, Path)), request_body = NewOwner, responses((status = 204, description = "Stored")))]
pub async fn set_owner(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Json(NewOwner { owner }): Json<NewOwner>,
) -> Result<StatusCode> {
    let details = json!({ "owner": owner });
    let act = Act { action: "queue.owner", vhost: Some(&vhost), target: &name, details };
    let work = async {
        caller.operator(&vhost)?.request(Request::SetOwner { queue: name.clone(), owner }).await?;
        Ok(StatusCode::NO_CONTENT)
    };
    caller.audited(act, work).await
}

async fn list(caller: &Caller, vhost: Option<&str>, listing: Listing) -> Result<Response> {
    let _turn = listing::turn().await?;
    let mut listed = Vec::new();
    let ask = |host: Arc<VirtualHost>| async move { host.queues(None).await };
    for (host, queues) in survey::each(caller.hosts_named(vhost)?, ask).await? {
        let queues = queues.into_iter().filter(is_dead_letter_queue);
        listed.extend(queues.map(|queue| DeadLetterQueue::of(host.name(), queue)));
    }
    listed.sort_unstable_by(|a, b| (&a.vhost, &a.name).cmp(&(&b.vhost, &b.name)));
    listing.respond(listed, |queue| &queue.name, DeadLetterQueue::clone).await
}

/// Dead letters may end in a stream too, but there nobody can replay or discard them.
pub fn is_dead_letter_queue(queue: &QueueSurvey) -> bool {
    queue.is_dead_letter_queue && !queue.spec.is_stream()
}
