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
use waybill_server::Connected;

use super::node;
use crate::Api;
use crate::auth::{Act, Caller, Role};
use crate::blocking::blocking;
use crate::error::{ApiError, Result};
use crate::extract::{Path, Query};
use crate::listing::{self, Columns, Listing};
use crate::openapi::moved;
use crate::values::{Object, object_of};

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

pub struct Named {
    pub name: String,
    pub connected: Arc<Connected>,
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
    node: &'static str,
    state: &'static str,
    #[serde(rename = "type")]
    kind: &'static str,
    peer_host: String,
    peer_port: u16,
    host: String,
    port: u16,
    ssl: bool,
    websocket: bool,
    auth_mechanism: &'static str,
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
    pub async fn find(self, caller: &Caller) -> Result<Vec<Named>> {
        caller.hosts_named(self.vhost.as_deref())?;
        let only = (!caller.has(Role::Monitoring)).then(|| caller.user.clone());
        if only.as_deref().zip(self.user.as_deref()).is_some_and(|(own, other)| own != other) {
            caller.require(Role::Monitoring)?;
        }
        let broker = caller.broker.clone();
        let find = move || {
            let user = self.user.as_deref().or(only.as_deref());
            let all = broker.connections().into_iter().filter(|it| {
                user.is_none_or(|user| *it.client.user == *user)
                    && self.vhost.as_deref().is_none_or(|vhost| it.vhost() == vhost)
            });
            let mut found: Vec<_> =
                all.map(|connected| Named { name: name_of(&connected), connected }).collect();
            let Some(name) = &self.connection else { return Ok(found) };
            found.retain(|it| it.name == *name);
            if found.is_empty() { Err(ApiError::not_found("connection", name)) } else { Ok(found) }
        };
        blocking(find).await?
    }
}

impl Named {
    fn view(&self, channels: &HashMap<ConnectionId, u64>) -> ConnectionView {
        let (connected, client) = (&self.connected, &self.connected.client);
        ConnectionView {
            name: self.name.clone(),
            user_provided_name: client.name.as_deref().map(Into::into),
            vhost: connected.vhost().into(),
            user: client.user.to_string(),
            protocol: client.protocol,
            node: node::NAME,
            state: "running",
            kind: "network",
            peer_host: client.address.ip().to_string(),
            peer_port: client.address.port(),
            host: connected.local.ip().to_string(),
            port: connected.local.port(),
            ssl: connected.is_tls,
            websocket: connected.is_websocket,
            auth_mechanism: connected.mechanism,
            timeout: connected.heartbeat_seconds,
            connected_at: connected.connected_at.0,
            channels: channels.get(&connected.id).copied().unwrap_or(0),
            recv_oct: connected.received_bytes(),
            send_oct: connected.sent_bytes(),
            client_properties: object_of(&connected.properties()),
        }
    }

    fn sort_key(&self, field: &str) -> Option<Value> {
        Some(match field {
            "name" => self.name.as_str().into(),
            "user" => (*self.connected.client.user).into(),
            "connected_at" => self.connected.connected_at.0.into(),
            _ => return None,
        })
    }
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
    listing
        .respond_with_keys(found, |it| &it.name, Named::sort_key, move |it| it.view(&channels))
        .await
}

/// A connection
#[utoipa::path(get, path = "/api/connections/{connection}", params(Columns), responses((status = 200, body = ConnectionView)))]
async fn show(
    caller: Caller,
    Path(wanted): Path<Wanted>,
    Query(columns): Query<Columns>,
) -> Result<Response> {
    let found = wanted.find(&caller).await?.swap_remove(0);
    Ok(columns.of(found.view(&count_channels(&caller, Some(found.connected.vhost())).await?)))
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
        if found.iter().any(|it| it.connected.client.user != caller.user) {
            caller.require(Role::Administrator)?;
        }
        Ok(found
            .iter()
            .filter(|it| caller.broker.close_connection(it.connected.id, &reason))
            .count())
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

pub fn name_of(connected: &Connected) -> String {
    format!("{} -> {}", connected.client.address, connected.local)
}

/// Of those that the caller may see.
pub fn count(caller: &Caller) -> u64 {
    if caller.has(Role::Monitoring) {
        return caller.broker.connection_count() as u64;
    }
    caller.broker.connections().iter().filter(|it| it.client.user == caller.user).count() as u64
}

async fn count_channels(
    caller: &Caller,
    vhost: Option<&str>,
) -> Result<HashMap<ConnectionId, u64>> {
    let mut channels = Vec::new();
    for host in caller.hosts_named(vhost)? {
        channels.push(host.channels().await.unwrap_or_default());
    }
    let count = move || {
        let mut counts = HashMap::new();
        channels.iter().flatten().for_each(|it| *counts.entry(it.connection).or_default() += 1);
        counts
    };
    blocking(count).await
}
