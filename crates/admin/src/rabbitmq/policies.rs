//! Listing, setting and clearing policies.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::Response;
use serde_json::json;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_model::{Policy, Request};
use waybill_server::VirtualHost;

use super::declarations::{PolicyDeclaration, fill};
use super::{gather, status_of_put};
use crate::Api;
use crate::auth::{Act, Caller, Role};
use crate::blocking::blocking;
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path, Query, Scope};
use crate::listing::Listing;
use crate::openapi::moved;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list))
        .routes(moved(routes!(list), "/api/policies/{vhost}"))
        .routes(routes!(show, set, clear))
}

/// Policies
#[utoipa::path(get, path = "/api/policies", params(Listing), responses((status = 200, body = [PolicyDeclaration])))]
async fn list(
    caller: Caller,
    Path(scope): Path<Scope>,
    Query(listing): Query<Listing>,
) -> Result<Response> {
    let hosts = caller.hosts_named(scope.vhost.as_deref())?;
    let survey = |host: Arc<VirtualHost>| async move { host.policies().await };
    let policies = gather(hosts, survey, |a, b| a.name.cmp(&b.name)).await?;
    listing
        .respond(policies, |it| &it.1.name, |(vhost, it)| PolicyDeclaration::of(Some(vhost), it))
        .await
}

/// A policy
#[utoipa::path(get, path = "/api/policies/{vhost}/{name}", responses((status = 200, body = PolicyDeclaration)))]
async fn show(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
) -> Result<Json<PolicyDeclaration>> {
    caller.require(Role::Policymaker)?;
    let policy = named(&*caller.host(&vhost)?, &name).await?;
    let policy = policy.ok_or_else(|| ApiError::not_found("policy", &name))?;
    Ok(Json(PolicyDeclaration::of(Some(&vhost), &policy)))
}

/// Set a policy, which takes effect on the queues and exchanges that exist
#[utoipa::path(put, path = "/api/policies/{vhost}/{name}", request_body = PolicyDeclaration,
    responses((status = 201), (status = 204, description = "It has replaced one of that name.")))]
async fn set(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Json(mut wanted): Json<PolicyDeclaration>,
) -> Result<StatusCode> {
    fill("vhost", &mut wanted.vhost, &vhost)?;
    fill("name", &mut wanted.name, &name)?;
    let act =
        Act { action: "policy.set", vhost: Some(&vhost), target: &name, details: json!(wanted) };
    let work = async {
        caller.require(Role::Policymaker)?;
        let mut operator = caller.operator_for_role(&vhost)?;
        let policy = blocking(move || wanted.spec()).await??;
        let existed = named(&*caller.host(&vhost)?, &name).await?.is_some();
        operator.request(Request::SetPolicy(policy)).await?;
        Ok(status_of_put(existed))
    };
    caller.audited(act, work).await
}

/// Remove a policy
#[utoipa::path(delete, path = "/api/policies/{vhost}/{name}", responses((status = 204)))]
async fn clear(caller: Caller, Path((vhost, name)): Path<(String, String)>) -> Result<StatusCode> {
    let act =
        Act { action: "policy.clear", vhost: Some(&vhost), target: &name, details: json!({}) };
    let work = async {
        caller.require(Role::Policymaker)?;
        caller
            .operator_for_role(&vhost)?
            .request(Request::ClearPolicy { name: name.clone() })
            .await?;
        Ok(StatusCode::NO_CONTENT)
    };
    caller.audited(act, work).await
}

async fn named(host: &VirtualHost, name: &str) -> Result<Option<Arc<Policy>>> {
    Ok(host.policies().await?.into_iter().find(|policy| policy.name == name))
}
