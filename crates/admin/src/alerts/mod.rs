//! Watches the queues, the prepared transactions, the outbox, the disk and the cluster, and tells the
//! API, the log, the metrics and a webhook.

mod board;
mod cluster;
mod outbox;
mod rules;
mod webhook;

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_server::{ClusterHandle, Handle, now};

use self::board::{Alert, Board, MAX_RECENT, Status};
use self::cluster::{Custodians, Vigil};
use self::rules::Finding;
pub use self::rules::{Kind, Thresholds};
pub use self::webhook::{Webhook, WebhookUrl};
use crate::Api;
use crate::auth::Caller;
use crate::blocking::blocking;
use crate::census::Census;
use crate::error::Result;
use crate::extract::Json;

/// A round holds up the engine while it copies each queue's figures, so more queues mean fewer rounds.
const SHORTEST_ROUND: Duration = Duration::from_secs(1);
const ROUND_PER_QUEUE: Duration = Duration::from_micros(100);

const MAX_LOGGED_PER_ROUND: usize = 50;
const MAX_LISTED: usize = 1000;

pub struct Alerts {
    thresholds: Thresholds,
    board: Mutex<Board>,
    pub(crate) webhook: Option<Arc<Webhook>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct AlertList {
    /// At most 1,000, the most pressing kinds first.
    active: Vec<Alert>,
    /// With those that are not listed.
    active_count: usize,
    /// Those that have ended, the latest first.
    recent: Vec<Alert>,
}

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(list_alerts))
}

/// The alerts of the disks and the cluster, and of the virtual hosts that the user may see.
#[utoipa::path(get, path = "/api/alerts", tag = "alerts", responses((status = 200, body = AlertList)))]
async fn list_alerts(State(api): State<Api>, caller: Caller) -> Result<Response> {
    let hosts: BTreeSet<_> = caller.hosts().iter().map(|host| host.name().to_owned()).collect();
    let of_others = match caller.broker.cluster() {
        Some(cluster) => cluster.alerts_of_others(hosts.clone()).await,
        None => Vec::new(),
    };
    let respond = move || {
        let of_others = of_others.iter().filter_map(|text| serde_json::from_str(text).ok());
        Json(of_others.fold(api.alerts.list(&hosts), AlertList::merged)).into_response()
    };
    blocking(respond).await
}

impl AlertList {
    fn merged(mut self, other: Self) -> Self {
        self.active_count += other.active_count;
        self.active.extend(other.active);
        self.active.sort_by(|a, b| a.subject.cmp(&b.subject));
        self.active.truncate(MAX_LISTED);
        self.recent.extend(other.recent);
        self.recent.sort_by(|a, b| b.resolved_at.cmp(&a.resolved_at));
        self.recent.truncate(MAX_RECENT);
        self
    }
}

impl Alerts {
    /// Watches until the process ends.
    pub fn start(
        broker: Handle,
        thresholds: Thresholds,
        webhook: Option<WebhookUrl>,
    ) -> io::Result<Arc<Self>> {
        let webhook = webhook.map(Webhook::start).transpose()?;
        let alerts = Arc::new(Self { thresholds, board: Mutex::default(), webhook });
        tokio::spawn(alerts.clone().watch(broker));
        Ok(alerts)
    }

    pub(crate) fn count_by_kind(&self) -> [(Kind, u64); Kind::ALL.len()] {
        let mut counts = Kind::ALL.map(|kind| (kind, 0));
        self.board().active().for_each(|alert| counts[alert.subject.kind as usize].1 += 1);
        counts
    }

    async fn watch(self: Arc<Self>, broker: Handle) {
        let (mut pause, mut vigil) = (SHORTEST_ROUND, Vigil::default());
        loop {
            tokio::time::sleep(pause).await;
            let Some(running) = broker.running() else { continue };
            let mut findings = Vec::new();
            if let Some(cluster) = running.cluster() {
                self.share_with(&cluster);
                findings = vigil.look(&cluster, self.thresholds.cluster).await;
            }
            for host in running.hosts().iter().filter(|host| host.is_led_here()) {
                let branches = host.branches().await.unwrap_or_default();
                findings.extend(self.thresholds.judge_branches(host.name(), &branches, now()));
            }
            if let Some(report) = running.own_outbox() {
                findings.extend(outbox::judge(&report, self.thresholds.outbox, now()));
            }
            let census = Census::take(running, true).await;
            // Hosts that were stopping have given no figures, which must not end their alerts.
            if broker.is_running() {
                pause = SHORTEST_ROUND.max(ROUND_PER_QUEUE * census.queues().count() as u32);
                let alerts = self.clone();
                let _ = spawn_blocking(move || alerts.evaluate(&census, findings)).await;
            }
        }
    }

    fn share_with(self: &Arc<Self>, cluster: &ClusterHandle) {
        if self.board().node.replace(cluster.node().clone()).is_none() {
            let alerts = self.clone();
            cluster.share_alerts(move |hosts| serde_json::json!(alerts.list(hosts)).to_string());
        }
    }

    fn evaluate(&self, census: &Census, mut findings: Vec<Finding>) {
        let (now, node) = (now(), self.board().node.clone());
        if let Some(disk) = census.disk() {
            findings.extend(self.thresholds.judge_disk(
                disk.room_bytes,
                disk.total_bytes,
                node.as_deref(),
            ));
        }
        for (vhost, queue) in census.queues() {
            self.thresholds.judge_queue(vhost, queue, now, &mut findings);
        }
        let custodians = Custodians::of(census);
        let mut news = self.board().follow(|subject| custodians.custody_of(subject), now);
        news.extend(self.board().update(findings, now));
        news.iter().take(MAX_LOGGED_PER_ROUND).for_each(log);
        if let more @ 1.. = news.len().saturating_sub(MAX_LOGGED_PER_ROUND) {
            tracing::warn!("{more} more alerts have begun or ended; see `waybill alerts`");
        }
        if let Some(webhook) = self.webhook.as_ref().filter(|_| !news.is_empty()) {
            webhook.enqueue(news);
        }
    }

    fn list(&self, hosts: &BTreeSet<String>) -> AlertList {
        let is_visible =
            |alert: &&Alert| alert.subject.vhost.as_ref().is_none_or(|name| hosts.contains(name));
        let board = self.board();
        AlertList {
            active: board.active().filter(is_visible).take(MAX_LISTED).cloned().collect(),
            active_count: board.active().filter(is_visible).count(),
            recent: board.recent().filter(is_visible).cloned().collect(),
        }
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().expect("a panic ends the process")
    }
}

fn log(Alert { id, subject, status, owner, summary, moved_to, .. }: &Alert) {
    let (kind, vhost, queue) = (subject.kind.name(), &subject.vhost, &subject.queue);
    match (status, moved_to) {
        (_, Some(node)) => {
            tracing::info!(
                alert = id,
                kind,
                vhost,
                queue,
                owner,
                "alert moved to node {node}: {summary}"
            );
        }
        (Status::Resolved, None) => {
            tracing::info!(alert = id, kind, vhost, queue, owner, "alert resolved: {summary}");
        }
        _ => tracing::warn!(alert = id, kind, vhost, queue, owner, "alert firing: {summary}"),
    }
}
