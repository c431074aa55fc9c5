//! Listing, declaring and deleting exchanges.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_model::survey::ExchangeSurvey;
use waybill_model::{ExchangeKind, ExchangeSpec, Request, Table};
use waybill_server::VirtualHost;

use super::declarations::{ExchangeDeclaration, exchange_name, fill};
use super::{gather, status_of_put};
use crate::auth::{Act, Caller};
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path, Query, Scope};
use crate::listing::{self, Columns, Listing};
use crate::openapi::moved;
use crate::values::{Object, object_of};
use crate::{Api, lenient};

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list))
        .routes(moved(routes!(list), "/api/exchanges/{vhost}"))
        .routes(routes!(show, declare, delete))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Exchange)]
struct ExchangeView {
    vhost: String,
    /// Empty for the default exchange, which a path spells `amq.default`.
    name: String,
    #[serde(rename = "type")]
    kind: &'static str,
    durable: bool,
    auto_delete: bool,
    internal: bool,
    #[schema(value_type = Object)]
    arguments: Object,
    policy: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query, rename_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
struct Condition {
    /// Refuse if anything is bound to it.
    #[serde(default, deserialize_with = "lenient::optional")]
    if_unused: Option<bool>,
}

impl ExchangeView {
    fn of(vhost: &str, ExchangeSurvey { spec, policy }: &ExchangeSurvey) -> Self {
        Self {
            vhost: vhost.into(),
            name: spec.name.clone(),
            kind: spec.kind.name(),
            durable: spec.durable,
            auto_delete: spec.auto_delete,
            internal: spec.internal,
            arguments: object_of(&spec.arguments),
            policy: policy.as_ref().map(|policy| policy.name.clone()),
        }
    }
}

/// Exchanges
#[utoipa::path(get, path = "/api/exchanges", params(Listing), responses((status = 200, body = [ExchangeView])))]
async fn list(
    caller: Caller,
    Path(scope): Path<Scope>,
    Query(listing): Query<Listing>,
) -> Result<Response> {
    let _turn = listing::turn().await?;
    let survey = |host: Arc<VirtualHost>| async move {
        host.exchanges().await.map(|named| [default_exchange()].into_iter().chain(named).collect())
    };
    let hosts = caller.hosts_named(scope.vhost.as_deref())?;
    let exchanges = gather(hosts, survey, |a, b| a.spec.name.cmp(&b.spec.name)).await?;
    listing
        .respond(exchanges, |it| &it.1.spec.name, |(vhost, it)| ExchangeView::of(vhost, it))
        .await
}

/// An exchange
#[utoipa::path(get, path = "/api/exchanges/{vhost}/{name}", params(Columns), responses((status = 200, body = ExchangeView)))]
async fn show(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Query(columns): Query<Columns>,
) -> Result<Response> {
    Ok(columns.of(ExchangeView::of(&vhost, &named(&*caller.host(&vhost)?, &name).await?)))
}

/// Declare an exchange
#[utoipa::path(put, path = "/api/exchanges/{vhost}/{name}", request_body = ExchangeDeclaration,
    responses((status = 201), (status = 204, description = "It was there already.")))]
async fn declare(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Json(mut wanted): Json<ExchangeDeclaration>,
) -> Result<StatusCode> {
    fill("vhost", &mut wanted.vhost, &vhost)?;
    fill("name", &mut wanted.name, &name)?;
    let spec = wanted.spec()?;
    let act = Act {
        action: "exchange.declare",
        vhost: Some(&vhost),
        target: &name,
        details: json!(wanted),
    };
    let work = async {
        let mut operator = caller.operator(&vhost)?;
        let existed = named(&*caller.host(&vhost)?, &name).await.is_ok();
        operator.request(Request::DeclareExchange(spec)).await?;
        Ok(status_of_put(existed))
    };
    caller.audited(act, work).await
}

/// Delete an exchange and its bindings
#[utoipa::path(delete, path = "/api/exchanges/{vhost}/{name}", params(Condition), responses((status = 204)))]
async fn delete(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Query(condition): Query<Condition>,
) -> Result<StatusCode> {
    let if_unused = condition.if_unused == Some(true);
    let details = json!({"if_unused": if_unused});
    let act = Act { action: "exchange.delete", vhost: Some(&vhost), target: &name, details };
    let work = async {
        let mut operator = caller.operator(&vhost)?;
        let name = named(&*caller.host(&vhost)?, &name).await?.spec.name.clone();
        operator.request(Request::DeleteExchange { name, if_unused }).await?;
        Ok(StatusCode::NO_CONTENT)
    };
    caller.audited(act, work).await
}

/// By its name as a path spells it.
pub async fn named(host: &VirtualHost, name: &str) -> Result<ExchangeSurvey> {
    if exchange_name(name).is_empty() {
        return Ok(default_exchange());
    }
    host.exchange(name.into()).await?.ok_or_else(|| ApiError::not_found("exchange", name))
}

fn default_exchange() -> ExchangeSurvey {
    let spec = ExchangeSpec {
        name: String::new(),
        kind: ExchangeKind::Direct,
        durable: true,
        auto_delete: false,
        internal: false,
        arguments: Table::default(),
    };
    ExchangeSurvey { spec: spec.into(), policy: None }
}
