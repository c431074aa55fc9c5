//! A page of a queue's waiting messages. Looking changes nothing, not even a redelivered flag.

use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::choice::{Cause, Choice};
use super::message::WaitingMessage;
use crate::auth::Caller;
use crate::blocking::blocking;
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path, Query};

const MAX_LIMIT: usize = 1000;

/// A page ends early once its messages add up to this.
const MAX_PAGE_BYTES: usize = 16 << 20;

/// Encoding one of these would hold up the runtime.
const LARGE_BYTES: usize = 64 << 10;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    /// 50 unless told, and at most 1,000.
    limit: Option<usize>,
    /// How many of the matching messages to pass over.
    offset: Option<u64>,
    selector: Option<String>,
    /// The broker's id of one message.
    id: Option<String>,
    /// The queue in which it last died.
    origin: Option<String>,
    #[param(inline)]
    cause: Option<Cause>,
    /// The most bytes of each body.
    truncate: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct MessagePage {
    items: Vec<WaitingMessage>,
    /// Whether more match. A page of large messages may be shorter than its limit.
    more: bool,
}

/// The waiting messages, in the order of delivery
#[utoipa::path(get, path = "/api/queues/{vhost}/{name}/messages", tag = "queues", operation_id = "browse_queue",
    params(("vhost" = String, Path), ("name" = String, Path), Wanted), responses((status = 200, body = MessagePage)))]
pub async fn browse(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Query(wanted): Query<Wanted>,
) -> Result<Response> {
    let Wanted { limit, offset, selector, id, origin, cause, truncate } = wanted;
    let (limit, max_payload_bytes) = (limit.unwrap_or(50), truncate.unwrap_or(usize::MAX));
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(ApiError::bad_field("limit", format_args!("expected 1 to {MAX_LIMIT}")));
    }
    let choice = Choice { ids: id.map(|id| vec![id]), selector, origin, cause };
    let mut scan = choice.scan(&caller, &vhost, &name).await?;

    let (mut to_skip, mut page_bytes) = (offset.unwrap_or(0), 0);
    let mut page = MessagePage { items: Vec::new(), more: false };
    while let Some(delivery) = scan.next().await? {
        if to_skip > 0 {
            to_skip -= 1;
        } else if page.items.len() == limit || page_bytes >= MAX_PAGE_BYTES {
            page.more = true;
            break;
        } else {
            let message = &delivery.message;
            page_bytes += message.head().len() + message.body().len().min(max_payload_bytes);
            let is_large = message.size_bytes() > LARGE_BYTES;
            let render = move || WaitingMessage::of(&delivery, max_payload_bytes);
            page.items.push(if is_large { blocking(render).await? } else { render() });
        }
    }
    blocking(|| Json(page).into_response()).await
}
