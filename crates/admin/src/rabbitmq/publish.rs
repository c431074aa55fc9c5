//! Publishing one message. It is an AMQP 0-9-1 message like any other, and its answer is a confirm.

use axum::extract::Request;
use base64::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_amqp091::Draft;
use waybill_amqp091::codec::{BasicProperties, RawTable, encode_table};
use waybill_model::{Error, Limits, MAX_HEADERS_BYTES, Message};
use waybill_server::OperatorError;

use super::declarations::{arguments, exchange_name, fill, short};
use crate::auth::{Act, Caller};
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path, parse};
use crate::upload::{USUAL_MAX_BYTES, Upload};
use crate::values::Object;
use crate::{Api, lenient};

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(publish))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Publication {
    routing_key: String,
    #[serde(default)]
    properties: Option<MessageProperties>,
    payload: String,
    #[serde(default)]
    payload_encoding: PayloadEncoding,
    vhost: Option<String>,
    /// The exchange's.
    #[serde(alias = "exchange")]
    name: Option<String>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct MessageProperties {
    content_type: Option<String>,
    content_encoding: Option<String>,
    #[serde(deserialize_with = "lenient::object")]
    #[schema(value_type = Object)]
    headers: Object,
    /// 2 is persistent. 1, as without it, is transient.
    #[serde(deserialize_with = "lenient::optional")]
    delivery_mode: Option<u8>,
    #[serde(deserialize_with = "lenient::optional")]
    priority: Option<u8>,
    correlation_id: Option<String>,
    reply_to: Option<String>,
    /// Milliseconds, as text.
    #[serde(deserialize_with = "lenient::optional")]
    #[schema(value_type = Option<String>)]
    expiration: Option<u64>,
    message_id: Option<String>,
    /// Seconds since 1970.
    #[serde(deserialize_with = "lenient::optional")]
    timestamp: Option<i64>,
    #[serde(rename = "type")]
    kind: Option<String>,
    /// Only the caller's own name.
    user_id: Option<String>,
    app_id: Option<String>,
    cluster_id: Option<String>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum PayloadEncoding {
    #[default]
    String,
    Base64,
}

#[derive(Serialize, ToSchema)]
struct Routed {
    /// Whether any queue took it.
    routed: bool,
}

/// Publish a message
#[utoipa::path(post, path = "/api/exchanges/{vhost}/{name}/publish", request_body = Publication, responses((status = 200, body = Routed)))]
async fn publish(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    request: Request,
) -> Result<Json<Routed>> {
    let act =
        Act { action: "message.publish", vhost: Some(&vhost), target: &name, details: json!({}) };
    let work = async {
        caller.host(&vhost).and_then(|_| caller.rights(&vhost))?;
        let (limits, user) = (
            caller.broker.limits().clone(),
            (!caller.may_impersonate()).then(|| caller.user.clone()),
        );
        let max_bytes = limits.max_message_bytes.value.saturating_mul(4) / 3;
        let max_bytes =
            usize::try_from(max_bytes).unwrap_or(usize::MAX).saturating_add(USUAL_MAX_BYTES);
        let mut upload =
            Upload::read(request, max_bytes, "which max_message_bytes decides").await?;
        caller.check_standing()?;
        let mut operator = caller.operator(&vhost)?;
        let (vhost, name) = (vhost.clone(), name.clone());
        let compose = move |body: Vec<u8>| {
            let mut publication: Publication = parse(&body)?;
            drop(body);
            fill("vhost", &mut publication.vhost, &vhost)?;
            fill("name", &mut publication.name, &name)?;
            publication.into_message(exchange_name(&name), user.as_deref(), &limits)
        };
        let message = upload.decode(compose).await?;
        let details = json!({
            "routing_key": String::from_utf8_lossy(message.routing_key()),
            "payload_bytes": message.body().len(),
        });
        match operator.publish(message).await {
            // RabbitMQ's answer to a full queue.
            Err(OperatorError::Refused(full @ Error::Refused)) => Err(ApiError::bad_request(full)),
            routed => Ok((routed?, details)),
        }
    };
    let (routed, _) = caller.audited_with(act, work, |(_, details)| details.clone()).await?;
    Ok(Json(Routed { routed }))
}

impl Publication {
    fn into_message(self, exchange: &str, user: Option<&str>, limits: &Limits) -> Result<Message> {
        let body = match self.payload_encoding {
            PayloadEncoding::String => self.payload.into_bytes(),
            PayloadEncoding::Base64 => {
                let mut text = self.payload.into_bytes();
                // Many encoders break their lines.
                text.retain(|byte| !byte.is_ascii_whitespace());
                BASE64_STANDARD.decode(text).map_err(|error| {
                    ApiError::bad_field("payload", format_args!("not base64: {error}"))
                })?
            }
        };
        if !limits.max_message_bytes.allows(body.len() as u64) {
            let reason =
                format_args!("it has {} bytes, and {}", body.len(), limits.max_message_bytes);
            return Err(ApiError::bad_field("payload", reason));
        }
        let given = self.properties.unwrap_or_default();
        let headers = encode_table(&arguments("properties.headers", &given.headers)?);
        let expiration = given.expiration.map(|millis| millis.to_string());
        let draft = Draft {
            exchange: short("name", exchange)?,
            routing_key: short("routing_key", &self.routing_key)?,
            properties: given.encodable(&headers, &expiration)?,
            body: &body,
        };
        draft
            .compose(user, limits, waybill_server::now())
            .map_err(|refusal| ApiError::bad_field("properties", refusal))
    }
}

impl MessageProperties {
    fn encodable<'a>(
        &'a self,
        headers: &'a [u8],
        expiration: &'a Option<String>,
    ) -> Result<BasicProperties<'a>> {
        if headers.len() > MAX_HEADERS_BYTES {
            let reason = format_args!("expected at most {MAX_HEADERS_BYTES} bytes");
            return Err(ApiError::bad_field("properties.headers", reason));
        }
        if self.delivery_mode > Some(BasicProperties::PERSISTENT) {
            return Err(ApiError::bad_field("properties.delivery_mode", "expected 1 or 2"));
        }
        let text = |name: &str, text: &'a Option<String>| {
            text.as_deref()
                .map(|text| short(&format!("properties.{name}"), text).map(str::as_bytes))
                .transpose()
        };
        Ok(BasicProperties {
            content_type: text("content_type", &self.content_type)?,
            content_encoding: text("content_encoding", &self.content_encoding)?,
            headers: (!headers.is_empty()).then_some(RawTable(headers)),
            delivery_mode: self.delivery_mode,
            priority: self.priority,
            correlation_id: text("correlation_id", &self.correlation_id)?,
            reply_to: text("reply_to", &self.reply_to)?,
            expiration: text("expiration", expiration)?,
            message_id: text("message_id", &self.message_id)?,
            timestamp: self.timestamp,
            kind: text("type", &self.kind)?,
            user_id: text("user_id", &self.user_id)?,
            app_id: text("app_id", &self.app_id)?,
            cluster_id: text("cluster_id", &self.cluster_id)?,
        })
    }
}
