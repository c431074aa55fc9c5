//! Permissions and topic permissions.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_server::{Directory, Edit, Permission, TopicPermission};

use super::{administer, fields, users};
use crate::Api;
use crate::auth::{Act, Caller, Role};
use crate::blocking::blocking;
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path, Query};
use crate::listing::Listing;
use crate::openapi::moved;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list))
        .routes(moved(routes!(list), "/api/users/{name}/permissions"))
        .routes(moved(routes!(list), "/api/vhosts/{vhost}/permissions"))
        .routes(routes!(show, put, delete))
        .routes(routes!(list_topics))
        .routes(moved(routes!(list_topics), "/api/users/{name}/topic-permissions"))
        .routes(moved(routes!(list_topics), "/api/vhosts/{vhost}/topic-permissions"))
        .routes(routes!(show_topics, put_topic, delete_topics))
        .routes(moved(routes!(delete_topics), "/api/topic-permissions/{vhost}/{user}/{exchange}"))
}

/// Regular expressions for the names of queues and exchanges.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PermissionEntry {
    #[serde(alias = "username")]
    user: Option<String>,
    vhost: Option<String>,
    configure: String,
    write: String,
    read: String,
}

/// Regular expressions for the routing keys of one topic exchange.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TopicPermissionEntry {
    #[serde(alias = "username")]
    user: Option<String>,
    vhost: Option<String>,
    exchange: String,
    write: String,
    read: String,
}

/// What a path has of these.
#[derive(Default, Deserialize)]
pub struct Subject {
    vhost: Option<String>,
    #[serde(alias = "name")]
    user: Option<String>,
    exchange: Option<String>,
}

impl PermissionEntry {
    pub fn edit(self, path: &Subject) -> Result<Edit> {
        let Self { user, vhost, configure, write, read } = self;
        let (vhost, user) = path.complete(vhost, user)?;
        Ok(Edit::PutPermission { vhost, user, permission: Permission { configure, write, read } })
    }
}

impl TopicPermissionEntry {
    pub fn edit(self, path: &Subject) -> Result<Edit> {
        let Self { user, vhost, exchange, write, read } = self;
        let (vhost, user) = path.complete(vhost, user)?;
        Ok(Edit::PutTopicPermission {
            vhost,
            user,
            exchange,
            topic: TopicPermission { write, read },
        })
    }
}

impl Subject {
    pub fn permissions(&self, directory: &Directory) -> Vec<PermissionEntry> {
        let (mut entries, everything) = (Vec::new(), Permission::everything());
        for (user, stored) in users::all(directory) {
            let granted: Vec<(&str, &Permission)> = match &stored {
                _ if !self.has_user(&user) => continue,
                None => directory.hosts().map(|(vhost, _)| (vhost, &everything)).collect(),
                Some(stored) => (stored.grants.iter())
                    .filter_map(|(vhost, grant)| Some((vhost.as_str(), grant.permission.as_ref()?)))
                    .collect(),
            };
            for (vhost, permission) in granted.into_iter().filter(|it| self.has_vhost(it.0)) {
                let Permission { configure, write, read } = permission.clone();
                let (user, vhost) = (Some(user.to_string()), Some(vhost.to_owned()));
                entries.push(PermissionEntry { user, vhost, configure, write, read });
            }
        }
        entries
    }

    pub fn topic_permissions(&self, directory: &Directory) -> Vec<TopicPermissionEntry> {
        let mut entries = Vec::new();
        for (user, stored) in directory.stored_users().filter(|(user, _)| self.has_user(user)) {
            for (vhost, grant) in stored.grants.iter().filter(|(vhost, _)| self.has_vhost(vhost)) {
                for (exchange, TopicPermission { write, read }) in grant.topics.clone() {
                    let (user, vhost) = (Some(user.to_string()), Some(vhost.clone()));
                    entries.push(TopicPermissionEntry { user, vhost, exchange, write, read });
                }
            }
        }
        entries
    }

    fn has_user(&self, name: &str) -> bool {
        self.user.as_deref().is_none_or(|user| user == name)
    }

    fn has_vhost(&self, name: &str) -> bool {
        self.vhost.as_deref().is_none_or(|vhost| vhost == name)
    }

    fn complete(&self, vhost: Option<String>, user: Option<String>) -> Result<(String, String)> {
        let vhost = fields::name("vhost", vhost, self.vhost.as_deref())?;
        Ok((vhost, fields::name("user", user, self.user.as_deref())?))
    }

    async fn look_up<T: Send + 'static>(
        self,
        caller: &Caller,
        find: fn(&Self, &Directory) -> Vec<T>,
    ) -> Result<Vec<T>> {
        caller.require(Role::Administrator)?;
        let directory: Arc<Directory> = caller.broker.directory();
        self.vhost.as_deref().map(|vhost| caller.host(vhost)).transpose()?;
        if let Some(user) = self.user.as_deref().filter(|user| !directory.has_user(user)) {
            return Err(ApiError::not_found("user", user));
        }
        blocking(move || find(&self, &directory)).await
    }

    fn act(&self, action: &'static str, details: serde_json::Value) -> Act<'_> {
        let target = self.user.as_deref().unwrap_or_default();
        Act { action, vhost: self.vhost.as_deref(), target, details }
    }
}

/// Permissions. `name` filters by user
#[utoipa::path(get, path = "/api/permissions", params(Listing), responses((status = 200, body = [PermissionEntry])))]
async fn list(
    caller: Caller,
    Path(path): Path<Subject>,
    Query(listing): Query<Listing>,
) -> Result<Response> {
    let entries = path.look_up(&caller, Subject::permissions).await?;
    listing.respond(entries, |it| it.user.as_deref().unwrap_or_default(), Clone::clone).await
}

/// A user's permission in a virtual host
#[utoipa::path(get, path = "/api/permissions/{vhost}/{user}", responses((status = 200, body = PermissionEntry)))]
async fn show(caller: Caller, Path(path): Path<Subject>) -> Result<Json<PermissionEntry>> {
    let missing =
        ApiError::not_found("permission for user", path.user.as_deref().unwrap_or_default());
    path.look_up(&caller, Subject::permissions).await?.pop().map(Json).ok_or(missing)
}

/// Set it. If that may take anything away, the user's connections there are closed
#[utoipa::path(put, path = "/api/permissions/{vhost}/{user}", request_body = PermissionEntry,
    responses((status = 201), (status = 204)))]
async fn put(
    caller: Caller,
    Path(path): Path<Subject>,
    Json(wanted): Json<PermissionEntry>,
) -> Result<StatusCode> {
    let details =
        json!({"configure": wanted.configure, "write": wanted.write, "read": wanted.read});
    let edits = wanted.edit(&path).map(|edit| vec![edit]);
    administer(&caller, path.act("permission.set", details), edits).await
}

/// Remove it, and close the user's connections there
#[utoipa::path(delete, path = "/api/permissions/{vhost}/{user}", responses((status = 204)))]
async fn delete(caller: Caller, Path(path): Path<Subject>) -> Result<StatusCode> {
    let edits =
        path.complete(None, None).map(|(vhost, user)| vec![Edit::DeletePermission { vhost, user }]);
    administer(&caller, path.act("permission.clear", json!({})), edits).await
}

/// Topic permissions. `name` filters by user
#[utoipa::path(get, path = "/api/topic-permissions", params(Listing),
    responses((status = 200, body = [TopicPermissionEntry])))]
async fn list_topics(
    caller: Caller,
    Path(path): Path<Subject>,
    Query(listing): Query<Listing>,
) -> Result<Response> {
    let entries = path.look_up(&caller, Subject::topic_permissions).await?;
    listing.respond(entries, |it| it.user.as_deref().unwrap_or_default(), Clone::clone).await
}

/// A user's topic permissions in a virtual host
#[utoipa::path(get, path = "/api/topic-permissions/{vhost}/{user}",
    responses((status = 200, body = [TopicPermissionEntry])))]
async fn show_topics(
    caller: Caller,
    Path(path): Path<Subject>,
) -> Result<Json<Vec<TopicPermissionEntry>>> {
    let missing =
        ApiError::not_found("topic permission for user", path.user.as_deref().unwrap_or_default());
    let entries = path.look_up(&caller, Subject::topic_permissions).await?;
    if entries.is_empty() { Err(missing) } else { Ok(Json(entries)) }
}

/// Set the one for an exchange
#[utoipa::path(put, path = "/api/topic-permissions/{vhost}/{user}", request_body = TopicPermissionEntry,
    responses((status = 201), (status = 204)))]
async fn put_topic(
    caller: Caller,
    Path(path): Path<Subject>,
    Json(wanted): Json<TopicPermissionEntry>,
) -> Result<StatusCode> {
    let details = json!({"exchange": wanted.exchange, "write": wanted.write, "read": wanted.read});
    let edits = wanted.edit(&path).map(|edit| vec![edit]);
    administer(&caller, path.act("topic-permission.set", details), edits).await
}

/// Remove them, which lifts their restrictions
#[utoipa::path(delete, path = "/api/topic-permissions/{vhost}/{user}", responses((status = 204)))]
async fn delete_topics(caller: Caller, Path(path): Path<Subject>) -> Result<StatusCode> {
    let (exchange, details) = (path.exchange.clone(), json!({"exchange": path.exchange}));
    let edit = |(vhost, user)| vec![Edit::DeleteTopicPermissions { vhost, user, exchange }];
    administer(
        &caller,
        path.act("topic-permission.clear", details),
        path.complete(None, None).map(edit),
    )
    .await
}
