//! The channels of connections. A protocol without channels of its own uses one or a few.

use std::collections::HashMap;
use std::sync::Arc;

use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_model::survey::ChannelSurvey;
use waybill_model::{ChannelId, Client};
use waybill_server::{ConnectionReport, VirtualHost};

use super::connections::Wanted;
use super::{gather, node};
use crate::Api;
use crate::auth::Caller;
use crate::blocking::blocking;
use crate::error::{ApiError, Result};
use crate::extract::{Path, Query};
use crate::listing::{self, Columns, Listing};
use crate::openapi::moved;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list))
        .routes(moved(routes!(list), "/api/vhosts/{vhost}/channels"))
        .routes(moved(routes!(list), "/api/connections/{connection}/channels"))
        .routes(routes!(show))
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = Channel)]
struct ChannelView {
    /// Its connection's, and its number in brackets.
    name: String,
    number: u64,
    vhost: String,
    user: String,
    /// The one that has its connection's socket.
    node: String,
    state: &'static str,
    connection_details: ChannelConnection,
    consumer_count: u64,
    messages_unacknowledged: u64,
    prefetch_count: u32,
    global_prefetch_count: u32,
    /// Whether it has published a message that was to be confirmed.
    confirm: bool,
    /// Whether it has used a transaction.
    transactional: bool,
    message_stats: ChannelTraffic,
}

#[derive(Clone, Serialize, ToSchema)]
struct ChannelConnection {
    name: String,
    peer_host: String,
    peer_port: u16,
}

#[derive(Clone, Serialize, ToSchema)]
struct ChannelTraffic {
    publish: u64,
    deliver_get: u64,
}

impl ChannelView {
    fn of(vhost: &str, connection: &ConnectionReport, channel: &ChannelSurvey) -> Self {
        let (address, number) = (channel.client.address, number_of(&channel.client, channel.id));
        Self {
            name: name_of(&connection.name, number),
            number,
            vhost: vhost.into(),
            user: channel.client.user.to_string(),
            node: node::name_of(connection.node.as_ref()),
            state: "running",
            connection_details: ChannelConnection {
                name: connection.name.clone(),
                peer_host: address.ip().to_string(),
                peer_port: address.port(),
            },
            consumer_count: channel.consumers,
            messages_unacknowledged: channel.unacknowledged,
            prefetch_count: channel.prefetch_each,
            global_prefetch_count: channel.prefetch_whole,
            confirm: channel.confirms,
            transactional: channel.transacts,
            message_stats: ChannelTraffic {
                publish: channel.published,
                deliver_get: channel.delivered,
            },
        }
    }
}

/// Channels
#[utoipa::path(get, path = "/api/channels", params(Listing), responses((status = 200, body = [ChannelView])))]
async fn list(
    caller: Caller,
    Path(wanted): Path<Wanted>,
    Query(listing): Query<Listing>,
) -> Result<Response> {
    let _turn = listing::turn().await?;
    listing.respond(find(&caller, wanted).await?, |it| &it.name, ChannelView::clone).await
}

/// A channel
#[utoipa::path(get, path = "/api/channels/{name}", params(Columns), responses((status = 200, body = ChannelView)))]
async fn show(
    caller: Caller,
    Path(name): Path<String>,
    Query(columns): Query<Columns>,
) -> Result<Response> {
    let _turn = listing::turn().await?;
    let connection = name.rsplit_once(" (").map_or(&*name, |(connection, _)| connection);
    let channels = find(&caller, Wanted::named(connection)).await?;
    let channel = channels.into_iter().find(|channel| channel.name == name);
    Ok(columns.of(channel.ok_or_else(|| ApiError::not_found("channel", &name))?))
}

pub fn name_of(connection: &str, number: u64) -> String {
    format!("{connection} ({number})")
}

/// AMQP keeps the number that its client chose in the id's lowest bits.
pub fn number_of(client: &Client, id: ChannelId) -> u64 {
    if client.protocol == "AMQP 0-9-1" { id.0 & u64::from(u16::MAX) } else { id.0 }
}

async fn find(caller: &Caller, wanted: Wanted) -> Result<Vec<ChannelView>> {
    let hosts = caller.hosts_named(wanted.vhost.as_deref())?;
    let connections = wanted.find(caller).await?;
    let survey = |host: Arc<VirtualHost>| async move { host.channels().await };
    let channels =
        gather(hosts, survey, |a, b| (a.connection, a.id.0).cmp(&(b.connection, b.id.0))).await?;
    let render = move || {
        let by_id: HashMap<_, _> = connections.iter().map(|it| (it.id, it)).collect();
        let view = |(vhost, it): &(Arc<str>, ChannelSurvey)| {
            Some(ChannelView::of(vhost, by_id.get(&it.connection)?, it))
        };
        channels.iter().filter_map(view).collect()
    };
    blocking(render).await
}
