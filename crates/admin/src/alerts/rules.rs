//! What counts as trouble, judged from the figures of one moment.

use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use waybill_model::survey::{BranchSurvey, QueueSurvey};
use waybill_model::{Quoted, Time};

use crate::xmpp::is_for_one_client;

/// A disk with less room takes no more messages.
const FULL_BYTES: u64 = 1 << 20;

/// How long the consumers of a dead-letter queue get to deal with a message.
const DEAD_LETTER_GRACE_MILLIS: u64 = 60_000;

/// Zero turns an alert off.
#[derive(Clone, Copy)]
pub struct Thresholds {
    pub dead_letters: bool,
    pub age: Duration,
    pub depth: u64,
    pub in_doubt: Duration,
    pub no_consumers: Duration,
    /// `None` suits it to the size of the disk.
    pub disk_bytes: Option<u64>,
    /// How long trouble in a cluster has to last.
    pub cluster: Duration,
    pub outbox: Duration,
}

/// The most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = AlertKind)]
pub enum Kind {
    NoQuorum,
    Disk,
    OutboxDown,
    NodeMissing,
    NoSpareCopy,
    InDoubt,
    OutboxParked,
    OutboxLag,
    DeadLetters,
    NoConsumers,
    OldestMessage,
    Depth,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Warning,
    Critical,
}

/// What an alert is about. There is at most one for each.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[schema(as = AlertSubject)]
pub struct Subject {
    pub kind: Kind,
    pub vhost: Option<String>,
    pub queue: Option<String>,
    /// In a cluster: whose disk it is, which node is missing, or which has no quorum.
    pub node: Option<String>,
}

/// A figure that is at or near its threshold.
pub struct Finding {
    pub subject: Subject,
    /// One that is only near starts no alert, and keeps an alert from ending.
    pub is_breach: bool,
    pub severity: Severity,
    pub owner: Option<String>,
    pub summary: String,
}

impl Kind {
    pub const ALL: [Self; 12] = [
        Self::NoQuorum,
        Self::Disk,
        Self::OutboxDown,
        Self::NodeMissing,
        Self::NoSpareCopy,
        Self::InDoubt,
        Self::OutboxParked,
        Self::OutboxLag,
        Self::DeadLetters,
        Self::NoConsumers,
        Self::OldestMessage,
        Self::Depth,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::NoQuorum => "no_quorum",
            Self::Disk => "disk",
            Self::NodeMissing => "node_missing",
            Self::NoSpareCopy => "no_spare_copy",
            Self::InDoubt => "in_doubt",
            Self::OutboxDown => "outbox_down",
            Self::OutboxParked => "outbox_parked",
            Self::OutboxLag => "outbox_lag",
            Self::DeadLetters => "dead_letters",
            Self::NoConsumers => "no_consumers",
            Self::OldestMessage => "oldest_message",
            Self::Depth => "depth",
        }
    }
}

impl Subject {
    pub fn beyond_queues(kind: Kind, node: Option<&str>) -> Self {
        Self { kind, vhost: None, queue: None, node: node.map(Into::into) }
    }
}

impl Thresholds {
    pub(super) fn judge_queue(
        &self,
        vhost: &str,
        queue: &QueueSurvey,
        now: Time,
        findings: &mut Vec<Finding>,
    ) {
        let status = &queue.status;
        let held = status.waiting + status.in_flight;
        // No reader can empty a stream, so what it retains is no backlog.
        if held == 0 || queue.spec.is_stream() {
            return;
        }
        let mut find = |kind, is_breach, trouble: String| {
            let name = &queue.spec.name;
            let place = place(vhost);
            findings.push(Finding {
                subject: Subject {
                    kind,
                    vhost: Some(vhost.into()),
                    queue: Some(name.clone()),
                    node: None,
                },
                is_breach,
                severity: Severity::Warning,
                owner: queue.owner.clone(),
                summary: format!("Queue {}{place} {trouble}", Quoted(name)),
            });
        };
        let (age, is_unattended) = (status.oldest_age_millis.unwrap_or(0), status.consumers == 0);

        if self.dead_letters && queue.is_dead_letter_queue {
            let is_breach = is_unattended || age >= DEAD_LETTER_GRACE_MILLIS;
            find(Kind::DeadLetters, is_breach, format!("holds {}", counted(held, "dead letter")));
        }
        if let Some(is_breach) = compare(held, queue.alerts.depth.unwrap_or(self.depth)) {
            find(Kind::Depth, is_breach, format!("holds {}", counted(held, "message")));
        }
        if status.paused {
            return;
        }
        // Waiting is what these are for, unless the queue itself says otherwise.
        let is_meant_to_wait =
            queue.is_dead_letter_queue || is_for_one_client(queue) && is_unattended;
        let patience = |own: Option<u64>, setting: Duration| {
            own.unwrap_or(if is_meant_to_wait { 0 } else { setting.as_millis() as u64 })
        };
        if let Some(is_breach) = compare(age, patience(queue.alerts.age_millis, self.age)) {
            find(Kind::OldestMessage, is_breach, format!("has a message {} old", time(age)));
        }
        let alone = age.min(now.millis_since(queue.last_consumed));
        let limit = patience(queue.alerts.no_consumers_millis, self.no_consumers);
        if is_unattended && status.ready > 0 && compare(alone, limit) == Some(true) {
            let (time, waiting) = (time(alone), counted(status.ready, "message"));
            let trouble = format!("has had no consumer for {time}, with {waiting} waiting");
            find(Kind::NoConsumers, true, trouble);
        }
    }

    /// One for the virtual host, since a coordinator that is down leaves many.
    pub(super) fn judge_branches(
        &self,
        vhost: &str,
        branches: &[BranchSurvey],
        now: Time,
    ) -> Option<Finding> {
        let ages = branches
            .iter()
            .filter(|it| it.verdict.is_none())
            .map(|it| now.millis_since(it.prepared_at));
        let limit = self.in_doubt.as_millis() as u64;
        let (oldest, old) =
            (ages.clone().max()?, ages.filter(|&age| compare(age, limit).is_some()).count());
        let (transactions, place) = (counted(old as u64, "XA transaction"), place(vhost));
        Some(Finding {
            subject: Subject {
                kind: Kind::InDoubt,
                vhost: Some(vhost.into()),
                queue: None,
                node: None,
            },
            is_breach: compare(oldest, limit)?,
            severity: Severity::Warning,
            owner: None,
            summary: format!("{transactions}{place} in doubt, the oldest for {}", time(oldest)),
        })
    }

    /// `room_bytes` is what messages may still use. `node` is this one, in a cluster.
    pub(super) fn judge_disk(
        &self,
        room_bytes: u64,
        total_bytes: u64,
        node: Option<&str>,
    ) -> Option<Finding> {
        let limit = self.disk_bytes.unwrap_or((total_bytes / 10).min(1 << 30));
        let limit = Some(limit).filter(|&limit| limit > 0)?.max(FULL_BYTES);
        let disk = node.map_or("The disk".into(), |node| format!("The disk of node {node}"));
        let (severity, summary) = match room_bytes {
            ..FULL_BYTES => (Severity::Critical, format!("{disk} is full: messages are refused")),
            _ => (
                Severity::Warning,
                format!("{disk} has room for only {} of messages", ByteSize(room_bytes)),
            ),
        };
        (room_bytes < limit.saturating_add(limit / 10)).then_some(Finding {
            subject: Subject::beyond_queues(Kind::Disk, node),
            is_breach: room_bytes < limit,
            severity,
            owner: None,
            summary,
        })
    }
}

fn place(vhost: &str) -> String {
    if vhost == "/" { String::new() } else { format!(" in {}", Quoted(vhost)) }
}

/// Whether it has reached the limit. `None` unless it is within a tenth of that.
pub fn compare(figure: u64, limit: u64) -> Option<bool> {
    (limit > 0 && figure >= limit - limit / 10).then_some(figure >= limit)
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn time(millis: u64) -> humantime::FormattedDuration {
    let rounded = if millis < 1000 { millis } else { millis - millis % 1000 };
    humantime::format_duration(Duration::from_millis(rounded))
}
