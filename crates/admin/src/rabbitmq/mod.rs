//! The routes of RabbitMQ's management API, in its shapes.

mod bindings;
mod channels;
mod connections;
mod consumers;
mod declarations;
mod definitions;
mod exchanges;
mod get;
mod health;
mod node;
mod overview;
mod policies;
mod publish;
mod queue_view;
mod queues;
mod rates;
mod whereabouts;

use std::cmp::Ordering;
use std::sync::Arc;

use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use waybill_server::{HostGone, VirtualHost};

pub use self::node::Node;
pub use self::whereabouts::Whereabouts;
use crate::blocking::blocking;
use crate::error::Result;
use crate::{Api, survey};

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .merge(bindings::routes())
        .merge(channels::routes())
        .merge(connections::routes())
        .merge(consumers::routes())
        .merge(definitions::routes())
        .merge(exchanges::routes())
        .merge(get::routes())
        .merge(health::routes())
        .merge(node::routes())
        .merge(overview::routes())
        .merge(policies::routes())
        .merge(publish::routes())
        .merge(queues::routes())
}

fn status_of_put(existed: bool) -> StatusCode {
    if existed { StatusCode::NO_CONTENT } else { StatusCode::CREATED }
}

/// The items of several hosts, each with its host's name, in the order of hosts and then `order`.
async fn gather<T: Send + 'static, F: Future<Output = Result<Vec<T>, HostGone>>>(
    hosts: Vec<Arc<VirtualHost>>,
    ask: impl Fn(Arc<VirtualHost>) -> F,
    order: fn(&T, &T) -> Ordering,
) -> Result<Vec<(Arc<str>, T)>> {
    let surveys = survey::each(hosts, ask).await?;
    let in_order = move |(host, mut items): (Arc<VirtualHost>, Vec<T>)| {
        let vhost = Arc::<str>::from(host.name());
        items.sort_unstable_by(order);
        items.into_iter().map(move |item| (vhost.clone(), item))
    };
    blocking(move || surveys.into_iter().flat_map(in_order).collect()).await
}
