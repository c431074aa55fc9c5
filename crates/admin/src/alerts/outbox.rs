//! Trouble with the outbox, which the node that runs its relay has to tell.

use std::time::Duration;

use waybill_model::{Quoted, Time};
use waybill_server::OutboxReport;

use super::rules::{Finding, Kind, Severity, Subject, compare, counted, time};

/// `patience` is how long trouble has to last, and zero turns these alerts off.
pub fn judge(report: &OutboxReport, patience: Duration, now: Time) -> Vec<Finding> {
    let find = |kind, millis, severity, trouble: String| {
        let vhost = Some(report.vhost.clone());
        Some(Finding {
            subject: Subject { kind, vhost, queue: None, node: None },
            is_breach: compare(millis, patience.as_millis() as u64)?,
            severity,
            owner: None,
            summary: format!("The outbox {} {trouble}", Quoted(&report.table)),
        })
    };
    let down = report.down_since.and_then(|since| {
        let (millis, why) = (now.millis_since(since), report.problem.as_deref());
        let trouble = format!("has been down for {}: {}", time(millis), why.unwrap_or("no answer"));
        find(Kind::OutboxDown, millis, Severity::Critical, trouble)
    });
    let backlog = report.backlog.as_ref();
    let behind = backlog.and_then(|it| {
        let trouble = format!("is {} behind", time(it.lag_millis));
        find(Kind::OutboxLag, it.lag_millis, Severity::Warning, trouble)
    });
    let parked = backlog.and_then(|it| {
        let (row, rows) = (it.parked_rows.first()?, counted(it.parked, "parked row"));
        let trouble = format!("has {rows}, the oldest for this cause: {}", row.cause);
        find(Kind::OutboxParked, now.millis_since(row.since), Severity::Warning, trouble)
    });
    [down, behind, parked].into_iter().flatten().collect()
}
