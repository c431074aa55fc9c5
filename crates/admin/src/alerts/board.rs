//! Turns each round's findings into alerts that begin and end, and do not flap.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use waybill_model::Time;
use waybill_model::cluster::Node;

use super::rules::{Finding, Severity, Subject};
use crate::values::text_of_time;

/// How long trouble must have been gone for its alert to end. Each relapse makes it four times as long.
const FIRST_CALM_MILLIS: u64 = 2_000;
const LONGEST_CALM_MILLIS: u64 = 120_000;

/// Trouble that returns within this time is a relapse.
const RELAPSE_MILLIS: u64 = 600_000;

pub const MAX_RECENT: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    /// The same from its beginning to its end, and never used again.
    pub id: String,
    #[serde(flatten)]
    pub subject: Subject,
    pub status: Status,
    pub severity: Severity,
    pub owner: Option<String>,
    pub summary: String,
    pub since: String,
    pub resolved_at: Option<String>,
    /// It has ended only because this node now watches its subject, and raises it again if need be.
    pub moved_to: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = AlertStatus)]
pub enum Status {
    Firing,
    /// The trouble has gone, but not for long enough yet.
    Clearing,
    Resolved,
}

/// Who watches an alert's subject now.
#[derive(Clone)]
pub enum Custody {
    Here,
    /// As while a host has no leader. Nothing is known, so its alerts stay as they are.
    Nobody,
    PassedTo(Node),
}

#[derive(Default)]
pub struct Board {
    /// This one, in a cluster, where it keeps ids apart.
    pub node: Option<Node>,
    active: BTreeMap<Subject, Active>,
    /// The latest first.
    recent: VecDeque<Alert>,
    /// When each ended, and the calm that it needed.
    ended: BTreeMap<Subject, (Time, u64)>,
    begun: u64,
}

struct Active {
    alert: Alert,
    last_found: Time,
    calm_millis: u64,
    has_been_critical: bool,
    /// Nobody watches its subject.
    is_held: bool,
}

impl Board {
    /// The most pressing kinds first.
    pub fn active(&self) -> impl Iterator<Item = &Alert> {
        self.active.values().map(|active| &active.alert)
    }

    pub fn recent(&self) -> impl Iterator<Item = &Alert> {
        self.recent.iter()
    }

    /// Call before each update. Returns the news: the alerts that have gone to another node.
    pub fn follow(&mut self, custody_of: impl Fn(&Subject) -> Custody, now: Time) -> Vec<Alert> {
        let has_moved = |subject: &Subject, active: &mut Active| {
            match custody_of(subject) {
                Custody::Here => active.is_held = false,
                Custody::Nobody => (active.is_held, active.last_found) = (true, now),
                Custody::PassedTo(node) => active.alert.moved_to = Some(node.to_string()),
            }
            active.alert.moved_to.is_some()
        };
        let moved: Vec<_> = self.active.extract_if(.., has_moved).collect();
        moved.into_iter().map(|(_, active)| self.end(active.alert, now)).collect()
    }

    /// Returns the news: the alerts that have begun, become critical or ended.
    pub fn update(&mut self, findings: Vec<Finding>, now: Time) -> Vec<Alert> {
        self.ended.retain(|_, (at, _)| now.millis_since(*at) < RELAPSE_MILLIS);
        let watched = self.active.values_mut().filter(|active| !active.is_held);
        watched.for_each(|active| active.alert.status = Status::Clearing);
        let mut news = Vec::new();
        for finding in findings {
            match self.active.get_mut(&finding.subject) {
                Some(active) => news.extend(active.renew(finding, now)),
                None if finding.is_breach => news.push(self.begin(finding, now)),
                None => {}
            }
        }
        let is_over = |_: &Subject, active: &mut Active| {
            now.millis_since(active.last_found) >= active.calm_millis
        };
        for (subject, active) in self.active.extract_if(.., is_over).collect::<Vec<_>>() {
            self.ended.insert(subject, (now, active.calm_millis));
            news.push(self.end(active.alert, now));
        }
        news
    }

    fn end(&mut self, mut alert: Alert, now: Time) -> Alert {
        (alert.status, alert.resolved_at) = (Status::Resolved, Some(text_of_time(now)));
        self.recent.push_front(alert.clone());
        self.recent.truncate(MAX_RECENT);
        alert
    }

    fn begin(&mut self, finding: Finding, now: Time) -> Alert {
        let Finding { subject, severity, owner, summary, .. } = finding;
        let calm_millis = match self.ended.remove(&subject) {
            Some((_, earlier)) => (4 * earlier).min(LONGEST_CALM_MILLIS),
            None => FIRST_CALM_MILLIS,
        };
        self.begun += 1;
        let place = self.node.as_ref().map(|node| format!("@{node}")).unwrap_or_default();
        let alert = Alert {
            id: format!("{}-{}{place}", now.0, self.begun),
            subject: subject.clone(),
            status: Status::Firing,
            severity,
            owner,
            summary,
            since: text_of_time(now),
            resolved_at: None,
            moved_to: None,
        };
        let active = Active {
            alert: alert.clone(),
            last_found: now,
            calm_millis,
            has_been_critical: false,
            is_held: false,
        };
        self.active.insert(subject, active);
        alert
    }
}

impl Active {
    /// Returns the alert when it first becomes critical.
    fn renew(&mut self, finding: Finding, now: Time) -> Option<Alert> {
        let alert = &mut self.alert;
        self.has_been_critical |= alert.severity == Severity::Critical;
        (self.last_found, alert.status) = (now, Status::Firing);
        (alert.severity, alert.owner, alert.summary) =
            (finding.severity, finding.owner, finding.summary);
        (alert.severity == Severity::Critical && !self.has_been_critical).then(|| alert.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::super::rules::Kind;
    use super::*;

    /// A round a second: `X` is a breach, `!` a critical one, `~` near one and `.` clear.
    /// In the answer, `F` is news of firing and `R` of its end.
    fn news_of(rounds: &str) -> String {
        let mut board = Board::default();
        let round = |(second, state): (u64, char)| {
            let finding = (state != '.').then(|| Finding {
                subject: Subject::beyond_queues(Kind::Disk, None),
                is_breach: state != '~',
                severity: if state == '!' { Severity::Critical } else { Severity::Warning },
                owner: None,
                summary: String::new(),
            });
            match board.update(finding.into_iter().collect(), Time(second * 1000)).pop() {
                Some(alert) if alert.status == Status::Resolved => 'R',
                Some(_) => 'F',
                None => ' ',
            }
        };
        (0..).zip(rounds.chars()).map(round).collect()
    }

    #[test]
    fn a_figure_that_hovers_at_its_threshold_is_one_alert() {
        assert_eq!(news_of("~~X~~~X.X~.."), "  F        R");
    }

    #[test]
    fn trouble_that_keeps_coming_back_is_soon_one_alert() {
        assert_eq!(news_of("X...X...X...X........"), "F R F               R");
    }

    #[test]
    fn an_alert_that_nobody_watches_stays_until_another_node_has_its_subject() {
        let (mut board, subject) = (Board::default(), Subject::beyond_queues(Kind::Depth, None));
        let (severity, summary) = (Severity::Warning, String::new());
        board.update(
            vec![Finding { subject, is_breach: true, severity, owner: None, summary }],
            Time(0),
        );

        let later = Time(LONGEST_CALM_MILLIS);
        assert!(board.follow(|_| Custody::Nobody, later).is_empty());
        assert!(board.update(Vec::new(), later).is_empty());
        assert_eq!(board.active().next().unwrap().status, Status::Firing);

        let news = board.follow(|_| Custody::PassedTo("b:1".into()), later);
        assert_eq!((news[0].status, news[0].moved_to.as_deref()), (Status::Resolved, Some("b:1")));
        assert_eq!(board.active().count(), 0);
    }

    #[test]
    fn becoming_critical_is_news_once() {
        assert_eq!(news_of("X!X!!.."), "FF    R");
    }
}
