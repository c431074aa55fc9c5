//! How a request gets into the audit log.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use serde_json::Value;
use waybill_server::{AuditOutcome, AuditRecord, Peer, Running};

use super::Caller;
use crate::error::{ApiError, Result};

/// The verbs of the acts that get an operator out of a full disk, and so must not wait for room on it.
const GO_ON_REGARDLESS: [&str; 8] =
    ["delete", "purge", "discard", "get", "close", "clear", "login", "logout"];

/// An administrative act, for the audit log.
pub struct Act<'a> {
    /// Such as `queue.purge`.
    pub action: &'static str,
    pub vhost: Option<&'a str>,
    pub target: &'a str,
    /// Never a password or a message's body.
    pub details: Value,
}

/// Who has made a request, for as long as the audit log has not heard of it.
#[derive(Clone, Default)]
pub struct Trail(Arc<Mutex<Option<(Running, AuditRecord)>>>);

impl Trail {
    pub fn note_user(&self, broker: &Running, user: &str, peer: &Peer) {
        self.replace(Some((broker.clone(), record(user, peer, "request"))));
    }

    /// For a request that was refused before it became an act.
    pub async fn note_refusal(&self, target: String) {
        if let Some((broker, record)) = self.replace(None) {
            let reason = Some("a role or a permission is missing".into());
            broker.audit().turn_away(AuditRecord { target, reason, ..record }).await;
        }
    }

    fn replace(&self, new: Option<(Running, AuditRecord)>) -> Option<(Running, AuditRecord)> {
        std::mem::replace(&mut self.0.lock().expect("a panic ends the process"), new)
    }
}

pub fn record(user: &str, peer: &Peer, action: &str) -> AuditRecord {
    let (user, address, action) = (user.into(), peer.to_string(), action.into());
    AuditRecord { user, address, action, ..AuditRecord::default() }
}

impl Caller {
    /// Records the act before `work` begins, and its outcome afterwards.
    pub async fn audited<T>(
        &self,
        act: Act<'_>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.audited_with(act, work, |_| Value::Null).await
    }

    /// The same, where the result has details to add, such as how many messages were moved.
    pub async fn audited_with<T>(
        &self,
        Act { action, vhost, target, details }: Act<'_>,
        work: impl Future<Output = Result<T>>,
        describe: impl FnOnce(&T) -> Value,
    ) -> Result<T> {
        self.trail.replace(None);
        let mut record = record(&self.user, &self.peer, action);
        (record.vhost, record.target) = (vhost.map(Into::into), target.into());
        add_details(&mut record, details);
        let must_go_on =
            action.rsplit(['.', '-']).next().is_some_and(|verb| GO_ON_REGARDLESS.contains(&verb));
        let mut record = self.broker.audit().begin(record, must_go_on).await.map_err(unrecorded)?;

        let result = work.await;
        match &result {
            Ok(done) => {
                record.outcome = AuditOutcome::Done;
                add_details(&mut record, describe(done));
            }
            Err(error) => {
                let is_refusal = error.status == StatusCode::UNAUTHORIZED;
                record.outcome =
                    if is_refusal { AuditOutcome::Refused } else { AuditOutcome::Failed };
                record.reason = Some(error.reason.clone());
            }
        }
        self.broker.audit().end(record).await;
        result
    }
}

fn add_details(record: &mut AuditRecord, details: Value) {
    match details {
        Value::Object(fields) => record.details.extend(fields),
        Value::Null => {}
        other => drop(record.details.insert("result".into(), other)),
    }
}

fn unrecorded(error: std::io::Error) -> ApiError {
    let reason = format_args!("nothing was done, because the audit log cannot be written: {error}");
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            ApiError::new(StatusCode::INSUFFICIENT_STORAGE, "disk_full", reason)
        }
        _ => ApiError::unavailable(reason),
    }
}
