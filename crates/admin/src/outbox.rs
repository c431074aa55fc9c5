//! `/api/outbox`: the relay from a database table.

use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_server::{OutboxBacklog, OutboxReport};

use crate::Api;
use crate::auth::{Caller, Role};
use crate::error::Result;
use crate::extract::Json;
use crate::values::text_of_time;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(list_outboxes))
}

#[derive(Serialize, ToSchema)]
struct Outbox {
    vhost: String,
    /// Its hosts and its name, without a login.
    database: String,
    table: String,
    /// In a cluster, the node that runs the relay.
    node: Option<String>,
    state: OutboxState,
    problem: Option<String>,
    down_since: Option<String>,
    /// Rows, since its node started.
    relayed: u64,
    /// Attempts that have failed, since its node started.
    errors: u64,
    /// As of the last few seconds. Null while the table cannot be seen.
    backlog: Option<Backlog>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum OutboxState {
    Running,
    Down,
    /// No node that has it in its settings leads its virtual host.
    StandingBy,
}

#[derive(Serialize, ToSchema)]
#[schema(as = OutboxBacklog)]
struct Backlog {
    /// The column that marks a row as sent. Without one, it is deleted.
    marker: Option<String>,
    /// A trigger wakes the relay. Otherwise it polls.
    notified: bool,
    /// Rows that have not been sent, counted up to 100,000.
    waiting: u64,
    /// The age of the unsent row with the lowest id, parked or not.
    lag_ms: u64,
    parked: u64,
    /// The 50 that have been parked longest.
    parked_rows: Vec<ParkedRow>,
}

#[derive(Serialize, ToSchema)]
struct ParkedRow {
    /// As text, since JavaScript would round a large one.
    id: String,
    key: Option<String>,
    cause: String,
    since: String,
    attempts: u32,
}

/// The outbox of the settings, and how its relay is doing
#[utoipa::path(get, path = "/api/outbox", tag = "outbox", responses((status = 200, body = [Outbox])))]
async fn list_outboxes(caller: Caller) -> Result<Json<Vec<Outbox>>> {
    caller.require(Role::Monitoring)?;
    let mut reports = caller.broker.outboxes().await;
    let name = |it: &OutboxReport| (it.vhost.clone(), it.database.clone(), it.table.clone());
    reports.sort_by_key(|it| (name(it), it.is_standing_by));
    reports.dedup_by_key(|it| name(it));

    let outbox = |report: OutboxReport| Outbox {
        state: match report.down_since {
            _ if report.is_standing_by => OutboxState::StandingBy,
            Some(_) => OutboxState::Down,
            None => OutboxState::Running,
        },
        backlog: report.backlog.map(|it| backlog(it, caller.rights(&report.vhost).is_ok())),
        node: report.node.filter(|_| !report.is_standing_by).map(|node| node.to_string()),
        vhost: report.vhost,
        database: report.database,
        table: report.table,
        problem: report.problem,
        down_since: report.down_since.map(text_of_time),
        relayed: report.relayed,
        errors: report.errors,
    };
    Ok(Json(reports.into_iter().map(outbox).collect()))
}

/// A key is a part of a message, and only for those who may enter its virtual host.
fn backlog(backlog: OutboxBacklog, shows_keys: bool) -> Backlog {
    let row = |row: waybill_server::ParkedRow| ParkedRow {
        id: row.id.to_string(),
        key: row.key.filter(|_| shows_keys),
        cause: row.cause,
        since: text_of_time(row.since),
        attempts: row.attempts,
    };
    Backlog {
        marker: backlog.marker,
        notified: backlog.is_notified,
        waiting: backlog.waiting,
        lag_ms: backlog.lag_millis,
        parked: backlog.parked,
        parked_rows: backlog.parked_rows.into_iter().map(row).collect(),
    }
}
