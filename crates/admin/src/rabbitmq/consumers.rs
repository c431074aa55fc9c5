//! The consumers of queues, in any protocol.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_model::ConnectionId;
use waybill_model::survey::{ConsumerSurvey, Settling};
use waybill_server::{ConnectionFilter, Running, VirtualHost};

use super::{channels, gather};
use crate::Api;
use crate::auth::Caller;
use crate::blocking::blocking;
use crate::error::Result;
use crate::extract::{Path, Query, Scope};
use crate::listing::{self, Listing};
use crate::openapi::moved;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list))
        .routes(moved(routes!(list), "/api/consumers/{vhost}"))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Consumer)]
pub struct ConsumerView {
    /// Empty where a protocol has no name for it.
    consumer_tag: String,
    queue: QueueName,
    ack_required: bool,
    exclusive: bool,
    /// Zero is no limit.
    prefetch_count: u32,
    active: bool,
    /// `up`, or `waiting` while it stands by for a single active consumer.
    activity_status: &'static str,
    priority: i64,
    has_selector: bool,
    messages_unacknowledged: u32,
    channel_details: ConsumerChannel,
}

#[derive(Serialize, ToSchema)]
struct QueueName {
    vhost: String,
    name: String,
}

#[derive(Serialize, ToSchema)]
struct ConsumerChannel {
    /// Null, like the connection's, if that has just closed.
    name: Option<String>,
    connection_name: Option<String>,
    number: u64,
    user: String,
    protocol: &'static str,
    peer_host: String,
    peer_port: u16,
}

/// An engine knows a consumer's connection only by its id.
pub struct ConnectionNames(HashMap<ConnectionId, String>);

impl ConnectionNames {
    pub async fn of(broker: &Running, ids: BTreeSet<ConnectionId>) -> Result<Self> {
        let filter = ConnectionFilter { ids: Some(ids), ..ConnectionFilter::default() };
        let found = broker.connections(filter).await;
        blocking(move || Self(found.into_iter().map(|it| (it.id, it.name)).collect())).await
    }
}

impl ConsumerView {
    pub fn of(names: &ConnectionNames, vhost: &str, consumer: &ConsumerSurvey) -> Self {
        let (client, number) =
            (&consumer.client, channels::number_of(&consumer.client, consumer.channel));
        let connection_name = names.0.get(&consumer.connection).cloned();
        Self {
            consumer_tag: consumer.tag.clone(),
            queue: QueueName { vhost: vhost.into(), name: consumer.queue.name.clone() },
            ack_required: consumer.settling != Settling::OnSending,
            exclusive: consumer.exclusive,
            prefetch_count: consumer.prefetch,
            active: consumer.is_active,
            activity_status: if consumer.is_active { "up" } else { "waiting" },
            priority: consumer.priority,
            has_selector: consumer.has_selector,
            messages_unacknowledged: consumer.unacknowledged,
            channel_details: ConsumerChannel {
                name: connection_name.as_ref().map(|name| channels::name_of(name, number)),
                connection_name,
                number,
                user: client.user.to_string(),
                protocol: client.protocol,
                peer_host: client.address.ip().to_string(),
                peer_port: client.address.port(),
            },
        }
    }
}

/// Consumers. `name` looks at their queues
#[utoipa::path(get, path = "/api/consumers", params(Listing), responses((status = 200, body = [ConsumerView])))]
async fn list(
    caller: Caller,
    Path(scope): Path<Scope>,
    Query(listing): Query<Listing>,
) -> Result<Response> {
    let _turn = listing::turn().await?;
    let hosts = caller.hosts_named(scope.vhost.as_deref())?;
    let survey = |host: Arc<VirtualHost>| async move { host.consumers(None).await };
    let consumers = gather(hosts, survey, |a, b| {
        (&a.queue.name, a.connection.0, &a.tag).cmp(&(&b.queue.name, b.connection.0, &b.tag))
    });
    let consumers = consumers.await?;
    let ids = consumers.iter().map(|(_, consumer)| consumer.connection).collect();
    let names = ConnectionNames::of(&caller.broker, ids).await?;
    listing
        .respond(
            consumers,
            |it| &it.1.queue.name,
            move |(vhost, it)| ConsumerView::of(&names, vhost, it),
        )
        .await
}
