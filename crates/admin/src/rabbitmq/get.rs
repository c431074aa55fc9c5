//! Taking messages from a queue, as `basic.get` does. To look without a trace, browse instead.

use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_model::{Delivery, Outcome, Reply, Request, Tags, text_of_bytes};
use waybill_server::Operator;

use super::declarations::fill;
use crate::auth::{Act, Caller};
use crate::blocking::blocking;
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path};
use crate::values::Object;
use crate::{Api, lenient, listing, properties};

/// An answer ends early with the message that takes it past this. It then has fewer than `count`.
const MAX_BYTES: usize = 16 << 20;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(get))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct GetOrder {
    /// At most this many. An answer also ends once it has 16 MiB of messages.
    #[serde(deserialize_with = "lenient::scalar")]
    count: u32,
    ackmode: AckMode,
    #[serde(default)]
    encoding: GetEncoding,
    /// Cuts each payload to this many bytes.
    #[serde(default, deserialize_with = "lenient::optional")]
    truncate: Option<usize>,
    /// Older clients' way to say what `ackmode` says. It must agree.
    #[serde(default, deserialize_with = "lenient::optional")]
    requeue: Option<bool>,
    vhost: Option<String>,
    #[serde(alias = "queue")]
    name: Option<String>,
    /// Where rabbitmqadmin itself will write the answer.
    #[serde(default, rename = "payload_file")]
    #[schema(ignore)]
    _payload_file: Option<String>,
}

#[derive(Clone, Copy, Deserialize, Serialize, ToSchema)]
enum AckMode {
    /// Takes them for good.
    #[serde(rename = "ack_requeue_false")]
    Take,
    /// Puts them back, and does not count that against a delivery limit.
    #[serde(rename = "ack_requeue_true")]
    Release,
    /// Puts them back, as a consumer that has failed.
    #[serde(rename = "reject_requeue_true")]
    Requeue,
    /// Rejects them, so that they are dead-lettered or dropped.
    #[serde(rename = "reject_requeue_false")]
    Reject,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum GetEncoding {
    /// Text if it is UTF-8.
    #[default]
    Auto,
    Base64,
}

#[derive(Serialize, ToSchema)]
struct GotMessage {
    exchange: String,
    routing_key: String,
    redelivered: bool,
    /// How many were still ready behind it.
    message_count: u64,
    #[schema(value_type = Object)]
    properties: Object,
    payload: String,
    /// `string` or `base64`.
    payload_encoding: &'static str,
    /// Before it was cut.
    payload_bytes: usize,
}

impl AckMode {
    fn outcome(self) -> Option<Outcome> {
        match self {
            Self::Take => None,
            Self::Release => Some(Outcome::Release),
            Self::Requeue => Some(Outcome::Requeue),
            Self::Reject => Some(Outcome::Reject),
        }
    }
}

/// Get messages, and remove them or put them back
#[utoipa::path(post, path = "/api/queues/{vhost}/{name}/get", request_body = GetOrder, responses((status = 200, body = [GotMessage])))]
async fn get(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Json(mut order): Json<GetOrder>,
) -> Result<Response> {
    fill("vhost", &mut order.vhost, &vhost)?;
    fill("name", &mut order.name, &name)?;
    let requeues = matches!(order.ackmode, AckMode::Release | AckMode::Requeue);
    if order.requeue == Some(!requeues) {
        return Err(ApiError::bad_field("requeue", "it contradicts ackmode"));
    }
    let _turn = listing::turn().await?;
    let details = json!({"ackmode": order.ackmode});
    let act = Act { action: "queue.get", vhost: Some(&vhost), target: &name, details };
    let work = async { take(caller.operator(&vhost)?, &name, &order).await };
    let got = caller.audited_with(act, work, |got| json!({"messages": got.len()})).await?;
    let render = move || {
        let messages =
            got.into_iter().map(|(delivery, behind)| GotMessage::of(&delivery, behind, &order));
        Json(messages.collect::<Vec<_>>()).into_response()
    };
    blocking(render).await
}

/// Returns each with how many were ready behind it, once what became of them is on disk.
async fn take(
    mut operator: Operator,
    queue: &str,
    order: &GetOrder,
) -> Result<Vec<(Delivery, u64)>> {
    /// About what a message takes as JSON, beyond its own size.
    const OVERHEAD_BYTES: usize = 512;

    let (outcome, mut got, mut size_bytes) = (order.ackmode.outcome(), Vec::new(), 0);
    while got.len() < order.count as usize && size_bytes < MAX_BYTES {
        match operator
            .request(Request::Get { queue: queue.into(), auto_ack: outcome.is_none() })
            .await
        {
            Ok(Reply::Got { delivery, still_waiting }) => {
                size_bytes += delivery.message.size_bytes() + OVERHEAD_BYTES;
                got.push((delivery, still_waiting));
            }
            Ok(_) => break,
            // Those that were taken are nowhere else now, so the caller must have them.
            Err(_) if outcome.is_none() && !got.is_empty() => return Ok(got),
            Err(error) => return Err(error.into()),
        }
    }
    match outcome {
        _ if got.is_empty() => {}
        Some(outcome) => operator.settle(Tags::All, outcome).await?,
        None => drop(operator.request(Request::Sync).await),
    }
    Ok(got)
}

impl GotMessage {
    /// One whose properties cannot be read is given without them.
    fn of(delivery: &Delivery, message_count: u64, order: &GetOrder) -> Self {
        let message = &delivery.message;
        let view = waybill_server::formats().read(message).ok();
        let body = view.as_ref().map_or(message.body(), |view| view.payload.as_bytes());
        let shown = &body[..body.len().min(order.truncate.unwrap_or(usize::MAX))];
        let (payload, payload_encoding) = match str::from_utf8(shown) {
            Ok(text) if order.encoding == GetEncoding::Auto => (text.into(), "string"),
            _ => (BASE64_STANDARD.encode(shown), "base64"),
        };
        let mut properties =
            view.as_ref().map(|view| properties::object_of(message, view)).unwrap_or_default();
        if delivery.returns_matter && delivery.returns > 0 {
            properties.entry("headers").or_insert(json!({}))["x-delivery-count"] =
                delivery.returns.into();
        }
        Self {
            exchange: text_of_bytes(message.exchange()),
            routing_key: text_of_bytes(message.routing_key()),
            redelivered: delivery.redelivered,
            message_count,
            properties,
            payload,
            payload_encoding,
            payload_bytes: body.len(),
        }
    }
}
