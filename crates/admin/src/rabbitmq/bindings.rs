//! Listing, making and removing bindings. The default exchange's are implicit: one for each queue.

use std::cmp::Ordering;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_model::{BindingSpec, Destination, Request, Table, fingerprint, text_of_bytes};
use waybill_server::{HostGone, VirtualHost};

use super::declarations::{BindingDeclaration, destination, exchange_name, fill, parts_of};
use super::{exchanges, gather, queues};
use crate::Api;
use crate::auth::{Act, Caller};
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path, Query, Scope};
use crate::listing::{self, Listing};
use crate::openapi::moved;
use crate::values::{Object, object_of};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list))
        .routes(moved(routes!(list), "/api/bindings/{vhost}"))
        .routes(routes!(to_queue))
        .routes(routes!(from_exchange))
        .routes(routes!(to_exchange))
        .routes(routes!(between, bind))
        .routes(routes!(show, unbind))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Binding)]
struct BindingView {
    vhost: String,
    source: String,
    destination: String,
    /// `queue` or `exchange`.
    destination_type: &'static str,
    routing_key: String,
    #[schema(value_type = Object)]
    arguments: Object,
    /// Its name among the bindings between the same two, for a path.
    properties_key: String,
}

/// The path of the bindings from one exchange to one destination, or of one of them.
#[derive(Deserialize)]
struct Ends {
    vhost: String,
    source: String,
    /// `q` or `e`.
    kind: String,
    destination: String,
    #[serde(default)]
    properties_key: String,
}

impl BindingView {
    fn of(vhost: &str, spec: &BindingSpec) -> Self {
        let (destination_type, destination) = parts_of(&spec.destination);
        Self {
            vhost: vhost.into(),
            source: spec.exchange.clone(),
            destination: destination.into(),
            destination_type,
            routing_key: text_of_bytes(&spec.key),
            arguments: object_of(&spec.arguments),
            properties_key: properties_key(spec),
        }
    }
}

impl Ends {
    async fn bindings(&self, host: &VirtualHost) -> Result<Vec<BindingSpec>> {
        let to = destination(&self.kind, self.destination.clone())?;
        let mut bindings = leading_to(host, &to).await?;
        bindings.retain(|binding| binding.exchange == exchange_name(&self.source));
        Ok(bindings)
    }

    /// Clients give a `properties_key` escaped once or twice, or just the routing key.
    async fn binding(&self, host: &VirtualHost) -> Result<BindingSpec> {
        let (mut bindings, wanted) = (self.bindings(host).await?, &self.properties_key);
        let exactly = bindings.iter().position(|binding| properties_key(binding) == *wanted);
        let loosely = || {
            let is_meant = |key: String| percent_decode_str(&key).eq(wanted.bytes());
            bindings.iter().position(|binding| is_meant(properties_key(binding)))
        };
        let position =
            exactly.or_else(loosely).ok_or_else(|| ApiError::not_found("binding", wanted))?;
        Ok(bindings.swap_remove(position))
    }
}

/// Bindings. `name` looks at their destinations
#[utoipa::path(get, path = "/api/bindings", params(Listing), responses((status = 200, body = [BindingView])))]
async fn list(
    caller: Caller,
    Path(scope): Path<Scope>,
    Query(listing): Query<Listing>,
) -> Result<Response> {
    let hosts = caller.hosts_named(scope.vhost.as_deref())?;
    respond(hosts, listing, |host| async move {
        let mut bindings = host.bindings(None).await?;
        bindings.extend(implicit(&host, None).await?);
        Ok(bindings)
    })
    .await
}

/// The bindings that lead to a queue
#[utoipa::path(get, path = "/api/queues/{vhost}/{name}/bindings", params(Listing), responses((status = 200, body = [BindingView])))]
async fn to_queue(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Query(listing): Query<Listing>,
) -> Result<Response> {
    let host = caller.host(&vhost)?;
    queues::check_exists(&host, &name).await?;
    let to = &Destination::Queue(name);
    respond(vec![host], listing, |host| async move { leading_to(&host, to).await }).await
}

/// The bindings that lead to an exchange
#[utoipa::path(get, path = "/api/exchanges/{vhost}/{name}/bindings/destination", params(Listing), responses((status = 200, body = [BindingView])))]
async fn to_exchange(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Query(listing): Query<Listing>,
) -> Result<Response> {
    let host = caller.host(&vhost)?;
    let to = &Destination::Exchange(exchanges::named(&host, &name).await?.spec.name.clone());
    respond(vec![host], listing, |host| async move { leading_to(&host, to).await }).await
}

/// The bindings that lead from an exchange
#[utoipa::path(get, path = "/api/exchanges/{vhost}/{name}/bindings/source", params(Listing), responses((status = 200, body = [BindingView])))]
async fn from_exchange(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Query(listing): Query<Listing>,
) -> Result<Response> {
    let host = caller.host(&vhost)?;
    let source = &exchanges::named(&host, &name).await?.spec.name;
    respond(vec![host], listing, |host| async move {
        if source.is_empty() {
            return implicit(&host, None).await;
        }
        let mut bindings = host.bindings(None).await?;
        bindings.retain(|binding| binding.exchange == *source);
        Ok(bindings)
    })
    .await
}

/// The bindings from an exchange to a queue (kind `q`) or an exchange (`e`)
#[utoipa::path(get, path = "/api/bindings/{vhost}/e/{source}/{kind}/{destination}", params(Listing), responses((status = 200, body = [BindingView])))]
async fn between(
    caller: Caller,
    Path(ends): Path<Ends>,
    Query(listing): Query<Listing>,
) -> Result<Response> {
    let mut bindings = ends.bindings(&*caller.host(&ends.vhost)?).await?;
    bindings.sort_unstable_by(in_order);
    let render = move |binding: &BindingSpec| BindingView::of(&ends.vhost, binding);
    listing.respond(bindings, |binding| parts_of(&binding.destination).1, render).await
}

/// A binding
#[utoipa::path(get, path = "/api/bindings/{vhost}/e/{source}/{kind}/{destination}/{properties_key}", responses((status = 200, body = BindingView)))]
async fn show(caller: Caller, Path(ends): Path<Ends>) -> Result<Json<BindingView>> {
    Ok(Json(BindingView::of(&ends.vhost, &ends.binding(&*caller.host(&ends.vhost)?).await?)))
}

/// Bind a queue (kind `q`) or an exchange (`e`) to an exchange
#[utoipa::path(post, path = "/api/bindings/{vhost}/e/{source}/{kind}/{destination}", request_body = BindingDeclaration,
    responses((status = 201, description = "It is at the path in Location.")))]
async fn bind(
    caller: Caller,
    Path(ends): Path<Ends>,
    Json(mut wanted): Json<BindingDeclaration>,
) -> Result<Response> {
    let Ends { vhost, source, kind, destination, .. } = &ends;
    fill("vhost", &mut wanted.vhost, vhost)?;
    fill("source", &mut wanted.source, source)?;
    fill("destination", &mut wanted.destination, destination)?;
    wanted.destination_type.take_if(|word| word.get(..1) == kind.get(..1));
    fill("destination_type", &mut wanted.destination_type, kind)?;
    let spec = wanted.spec()?;
    let escape = |text: &str| percent_encode(text.as_bytes(), ESCAPED).to_string();
    let location = format!("{}/{}", escape(destination), escape(&properties_key(&spec)));

    let details = json!(BindingDeclaration::of(None, &spec));
    let act = Act { action: "binding.add", vhost: Some(vhost), target: destination, details };
    let work = async { Ok(caller.operator(vhost)?.request(Request::Bind(spec)).await?) };
    caller.audited(act, work).await?;
    Ok((StatusCode::CREATED, [(LOCATION, location)]).into_response())
}

/// Remove a binding
#[utoipa::path(delete, path = "/api/bindings/{vhost}/e/{source}/{kind}/{destination}/{properties_key}", responses((status = 204)))]
async fn unbind(caller: Caller, Path(ends): Path<Ends>) -> Result<StatusCode> {
    let Ends { vhost, source, destination, properties_key, .. } = &ends;
    let details = json!({"source": source, "properties_key": properties_key});
    let act = Act { action: "binding.remove", vhost: Some(vhost), target: destination, details };
    let work = async {
        let mut operator = caller.operator(vhost)?;
        operator.request(Request::Unbind(ends.binding(&*caller.host(vhost)?).await?)).await?;
        Ok(StatusCode::NO_CONTENT)
    };
    caller.audited(act, work).await
}

pub fn in_order(a: &BindingSpec, b: &BindingSpec) -> Ordering {
    (&a.exchange, parts_of(&a.destination), &a.key)
        .cmp(&(&b.exchange, parts_of(&b.destination), &b.key))
        .then_with(|| properties_key(a).cmp(&properties_key(b)))
}

async fn respond<F: Future<Output = Result<Vec<BindingSpec>, HostGone>>>(
    hosts: Vec<Arc<VirtualHost>>,
    listing: Listing,
    survey: impl Fn(Arc<VirtualHost>) -> F,
) -> Result<Response> {
    let _turn = listing::turn().await?;
    let bindings = gather(hosts, survey, in_order).await?;
    listing
        .respond(
            bindings,
            |it| parts_of(&it.1.destination).1,
            |(vhost, it)| BindingView::of(vhost, it),
        )
        .await
}

async fn leading_to(host: &VirtualHost, to: &Destination) -> Result<Vec<BindingSpec>, HostGone> {
    let Destination::Queue(name) = to else {
        let mut bindings = host.bindings(None).await?;
        bindings.retain(|binding| binding.destination == *to);
        return Ok(bindings);
    };
    let mut bindings = host.bindings(Some(name.clone())).await?;
    bindings.extend(implicit(host, Some(name.clone())).await?);
    Ok(bindings)
}

async fn implicit(host: &VirtualHost, queue: Option<String>) -> Result<Vec<BindingSpec>, HostGone> {
    let bindings = host.queues(queue).await?.into_iter().map(|queue| BindingSpec {
        exchange: String::new(),
        destination: Destination::Queue(queue.spec.name.clone()),
        key: queue.spec.name.clone().into(),
        arguments: Table::default(),
    });
    Ok(bindings.collect())
}

/// The escaped routing key, and after `~` a digest of any arguments. `~` alone stands for neither.
fn properties_key(binding: &BindingSpec) -> String {
    let key = percent_encode(&binding.key, ESCAPED);
    if binding.arguments.0.is_empty() {
        return if binding.key.is_empty() { "~".into() } else { key.to_string() };
    }
    let arguments = serde_json::Value::from(object_of(&binding.arguments)).to_string();
    format!("{key}~{:016x}", fingerprint(arguments.as_bytes()))
}
