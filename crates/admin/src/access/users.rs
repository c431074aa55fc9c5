//! Users.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_server::{
    ADMINISTRATOR, Directory, Edit, EditError, HashError, NewPassword, Password, User,
};

use super::{administer, fields};
use crate::Api;
use crate::auth::{Act, Caller, Role};
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path, Query};
use crate::listing::Listing;
use crate::values::Object;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list))
        .routes(routes!(list_without_permissions))
        .routes(routes!(show, put, delete))
        .routes(routes!(delete_many))
}

#[derive(Serialize, ToSchema)]
pub struct UserView {
    name: String,
    /// Empty for a user without a password, and for one from the settings.
    password_hash: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    hashing_algorithm: Option<&'static str>,
    tags: Vec<String>,
    /// `stored`, or `settings` for `guest` and the setting `user`.
    source: &'static str,
}

/// A field that is left out stays as it is.
#[derive(Deserialize, ToSchema)]
pub struct UserDeclaration {
    name: Option<String>,
    /// An empty one leaves only a client certificate to log in with.
    password: Option<String>,
    password_hash: Option<String>,
    hashing_algorithm: Option<String>,
    #[serde(default, deserialize_with = "fields::tags")]
    tags: Option<Vec<String>>,
    #[serde(flatten)]
    #[schema(ignore)]
    others: Object,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct UserNames {
    users: Vec<String>,
}

impl UserView {
    /// A user without a record comes from the settings.
    pub fn of(name: &str, stored: Option<&User>) -> Self {
        let (hash, hashing_algorithm) =
            stored.and_then(|it| Some(it.password.as_ref()?.export())).unzip();
        Self {
            name: name.to_owned(),
            password_hash: hash.unwrap_or_default(),
            hashing_algorithm,
            tags: stored.map_or_else(|| vec![ADMINISTRATOR.into()], |user| user.tags.clone()),
            source: if stored.is_some() { "stored" } else { "settings" },
        }
    }
}

impl UserDeclaration {
    pub fn take_unmet(&mut self) -> Vec<ApiError> {
        // What was read can be put back.
        self.others.remove("source");
        fields::unmet(&self.others).collect()
    }

    pub fn edit(self, in_path: Option<&str>) -> Result<Edit> {
        let is_given = self.password.is_some() || self.password_hash.is_some();
        let filled = |text: Option<String>| text.filter(|text| !text.is_empty());
        let password = match (filled(self.password), filled(self.password_hash)) {
            (Some(_), Some(_)) => {
                return Err(ApiError::bad_field("password_hash", "it cannot go with a password"));
            }
            (Some(plain), None) => Some(NewPassword::Plain(plain)),
            (None, Some(hash)) => {
                let imported = Password::import(&hash, filled(self.hashing_algorithm).as_deref());
                Some(NewPassword::Hashed(imported.map_err(name_the_field)?))
            }
            (None, None) => is_given.then_some(NewPassword::None),
        };
        Ok(Edit::PutUser {
            name: fields::name("name", self.name, in_path)?,
            password,
            tags: self.tags,
        })
    }
}

fn name_the_field(error: HashError) -> ApiError {
    match error {
        HashError::UnknownAlgorithm => ApiError::bad_field("hashing_algorithm", error),
        HashError::BadDigest(_) | HashError::BadArgon2 => {
            ApiError::bad_field("password_hash", error)
        }
    }
}

/// Stored or not, in the order of their names.
pub fn all(directory: &Directory) -> Vec<(Arc<str>, Option<Arc<User>>)> {
    let stored = directory.stored_users().map(|(name, user)| (name.clone(), Some(user.clone())));
    let mut users: Vec<_> = stored.collect();
    for name in directory.users_from_settings() {
        users.insert(users.partition_point(|(other, _)| other < name), (name.clone(), None));
    }
    users
}

/// Users
#[utoipa::path(get, path = "/api/users", params(Listing), responses((status = 200, body = [UserView])))]
async fn list(caller: Caller, Query(listing): Query<Listing>) -> Result<Response> {
    caller.require(Role::Administrator)?;
    let users = all(&caller.broker.directory());
    listing.respond(users, |user| &user.0, |(name, user)| UserView::of(name, user.as_deref())).await
}

/// The users who may enter no virtual host
#[utoipa::path(get, path = "/api/users/without-permissions", params(Listing), responses((status = 200, body = [UserView])))]
async fn list_without_permissions(
    caller: Caller,
    Query(listing): Query<Listing>,
) -> Result<Response> {
    caller.require(Role::Administrator)?;
    let has_none = |user: &User| user.grants.values().all(|grant| grant.permission.is_none());
    let mut users = all(&caller.broker.directory());
    users.retain(|(_, user)| user.as_deref().is_some_and(has_none));
    listing.respond(users, |user| &user.0, |(name, user)| UserView::of(name, user.as_deref())).await
}

/// A user
#[utoipa::path(get, path = "/api/users/{name}", responses((status = 200, body = UserView)))]
async fn show(caller: Caller, Path(name): Path<String>) -> Result<Json<UserView>> {
    caller.require(Role::Administrator)?;
    let directory = caller.broker.directory();
    let view = || Json(UserView::of(&name, directory.stored_user(&name).map(|user| &**user)));
    directory.has_user(&name).then(view).ok_or_else(|| ApiError::not_found("user", &name))
}

/// Add or change a user. A new password ends the connections and sessions that used the old one
#[utoipa::path(put, path = "/api/users/{name}", request_body = UserDeclaration,
    responses((status = 201), (status = 204)))]
async fn put(
    caller: Caller,
    Path(name): Path<String>,
    Json(mut wanted): Json<UserDeclaration>,
) -> Result<StatusCode> {
    let sets_password = wanted.password.is_some() || wanted.password_hash.is_some();
    let details = json!({"tags": wanted.tags, "sets_password": sets_password});
    let edit = wanted.take_unmet().pop().map_or_else(|| wanted.edit(Some(&name)), Err);
    let act = Act { action: "user.set", vhost: None, target: &name, details };
    administer(&caller, act, edit.map(|edit| vec![edit])).await
}

/// Delete a user, and end that user's connections and sessions
#[utoipa::path(delete, path = "/api/users/{name}", responses((status = 204)))]
async fn delete(caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    let act = Act { action: "user.delete", vhost: None, target: &name, details: json!({}) };
    administer(&caller, act, Ok(vec![Edit::DeleteUser { name: name.clone() }])).await
}

/// Delete those of these users that exist
#[utoipa::path(post, path = "/api/users/bulk-delete", request_body = UserNames, responses((status = 204)))]
async fn delete_many(
    caller: Caller,
    Json(UserNames { users }): Json<UserNames>,
) -> Result<StatusCode> {
    let details = json!({"users": users});
    let work = async {
        caller.require(Role::Administrator)?;
        let directory = caller.broker.directory();
        if let Some(name) = users.iter().find(|name| directory.is_from_settings(name)) {
            return Err(EditError::FromSettings(name.clone()).into());
        }
        caller
            .broker
            .edit(users.into_iter().map(|name| Edit::DeleteUser { name }).collect())
            .await?;
        Ok(StatusCode::NO_CONTENT)
    };
    caller.audited(Act { action: "user.delete", vhost: None, target: "", details }, work).await
}
