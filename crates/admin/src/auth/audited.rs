//! How a request gets into the audit log.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex, MutexGuard};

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

/// How far a request has come.
#[derive(Clone, Default)]
pub struct Trail(Arc<Mutex<Progress>>);

#[derive(Default)]
struct Progress {
    /// Who has made it, for as long as the audit log has not heard of it.
    unrecorded: Option<(Running, AuditRecord)>,
    has_act: bool,
}

impl Trail {
    pub fn note_user(&self, broker: &Running, user: &str, peer: &Peer) {
        self.progress().unrecorded = Some((broker.clone(), record(user, peer, "request")));
    }

    /// For a request that was refused before it became an act.
    pub async fn note_refusal(&self, target: String) {
        let unrecorded = self.progress().unrecorded.take();
        if let Some((broker, record)) = unrecorded {
            let reason = Some("a role or a permission is missing".into());
            broker.audit().turn_away(AuditRecord { target, reason, ..record }).await;
        }
    }

    pub fn has_act(&self) -> bool {
        self.progress().has_act
    }

    fn note_act(&self) {
        *self.progress() = Progress { unrecorded: None, has_act: true };
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.0.lock().expect("a panic ends the process")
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
        self.trail.note_act();
        let mut record = record(&self.user, &self.peer, action);
        (record.vhost, record.target) = (vhost.map(Into::into), target.into());
        add_details(&mut record, details);
        let must_go_on =
            action.rsplit(['.', '-']).next().is_some_and(|verb| GO_ON_REGARDLESS.contains(&verb));
        let mut record = self.broker.audit().begin(record, must_go_on).await.map_err(unrecorded)?;

        let result = async {
            self.check_standing()?;
            work.await
        }
        .await;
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
