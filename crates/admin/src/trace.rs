//! A message's history.

use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_server::{Journey, TraceEvent, Viewer};

use crate::Api;
use crate::auth::{Caller, Role};
use crate::error::Result;
use crate::extract::{Json, Path};
use crate::values::text_of_time;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(trace))
}

#[derive(Serialize, ToSchema)]
struct Trace {
    id: String,
    history: TraceHistory,
    /// One for each publish, the oldest first.
    messages: Vec<TracedMessage>,
    /// Older messages with this id, or further queues, have been left out.
    more: bool,
}

#[derive(Serialize, ToSchema)]
struct TraceHistory {
    enabled: bool,
    /// From when on it is whole.
    since: Option<String>,
    /// The files that could not be read.
    problems: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct TracedMessage {
    message_id: Option<String>,
    correlation_id: Option<String>,
    duplicate_id: Option<String>,
    state: &'static str,
    summary: String,
    events: Vec<TraceStep>,
}

#[derive(Serialize, ToSchema)]
struct TraceStep {
    at: String,
    kind: &'static str,
    queue: Option<String>,
    client: Option<TraceClient>,
    /// The consumer's tag.
    consumer: Option<String>,
    /// What an operator gave for moving or discarding it.
    reason: Option<String>,
    text: String,
}

#[derive(Serialize, ToSchema)]
struct TraceClient {
    protocol: String,
    user: String,
    address: String,
    name: Option<String>,
}

/// Tells what became of the messages with a message id, correlation id or duplicate id
///
/// `#` and a number is the broker's own id. Without the role `monitoring`, only the queues that the
/// caller may read are shown.
#[utoipa::path(get, path = "/api/trace/{vhost}/{id}", tag = "trace", operation_id = "trace_message",
    params(("vhost" = String, Path), ("id" = String, Path)), responses((status = 200, body = Trace)))]
async fn trace(caller: Caller, Path((vhost, id)): Path<(String, String)>) -> Result<Json<Trace>> {
    let host = caller.host(&vhost)?;
    let viewer = match caller.has(Role::Monitoring) {
        true => Viewer::Everything,
        false => Viewer::User(caller.user.clone(), caller.rights(&vhost)?),
    };
    let found = host.trace(&id, viewer).await?;
    let history = TraceHistory {
        enabled: caller.broker.limits().history_bytes.value > 0,
        since: found.since.map(text_of_time),
        problems: found.problems,
    };
    let messages = found.journeys.into_iter().map(TracedMessage::from).collect();
    Ok(Json(Trace { id, history, messages, more: found.more }))
}

impl From<Journey> for TracedMessage {
    fn from(Journey { label, state, summary, events }: Journey) -> Self {
        Self {
            message_id: label.message_id,
            correlation_id: label.correlation_id,
            duplicate_id: label.duplicate_id,
            state: state.name(),
            summary,
            events: events.into_iter().map(TraceStep::from).collect(),
        }
    }
}

impl From<TraceEvent> for TraceStep {
    fn from(TraceEvent { at, kind, queue, client, consumer, reason, text }: TraceEvent) -> Self {
        let client = client.map(|party| TraceClient {
            protocol: party.protocol.clone(),
            user: party.user.clone(),
            address: party.address.clone(),
            name: party.name.clone(),
        });
        Self { at: text_of_time(at), kind, queue, client, consumer, reason, text }
    }
}
