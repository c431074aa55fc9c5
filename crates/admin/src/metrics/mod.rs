//! `/metrics`, for Prometheus. The engine keeps plain counters, and a scrape copies them.

mod families;
mod page;
mod process;

use std::fmt;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text, text};
use prometheus_client::registry::Registry;
use tokio::sync::Semaphore;
use waybill_model::survey::StreamsSurvey;

use self::page::Page;
pub use self::process::resident_bytes;
use crate::Api;
use crate::alerts::Alerts;
use crate::auth::Monitor;
use crate::census::Census;
use crate::error::{ApiError, Result};
use crate::streams::Progress;
use crate::survey::Answers;
use crate::xmpp::is_for_one_client;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A scrape of many queues takes megabytes.
static TURN: Semaphore = Semaphore::const_new(1);

/// Which queues get series of their own.
#[derive(Clone, Copy, PartialEq)]
pub enum QueueSeries {
    None,
    /// Not those that hold a client's subscriptions, of which a fleet has one for each device.
    Declared,
    All,
}

struct Scrape {
    census: Census,
    streams: Answers<StreamsSurvey>,
    alerts: Arc<Alerts>,
    series: QueueSeries,
}

pub fn routes() -> Router<Api> {
    Router::new().route("/metrics", get(scrape))
}

async fn scrape(State(api): State<Api>, scraper: Monitor, headers: HeaderMap) -> Result<Response> {
    let accepted = headers.get(ACCEPT).and_then(|value| value.to_str().ok());
    let is_open_metrics = accepted.is_some_and(|it| it.contains("application/openmetrics-text"));
    let turn = TURN.acquire().await.map_err(ApiError::unavailable)?;
    let with_queues = api.queue_series != QueueSeries::None;
    let census = Census::take(scraper.broker, with_queues).await;
    let streams = if with_queues { census.ask_for_streams().await } else { Vec::new() };
    let scrape = Scrape { census, streams, alerts: api.alerts.clone(), series: api.queue_series };
    let render = move || {
        let _turn = turn;
        scrape.render(is_open_metrics).map_err(ApiError::unavailable)
    };
    tokio::task::spawn_blocking(render).await.map_err(ApiError::unavailable)?
}

impl Scrape {
    fn render(self, is_open_metrics: bool) -> Result<Response, fmt::Error> {
        let (mut registry, mut body) = (Registry::with_prefix("waybill"), String::new());
        registry.register_collector(Box::new(self));
        let content_type = if is_open_metrics {
            text::encode(&mut body, &registry).map(|()| OPEN_METRICS)
        } else {
            prometheus_text::encode(&mut body, &registry).map(|()| prometheus_text::CONTENT_TYPE)
        };
        Ok(([(CONTENT_TYPE, content_type?)], body).into_response())
    }
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (page, mut queues) = (&mut Page(encoder), Vec::from_iter(self.census.queues()));
        queues.retain(|(_, queue)| self.series == QueueSeries::All || !is_for_one_client(queue));
        families::of_process(page, &self.census)?;
        families::of_clients(page, &self.census.broker)?;
        families::of_hosts(page, &self.census)?;
        if let Some((cluster, own)) = self.census.broker.cluster().zip(self.census.report.as_ref())
        {
            families::of_cluster(page, &cluster, own)?;
        }
        families::of_bridges(page, &self.census.broker)?;
        families::of_outbox(page, &self.census.broker)?;
        families::of_alerts(page, &self.alerts)?;
        families::of_queues(page, &queues)?;
        let hosts = self.streams.iter().map(|(host, survey)| Progress::of(host.name(), survey));
        families::of_streams(page, &Vec::from_iter(hosts))
    }
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scrape").finish_non_exhaustive()
    }
}
