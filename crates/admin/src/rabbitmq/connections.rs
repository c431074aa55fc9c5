//! Clients' connections, in any protocol. Without the role `monitoring`, a user sees only its own.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_model::ConnectionId;
use waybill_server::{ConnectionFilter, ConnectionReport, VirtualHost};

use super::node;
use crate::auth::{Act, Caller, Role};
use crate::blocking::blocking;
use crate::error::{ApiError, Result};
use crate::extract::{Path, Query};
use crate::listing::{self, Columns, Listing};
use crate::openapi::moved;
use crate::values::{Object, object_of};
use crate::{Api, survey};

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list))
        .routes(moved(routes!(list), "/api/vhosts/{vhost}/connections"))
        .routes(moved(routes!(list), "/api/connections/username/{user}"))
        .routes(routes!(show, close))
        .routes(routes!(close_all_of_user))
}

/// Which connections a path means.
#[derive(Default, Deserialize)]
pub struct Wanted {
    pub vhost: Option<String>,
    user: Option<String>,
    connection: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Connection)]
struct ConnectionView {
    /// The client's address, ` -> ` and the broker's.
    name: String,
    /// What it calls itself, such as an MQTT client id.
    user_provided_name: Option<String>,
    vhost: String,
    user: String,
    protocol: &'static str,
    /// The one that has its socket.
    node: String,
    state: &'static str,
    #[serde(rename = "type")]
    kind: &'static str,
    peer_host: String,
    peer_port: u16,
    host: String,
    port: u16,
    ssl: bool,
    websocket: bool,
    auth_mechanism: String,
    /// Seconds between heartbeats, or 0.
    timeout: u32,
    /// Milliseconds since 1970.
    connected_at: u64,
    channels: u64,
    recv_oct: u64,
    send_oct: u64,
    #[schema(value_type = Object)]
    client_properties: Object,
}

impl Wanted {
    pub fn named(connection: &str) -> Self {
        Self { connection: Some(connection.into()), ..Self::default() }
    }

    /// The oldest first.
    pub async fn find(self, caller: &Caller) -> Result<Vec<ConnectionReport>> {
        caller.hosts_named(self.vhost.as_deref())?;
        let only = (!caller.has(Role::Monitoring)).then(|| caller.user.clone());
        if only.as_deref().zip(self.user.as_deref()).is_some_and(|(own, other)| own != other) {
            caller.require(Role::Monitoring)?;
        }
        let (vhost, user) = (self.vhost, self.user.or(only.as_deref().map(Into::into)));
        let filter = ConnectionFilter { vhost, user, name: self.connection.clone(), ids: None };
        let found = caller.broker.connections(filter).await;
        match self.connection {
            Some(name) if found.is_empty() => Err(ApiError::not_found("connection", &name)),
            _ => Ok(found),
        }
    }
}

impl ConnectionView {
    fn of(connection: &ConnectionReport, channels: &HashMap<ConnectionId, u64>) -> Self {
        let client = &connection.client;
        Self {
            name: connection.name.clone(),
            user_provided_name: client.name.as_deref().map(Into::into),
            vhost: connection.vhost.clone(),
            user: client.user.to_string(),
            protocol: client.protocol,
            node: node::name_of(connection.node.as_ref()),
            state: "running",
            kind: "network",
            peer_host: client.address.ip().to_string(),
            peer_port: client.address.port(),
            host: connection.local.ip().to_string(),
            port: connection.local.port(),
            ssl: connection.is_tls,
            websocket: connection.is_websocket,
            auth_mechanism: connection.mechanism.to_string(),
            timeout: connection.heartbeat_seconds,
            connected_at: connection.connected_at.0,
            channels: channels.get(&connection.id).copied().unwrap_or(0),
            recv_oct: connection.received_bytes,
            send_oct: connection.sent_bytes,
            client_properties: object_of(&connection.properties()),
        }
    }
}

fn sort_key(connection: &ConnectionReport, field: &str) -> Option<Value> {
    Some(match field {
        "name" => connection.name.as_str().into(),
        "user" => (*connection.client.user).into(),
        "connected_at" => connection.connected_at.0.into(),
        _ => return None,
    })
}

/// Connections
#[utoipa::path(get, path = "/api/connections", params(Listing), responses((status = 200, body = [ConnectionView])))]
async fn list(
    caller: Caller,
    Path(wanted): Path<Wanted>,
    Query(listing): Query<Listing>,
) -> Result<Response> {
    let _turn = listing::turn().await?;
    let channels = count_channels(&caller, wanted.vhost.as_deref()).await?;
    let found = wanted.find(&caller).await?;
    let render = move |it: &_| ConnectionView::of(it, &channels);
    listing.respond_with_keys(found, |it| &it.name, sort_key, render).await
}

/// A connection
#[utoipa::path(get, path = "/api/connections/{connection}", params(Columns), responses((status = 200, body = ConnectionView)))]
async fn show(
    caller: Caller,
    Path(wanted): Path<Wanted>,
    Query(columns): Query<Columns>,
) -> Result<Response> {
    let found = wanted.find(&caller).await?.swap_remove(0);
    Ok(columns.of(ConnectionView::of(&found, &count_channels(&caller, Some(&found.vhost)).await?)))
}

/// Close a connection
#[utoipa::path(delete, path = "/api/connections/{connection}",
    params(("X-Reason" = Option<String>, Header, description = "What the client is told.")), responses((status = 204)))]
async fn close(
    caller: Caller,
    Path(wanted): Path<Wanted>,
    headers: HeaderMap,
) -> Result<StatusCode> {
    let target = wanted.connection.clone().or(wanted.user.clone()).unwrap_or_default();
    let reason = headers.get("x-reason").map(|text| String::from_utf8_lossy(text.as_bytes()));
    let reason = reason.unwrap_or("Closed via management plugin".into());
    let act = Act {
        action: "connection.close",
        vhost: None,
        target: &target,
        details: json!({"reason": reason}),
    };
    let work = async {
        if wanted.user.as_deref().is_some_and(|user| *user != *caller.user) {
            caller.require(Role::Administrator)?;
        }
        let found = wanted.find(&caller).await?;
        if found.iter().any(|it| it.client.user != caller.user) {
            caller.require(Role::Administrator)?;
        }
        caller.broker.close_connections(&found, &reason).await.map_err(ApiError::unavailable)
    };
    caller.audited_with(act, work, |count| json!({"connections": count})).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Close all of a user's connections
#[utoipa::path(delete, path = "/api/connections/username/{user}",
    params(("X-Reason" = Option<String>, Header, description = "What the clients are told.")), responses((status = 204)))]
async fn close_all_of_user(
    caller: Caller,
    wanted: Path<Wanted>,
    headers: HeaderMap,
) -> Result<StatusCode> {
    close(caller, wanted, headers).await
}

/// Of those that the caller may see.
pub async fn count(caller: &Caller) -> u64 {
    let only = (!caller.has(Role::Monitoring)).then(|| caller.user.clone());
    caller.broker.connection_count(only).await
}

async fn count_channels(
    caller: &Caller,
    vhost: Option<&str>,
) -> Result<HashMap<ConnectionId, u64>> {
    let ask = |host: Arc<VirtualHost>| async move { host.channels().await };
    let surveys = survey::those_that_answer(caller.hosts_named(vhost)?, ask).await;
    let count = move || {
        let (mut counts, channels) = (HashMap::new(), surveys.iter().flat_map(|(_, all)| all));
        channels.for_each(|it| *counts.entry(it.connection).or_default() += 1);
        counts
    };
    blocking(count).await
}
