//! Virtual hosts.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_server::{Edit, HostRecord, Permission, VirtualHost};

use super::{administer, fields};
use crate::Api;
use crate::auth::{Act, Caller};
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path, Query};
use crate::listing::Listing;
use crate::rabbitmq::Whereabouts;
use crate::values::Object;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(list)).routes(routes!(show, put, delete))
}

#[derive(Clone, Serialize, ToSchema)]
pub struct VhostView {
    name: String,
    description: String,
    tags: Vec<String>,
    /// The same two again, where RabbitMQ's definitions have them.
    #[schema(value_type = Object)]
    metadata: serde_json::Value,
    /// Only in a cluster: the node that runs it, unless none does.
    #[serde(skip_serializing_if = "Option::is_none")]
    leader: Option<String>,
    /// Only in a cluster: each node with a copy, as `running`, `nodedown`, or `stopped` without a leader.
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster_state: Option<BTreeMap<String, &'static str>>,
}

/// A field that is left out stays as it is.
#[derive(Deserialize, ToSchema)]
pub struct VhostDeclaration {
    name: Option<String>,
    description: Option<String>,
    #[serde(default, deserialize_with = "fields::tags")]
    tags: Option<Vec<String>>,
    #[schema(ignore)]
    metadata: Option<Metadata>,
    #[serde(flatten)]
    #[schema(ignore)]
    others: Object,
}

#[derive(Deserialize, ToSchema)]
struct Metadata {
    description: Option<String>,
    #[serde(default, deserialize_with = "fields::tags")]
    tags: Option<Vec<String>>,
    #[serde(flatten)]
    #[schema(ignore)]
    others: Object,
}

impl VhostView {
    pub fn of(name: &str, HostRecord { description, tags, .. }: &HostRecord) -> Self {
        let metadata = json!({"description": description, "tags": tags});
        Self {
            name: name.to_owned(),
            description: description.clone(),
            tags: tags.clone(),
            metadata,
            leader: None,
            cluster_state: None,
        }
    }

    /// With where it runs. `None` if it has just been deleted.
    fn of_running(caller: &Caller, host: &VirtualHost) -> Option<Self> {
        let mut view = Self::of(host.name(), caller.broker.directory().host(host.name())?);
        if let Some(Whereabouts { leader, members, online }) = Whereabouts::of(&caller.broker, host)
        {
            let up = if leader.is_some() { "running" } else { "stopped" };
            let state = |node: &String| if online.contains(node) { up } else { "nodedown" };
            view.cluster_state = Some(members.iter().map(|it| (it.clone(), state(it))).collect());
            view.leader = leader;
        }
        Some(view)
    }
}

impl VhostDeclaration {
    pub fn take_unmet(&mut self) -> Vec<ApiError> {
        if let Some(metadata) = &mut self.metadata {
            self.others.append(&mut metadata.others);
        }
        fields::unmet(&self.others).collect()
    }

    pub fn edit(self, in_path: Option<&str>) -> Result<Edit> {
        let (description, tags) =
            self.metadata.map(|it| (it.description, it.tags)).unwrap_or_default();
        Ok(Edit::PutHost {
            name: fields::name("name", self.name, in_path)?,
            description: self.description.or(description),
            tags: self.tags.or(tags),
        })
    }
}

/// The virtual hosts that the user may see
#[utoipa::path(get, path = "/api/vhosts", params(Listing), responses((status = 200, body = [VhostView])))]
async fn list(caller: Caller, Query(listing): Query<Listing>) -> Result<Response> {
    let views = caller.hosts().iter().filter_map(|it| VhostView::of_running(&caller, it)).collect();
    listing.respond(views, |view| &view.name, VhostView::clone).await
}

/// A virtual host
#[utoipa::path(get, path = "/api/vhosts/{vhost}", responses((status = 200, body = VhostView)))]
async fn show(caller: Caller, Path(name): Path<String>) -> Result<Json<VhostView>> {
    let view = VhostView::of_running(&caller, &*caller.host(&name)?);
    view.map(Json).ok_or_else(|| ApiError::not_found("vhost", &name))
}

/// Add or change a virtual host. A stored user who adds one gets all permissions in it
#[utoipa::path(put, path = "/api/vhosts/{vhost}", request_body = VhostDeclaration,
    responses((status = 201), (status = 204)))]
async fn put(
    caller: Caller,
    Path(name): Path<String>,
    Json(mut wanted): Json<VhostDeclaration>,
) -> Result<StatusCode> {
    let details = json!({"description": wanted.description, "tags": wanted.tags});
    let edit = wanted.take_unmet().pop().map_or_else(|| wanted.edit(Some(&name)), Err);
    let grant = caller.broker.host(&name).is_none().then(|| Edit::PutPermission {
        vhost: name.clone(),
        user: caller.user.to_string(),
        permission: Permission::everything(),
    });
    let act = Act { action: "vhost.set", vhost: Some(&name), target: &name, details };
    administer(&caller, act, edit.map(|edit| [edit].into_iter().chain(grant).collect())).await
}

/// Delete a virtual host with all its messages, and close its connections
#[utoipa::path(delete, path = "/api/vhosts/{vhost}", responses((status = 204)))]
async fn delete(caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    let act = Act { action: "vhost.delete", vhost: Some(&name), target: &name, details: json!({}) };
    administer(&caller, act, Ok(vec![Edit::DeleteHost { name: name.clone() }])).await
}
