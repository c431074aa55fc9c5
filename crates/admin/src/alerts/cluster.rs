//! Trouble in a cluster, and which node has to say so.
//!
//! Each node speaks for its own disk and quorum, a virtual host's leader for its queues, and the
//! directory's leader for the nodes and their copies. So each alert comes once.

use std::collections::BTreeMap;
use std::time::Duration;

use waybill_model::Time;
use waybill_model::cluster::Node;
use waybill_server::{ClusterHandle, NodeReport};

use super::board::Custody;
use super::rules::{Finding, Kind, Severity, Subject, counted};
use crate::census::Census;
use crate::cluster::ClusterView;

/// Since when each trouble has lasted. An election or a restart is soon over, and is no alert.
#[derive(Default)]
pub struct Vigil(BTreeMap<Subject, Time>);

/// Who answers for each journal in this round: `None` stands for the directory's.
pub struct Custodians<'a>(BTreeMap<Option<&'a str>, Custody>);

impl Vigil {
    /// `patience` is how long trouble has to last, and zero turns these alerts off.
    pub async fn look(&mut self, cluster: &ClusterHandle, patience: Duration) -> Vec<Finding> {
        if patience.is_zero() {
            return Vec::new();
        }
        let (own, is_member) =
            (cluster.own_report(), cluster.roster().seat(cluster.node()).is_some());
        let mut findings = Vec::from_iter(judge_quorum(cluster.node(), &own).filter(|_| is_member));
        if leaders(&own).any(|it| it == (None, Some(cluster.node()))) {
            findings.extend(judge_copies(&ClusterView::gather(cluster).await));
        }
        let (now, earlier) = (waybill_server::now(), std::mem::take(&mut self.0));
        for finding in &mut findings {
            let since = earlier.get(&finding.subject).copied().unwrap_or(now);
            finding.is_breach = now.millis_since(since) >= patience.as_millis() as u64;
            self.0.insert(finding.subject.clone(), since);
        }
        findings
    }
}

impl<'a> Custodians<'a> {
    pub fn of(census: &'a Census) -> Self {
        let Some((cluster, own)) = census.broker.cluster().zip(census.report.as_ref()) else {
            return Self(BTreeMap::new());
        };
        let custody = |vhost: Option<&str>, leader: Option<&Node>| match leader {
            Some(leader) if leader != cluster.node() => Custody::PassedTo(leader.clone()),
            Some(_) if vhost.is_none() => Custody::Here,
            _ => Custody::Nobody,
        };
        let mut all: BTreeMap<_, _> =
            leaders(own).map(|(vhost, leader)| (vhost, custody(vhost, leader))).collect();
        all.extend(census.totals().map(|(vhost, _)| (Some(vhost), Custody::Here)));
        Self(all)
    }

    pub fn custody_of(&self, subject: &Subject) -> Custody {
        match subject.kind {
            Kind::Disk | Kind::NoQuorum => Custody::Here,
            // A host that is not listed has been deleted, and its alerts end as usual.
            _ => self.0.get(&subject.vhost.as_deref()).cloned().unwrap_or(Custody::Here),
        }
    }
}

fn leaders(own: &NodeReport) -> impl Iterator<Item = (Option<&str>, Option<&Node>)> {
    let journals = own.journals.iter();
    journals.map(|it| (it.vhost.as_deref(), it.status.as_ref().and_then(|it| it.leader.as_ref())))
}

fn judge_quorum(node: &Node, own: &NodeReport) -> Option<Finding> {
    let (unled, all) = (leaders(own).filter(|it| it.1.is_none()).count(), own.journals.len());
    let journals = counted(all as u64, "journal");
    let summary = format!("Node {node} reaches no majority for {unled} of {journals}");
    (unled > 0).then(|| finding(Kind::NoQuorum, Some(node), Severity::Critical, summary))
}

fn judge_copies(view: &ClusterView) -> Vec<Finding> {
    let missing = view.nodes.iter().filter(|node| !node.reachable).map(|node| {
        let summary = format!("Node {} cannot be reached", node.name);
        finding(Kind::NodeMissing, Some(&node.name), Severity::Warning, summary)
    });
    let exposed = view.journals.iter().filter(|journal| !journal.can_lose_node).count();
    let journals = counted(view.journals.len() as u64, "journal");
    let summary = format!("{exposed} of {journals} would stop if another node failed");
    let exposure =
        (exposed > 0).then(|| finding(Kind::NoSpareCopy, None, Severity::Warning, summary));
    missing.chain(exposure).collect()
}

fn finding(kind: Kind, node: Option<&str>, severity: Severity, summary: String) -> Finding {
    let subject = Subject::beyond_queues(kind, node);
    Finding { subject, is_breach: false, severity, owner: None, summary }
}
