//! `/api/xa`: the branches of distributed transactions that are in doubt, and an operator's decision.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_model::survey::{BranchSurvey, Verdict};
use waybill_model::{BranchProblem, BranchStep, Error, Request, Time, text_of_bytes};
use waybill_server::{OperatorError, VirtualHost, now};

use crate::auth::{Act, Caller, Role};
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path, Query};
use crate::listing::{self, Listing};
use crate::values::text_of_time;
use crate::{Api, survey};

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(of_all))
        .routes(routes!(of_host))
        .routes(routes!(commit))
        .routes(routes!(roll_back))
        .routes(routes!(forget))
}

#[derive(Clone, Serialize, ToSchema)]
struct Branch {
    vhost: String,
    /// The format id, and the global id and the branch qualifier in hexadecimal, with dots between.
    xid: String,
    state: BranchState,
    /// Who prepared it.
    user: String,
    prepared_at: String,
    age_ms: u64,
    /// The messages that a commit sends.
    sends: u64,
    /// The messages that a commit acknowledges.
    acknowledges: u64,
    /// The queues that those are in.
    queues: Vec<String>,
    decided_by: Option<String>,
    decided_at: Option<String>,
}

/// The last two are an operator's decision, of which the coordinator has yet to learn.
#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum BranchState {
    InDoubt,
    Committed,
    RolledBack,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Decision {
    /// For the audit log.
    reason: Option<String>,
}

impl Branch {
    fn of(vhost: &str, survey: BranchSurvey, now: Time) -> Self {
        let BranchSurvey { name, user, prepared_at, sends, locks, verdict } = survey;
        Self {
            vhost: vhost.into(),
            xid: text_of_bytes(&name),
            state: match verdict {
                None => BranchState::InDoubt,
                Some(Verdict { commits: true, .. }) => BranchState::Committed,
                Some(Verdict { commits: false, .. }) => BranchState::RolledBack,
            },
            user,
            prepared_at: text_of_time(prepared_at),
            age_ms: now.millis_since(prepared_at),
            sends,
            acknowledges: locks.iter().map(|(_, count)| count).sum(),
            queues: locks.into_iter().map(|(queue, _)| queue).collect(),
            decided_at: verdict.as_ref().map(|verdict| text_of_time(verdict.at)),
            decided_by: verdict.map(|verdict| verdict.by),
        }
    }
}

/// The prepared branches of all virtual hosts, the oldest first
#[utoipa::path(get, path = "/api/xa", tag = "xa", operation_id = "list_branches", params(Listing),
    responses((status = 200, body = [Branch])))]
async fn of_all(caller: Caller, Query(listing): Query<Listing>) -> Result<Response> {
    list(&caller, None, listing).await
}

/// The prepared branches of a virtual host
#[utoipa::path(get, path = "/api/xa/{vhost}", tag = "xa", operation_id = "list_vhost_branches",
    params(("vhost" = String, Path), Listing), responses((status = 200, body = [Branch])))]
async fn of_host(
    caller: Caller,
    Path(vhost): Path<String>,
    Query(listing): Query<Listing>,
) -> Result<Response> {
    list(&caller, Some(&vhost), listing).await
}

/// Commit a branch in its coordinator's place
#[utoipa::path(post, path = "/api/xa/{vhost}/{xid}/commit", tag = "xa", operation_id = "commit_branch",
    params(("vhost" = String, Path), ("xid" = String, Path)), request_body = Decision,
    responses((status = 204, description = "Stored")))]
async fn commit(
    caller: Caller,
    Path((vhost, xid)): Path<(String, String)>,
    Json(Decision { reason }): Json<Decision>,
) -> Result<StatusCode> {
    let act = Act {
        action: "xa.commit",
        vhost: Some(&vhost),
        target: &xid,
        details: json!({"reason": reason}),
    };
    caller
        .audited(act, take_step(&caller, &vhost, &xid, BranchStep::Overrule { commits: true }))
        .await
}

/// Roll a branch back in its coordinator's place
#[utoipa::path(post, path = "/api/xa/{vhost}/{xid}/rollback", tag = "xa", operation_id = "roll_back_branch",
    params(("vhost" = String, Path), ("xid" = String, Path)), request_body = Decision,
    responses((status = 204, description = "Stored")))]
async fn roll_back(
    caller: Caller,
    Path((vhost, xid)): Path<(String, String)>,
    Json(Decision { reason }): Json<Decision>,
) -> Result<StatusCode> {
    let act = Act {
        action: "xa.rollback",
        vhost: Some(&vhost),
        target: &xid,
        details: json!({"reason": reason}),
    };
    caller
        .audited(act, take_step(&caller, &vhost, &xid, BranchStep::Overrule { commits: false }))
        .await
}

/// Forget an operator's decision, if no coordinator will ever ask for it
#[utoipa::path(delete, path = "/api/xa/{vhost}/{xid}", tag = "xa", operation_id = "forget_branch",
    params(("vhost" = String, Path), ("xid" = String, Path)),
    responses((status = 204, description = "Stored")))]
async fn forget(caller: Caller, Path((vhost, xid)): Path<(String, String)>) -> Result<StatusCode> {
    let act = Act { action: "xa.forget", vhost: Some(&vhost), target: &xid, details: json!({}) };
    caller.audited(act, take_step(&caller, &vhost, &xid, BranchStep::Forget)).await
}

async fn list(caller: &Caller, vhost: Option<&str>, listing: Listing) -> Result<Response> {
    let _turn = listing::turn().await?;
    let ask = |host: Arc<VirtualHost>| async move { host.branches().await };
    let mut listed = Vec::new();
    for (host, branches) in survey::each(caller.hosts_named(vhost)?, ask).await? {
        let now = now();
        listed.extend(branches.into_iter().map(|survey| Branch::of(host.name(), survey, now)));
    }
    listed.sort_by(|a, b| a.prepared_at.cmp(&b.prepared_at));
    listing.respond(listed, |branch| &branch.xid, Branch::clone).await
}

async fn take_step(
    caller: &Caller,
    vhost: &str,
    xid: &str,
    step: BranchStep,
) -> Result<StatusCode> {
    caller.require(Role::Administrator)?;
    let conflict = |reason| ApiError::new(StatusCode::CONFLICT, "refused", reason);
    match caller.operator_for_role(vhost)?.request(Request::Branch { name: xid.into(), step }).await
    {
        Ok(_) => Ok(StatusCode::NO_CONTENT),
        Err(OperatorError::Refused(error @ Error::Branch { problem, .. })) => Err(match problem {
            BranchProblem::Unknown => error.into(),
            BranchProblem::Exists => {
                conflict("the branch is in doubt: commit it or roll it back first".into())
            }
            _ => conflict(error.to_string()),
        }),
        Err(error) => Err(error.into()),
    }
}
