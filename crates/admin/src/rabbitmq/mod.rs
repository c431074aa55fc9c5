//! The routes of RabbitMQ's management API, in its shapes.

mod node;

use utoipa_axum::router::OpenApiRouter;

pub use self::node::Node;
use crate::Api;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
}
