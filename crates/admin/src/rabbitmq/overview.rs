//! `/api/overview`: the totals of the virtual hosts that the caller may see.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_model::ExchangeKind;
use waybill_model::survey::Totals;
use waybill_server::VirtualHost;

use super::node::{self, Listener};
use super::rates::{Details, HostCounts, Sampling};
use super::{connections, health};
use crate::auth::{Caller, Role};
use crate::error::Result;
use crate::extract::Query;
use crate::listing::Columns;
use crate::{Api, disk, survey};

/// The version whose routes and shapes these are. Frameworks decide by it whether to start.
pub const RABBITMQ_VERSION: &str = "4.0.0";

pub const PRODUCT: &str = "Waybill";

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(show))
}

#[derive(Serialize, ToSchema)]
struct Overview {
    product_name: &'static str,
    product_version: &'static str,
    /// The version of RabbitMQ whose API this follows.
    rabbitmq_version: &'static str,
    management_version: &'static str,
    cluster_name: &'static str,
    /// The one that answers, whose uptime, listeners and disk these are.
    node: String,
    /// Milliseconds.
    uptime: u64,
    rates_mode: &'static str,
    default_queue_type: &'static str,
    exchange_types: Vec<ExchangeType>,
    object_totals: ObjectTotals,
    queue_totals: QueueTotals,
    message_stats: MessageTotals,
    disk: DiskSpace,
    /// Empty without the role `monitoring`, as are the contexts.
    listeners: Vec<Listener>,
    contexts: Vec<WebContext>,
}

#[derive(Serialize, ToSchema)]
struct ExchangeType {
    name: &'static str,
    enabled: bool,
}

#[derive(Serialize, ToSchema)]
struct ObjectTotals {
    connections: u64,
    channels: u64,
    consumers: u64,
    exchanges: u64,
    queues: u64,
}

#[derive(Serialize, ToSchema)]
struct QueueTotals {
    /// Also those that are delayed or resting, and so neither ready nor unacknowledged.
    messages: u64,
    messages_details: Details,
    messages_ready: u64,
    messages_ready_details: Details,
    messages_unacknowledged: u64,
    messages_unacknowledged_details: Details,
}

/// Since the start.
#[derive(Serialize, ToSchema)]
struct MessageTotals {
    publish: u64,
    publish_details: Details,
    confirm: u64,
    confirm_details: Details,
    deliver_get: u64,
    deliver_get_details: Details,
    /// Also the deliveries that needed no acknowledgement.
    ack: u64,
    ack_details: Details,
    redeliver: u64,
    redeliver_details: Details,
    /// Also those that were returned to their publishers.
    drop_unroutable: u64,
    drop_unroutable_details: Details,
}

#[derive(Serialize, ToSchema)]
struct DiskSpace {
    free_bytes: u64,
    /// What new messages may take before they are refused.
    room_bytes: u64,
    total_bytes: u64,
}

#[derive(Serialize, ToSchema)]
struct WebContext {
    node: String,
    description: &'static str,
    path: &'static str,
    ip: String,
    port: String,
}

/// Totals, rates and their recent past
#[utoipa::path(get, path = "/api/overview", params(Sampling, Columns), responses((status = 200, body = Overview)))]
async fn show(
    caller: Caller,
    State(api): State<Api>,
    Query(sampling): Query<Sampling>,
    Query(columns): Query<Columns>,
) -> Result<Response> {
    let ask = |host: Arc<VirtualHost>| async move { host.totals().await };
    let answers = survey::those_that_answer(caller.hosts(), ask).await;
    let (hosts, totals): (Vec<_>, Vec<_>) = answers.into_iter().unzip();
    let mut now = HostCounts::default();
    totals.iter().for_each(|totals| now.add(&totals.into()));
    let sum = |count: fn(&Totals) -> u64| totals.iter().map(count).sum();
    let readings = api.node.hosts.readings(&hosts, now);
    let length = |count: fn(&HostCounts) -> u64| Details::of(&readings, sampling.lengths(), count);
    let flow = |count: fn(&HostCounts) -> u64| {
        Details::of(&readings, sampling.messages(), count).never_falling()
    };

    let connection_count = connections::count(&caller).await;
    let space = disk::space(&caller.broker).await?;
    let room_bytes = match totals.iter().map(|it| it.disk_room.new_bytes).min() {
        Some(bytes) => bytes,
        None => health::room_bytes(&caller.broker).await.unwrap_or(space.free_bytes),
    };
    let name = node::own_name(&caller.broker);
    let listeners =
        if caller.has(Role::Monitoring) { api.node.named_listeners(&name) } else { Vec::new() };
    let web = listeners.iter().filter(|listener| listener.protocol.starts_with("http"));
    let contexts = web.map(WebContext::of).collect();
    Ok(columns.of(Overview {
        product_name: PRODUCT,
        product_version: env!("CARGO_PKG_VERSION"),
        rabbitmq_version: RABBITMQ_VERSION,
        management_version: RABBITMQ_VERSION,
        cluster_name: node::name_of_cluster(&caller.broker),
        node: name,
        uptime: waybill_server::now().millis_since(caller.broker.started_at()),
        rates_mode: "basic",
        default_queue_type: "classic",
        exchange_types: ExchangeKind::NAMES
            .map(|(_, name)| ExchangeType { name, enabled: true })
            .into(),
        object_totals: ObjectTotals {
            connections: connection_count,
            channels: sum(|it| it.channels),
            consumers: sum(|it| it.consumers),
            exchanges: sum(|it| it.exchanges + 1),
            queues: sum(|it| it.queues),
        },
        queue_totals: QueueTotals {
            messages: now.waiting + now.in_flight,
            messages_details: length(|it| it.waiting + it.in_flight),
            messages_ready: now.ready,
            messages_ready_details: length(|it| it.ready),
            messages_unacknowledged: now.in_flight,
            messages_unacknowledged_details: length(|it| it.in_flight),
        },
        message_stats: MessageTotals {
            publish: now.published,
            publish_details: flow(|it| it.published),
            confirm: now.confirmed,
            confirm_details: flow(|it| it.confirmed),
            deliver_get: now.delivered,
            deliver_get_details: flow(|it| it.delivered),
            ack: now.acknowledged,
            ack_details: flow(|it| it.acknowledged),
            redeliver: now.redelivered,
            redeliver_details: flow(|it| it.redelivered),
            drop_unroutable: now.unroutable,
            drop_unroutable_details: flow(|it| it.unroutable),
        },
        disk: DiskSpace {
            free_bytes: space.free_bytes,
            room_bytes,
            total_bytes: space.total_bytes,
        },
        listeners,
        contexts,
    }))
}

impl WebContext {
    fn of(listener: &Listener) -> Self {
        let (ip, port) = (listener.ip_address.clone(), listener.port.to_string());
        Self {
            node: listener.node.clone(),
            description: "Waybill's console and API",
            path: "/",
            ip,
            port,
        }
    }
}
