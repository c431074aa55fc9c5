//! Virtual hosts.

use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_server::{Edit, HostRecord, Permission};

use super::{administer, fields};
use crate::Api;
use crate::auth::{Act, Caller};
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path, Query};
use crate::listing::Listing;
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
        }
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
    let (directory, hosts) = (caller.broker.directory(), caller.hosts());
    let views =
        hosts.iter().filter_map(|it| Some(VhostView::of(it.name(), directory.host(it.name())?)));
    listing.respond(views.collect(), |view| &view.name, VhostView::clone).await
}

/// A virtual host
#[utoipa::path(get, path = "/api/vhosts/{vhost}", responses((status = 200, body = VhostView)))]
async fn show(caller: Caller, Path(name): Path<String>) -> Result<Json<VhostView>> {
    caller.host(&name)?;
    let view = caller.broker.directory().host(&name).map(|host| VhostView::of(&name, host));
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
