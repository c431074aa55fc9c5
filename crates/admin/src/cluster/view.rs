//! One picture of the cluster, from what each node says of itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;
use waybill_model::cluster::{Member, Node, Roster};
use waybill_server::{ClusterHandle, MemberStatus, NodeReport, ReplicaStatus, Standing};

use crate::values::text_of_time;

#[derive(Serialize, ToSchema)]
#[schema(as = Cluster)]
pub struct ClusterView {
    /// If not, the lists are empty.
    clustered: bool,
    /// The one that answers.
    #[schema(value_type = Option<String>)]
    node: Option<Node>,
    /// Whether every journal has.
    has_quorum: bool,
    /// Whether every journal can.
    can_lose_node: bool,
    pub nodes: Vec<NodeView>,
    /// The directory of users and virtual hosts, and then each host.
    pub journals: Vec<JournalView>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ClusterNode)]
pub struct NodeView {
    /// Its peer address.
    #[schema(value_type = String)]
    pub name: Node,
    /// From the node that answers.
    pub reachable: bool,
    /// As its `/health/ready` says.
    pub ready: bool,
    /// Also why it cannot be reached.
    pub why_not_ready: Option<String>,
    drained: bool,
    version: Option<String>,
    started_at: Option<String>,
    connections: Option<u64>,
    /// What new messages may take of its disk. The least among the live nodes limits publishing.
    pub disk_room_bytes: Option<u64>,
    /// Virtual hosts.
    #[schema(value_type = Vec<String>)]
    leads: Vec<Arc<str>>,
    leads_directory: bool,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Journal)]
pub struct JournalView {
    /// Null for the directory of users and virtual hosts.
    #[schema(value_type = Option<String>)]
    pub vhost: Option<Arc<str>>,
    /// Null unless a node that can be reached says that it leads.
    #[schema(value_type = Option<String>)]
    pub leader: Option<Node>,
    pub term: u64,
    /// The last batch that is known to be on a majority.
    committed: u64,
    /// It has a leader that hears from a majority.
    pub has_quorum: bool,
    /// Whichever node failed now, a majority that is caught up would be left.
    pub can_lose_node: bool,
    /// Its members are the cluster's nodes, each with a vote, and no drained node leads it.
    settled: bool,
    pub members: Vec<MemberView>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = JournalMember)]
pub struct MemberView {
    #[schema(value_type = String)]
    pub node: Node,
    /// Of this copy. A node that has lost its copy comes back under another.
    id: String,
    pub voter: bool,
    pub state: MemberState,
    /// The leader's batches that it is not known to have synced. Null without a leader.
    pub lag: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MemberState {
    Leader,
    CaughtUp,
    Behind,
    /// It is being sent the whole journal.
    Copying,
    /// The leader does not hear from it.
    Missing,
    /// There is no leader to tell.
    Unknown,
}

impl ClusterView {
    pub fn of_single_node() -> Self {
        let (nodes, journals) = Default::default();
        Self {
            clustered: false,
            node: None,
            has_quorum: true,
            can_lose_node: false,
            nodes,
            journals,
        }
    }

    pub async fn gather(cluster: &ClusterHandle) -> Self {
        let reports = cluster.reports().await;
        // This node may be outside the roster, and still lead what it has yet to hand over.
        let (own, roster) = (cluster.own_report(), cluster.roster());
        let others = reports.iter().filter(|(node, _)| node != cluster.node());
        let answers = others.filter_map(|(_, report)| report.as_ref().ok()).chain([&own]);
        let mut copies = BTreeMap::<_, Vec<_>>::new();
        for journal in answers.flat_map(|report| &report.journals) {
            copies.entry(journal.vhost.clone()).or_default().extend(&journal.status);
        }
        let journals: Vec<_> =
            copies.into_iter().map(|(vhost, all)| JournalView::of(vhost, &all, &roster)).collect();
        let node = |(node, report)| NodeView::of(node, report, &roster, &journals);
        Self {
            clustered: true,
            node: Some(cluster.node().clone()),
            has_quorum: journals.iter().all(|journal| journal.has_quorum),
            can_lose_node: journals.iter().all(|journal| journal.can_lose_node),
            nodes: reports.into_iter().map(node).collect(),
            journals,
        }
    }

    /// `None` stands for the directory.
    pub fn journal(&self, vhost: Option<&str>) -> Option<&JournalView> {
        let found = self.journals.binary_search_by(|journal| journal.vhost.as_deref().cmp(&vhost));
        found.ok().map(|index| &self.journals[index])
    }
}

impl NodeView {
    fn of(
        name: Node,
        report: Result<NodeReport, String>,
        roster: &Roster,
        journals: &[JournalView],
    ) -> Self {
        let led = || journals.iter().filter(|journal| journal.leader.as_ref() == Some(&name));
        let why_not_ready = match &report {
            Ok(report) => report.why_unready.clone(),
            Err(cause) => Some(format!("it cannot be reached: {cause}")),
        };
        let report = report.as_ref().ok();
        Self {
            reachable: report.is_some(),
            ready: why_not_ready.is_none(),
            why_not_ready,
            drained: roster.seat(&name).is_some_and(|seat| seat.is_drained),
            version: report.map(|it| it.version.clone()),
            started_at: report.map(|it| text_of_time(it.started_at)),
            connections: report.map(|it| it.connections),
            disk_room_bytes: report.and_then(NodeReport::room_bytes),
            leads: led().filter_map(|journal| journal.vhost.clone()).collect(),
            leads_directory: led().any(|journal| journal.vhost.is_none()),
            name,
        }
    }
}

impl JournalView {
    /// Only its leader knows how the members are doing. One of an earlier term than another copy
    /// has been deposed, and has yet to hear of it.
    pub fn of(vhost: Option<Arc<str>>, copies: &[&ReplicaStatus], roster: &Roster) -> Self {
        let leads = |copy: &ReplicaStatus| copy.standing == Standing::Leader;
        let best = copies.iter().copied().max_by_key(|it| (it.term, leads(it), it.committed));
        let (leading, membership) =
            (best.filter(|it| leads(it)), best.and_then(|it| it.membership.as_deref()));
        let members: Vec<_> = match leading {
            Some(leader) => leader.members.iter().map(|it| MemberView::of(it, leader)).collect(),
            None => membership.iter().flat_map(|it| &it.members).map(MemberView::unled).collect(),
        };
        let mut view = Self {
            vhost,
            leader: leading.and_then(|it| it.leader.clone()),
            term: best.map_or(0, |it| it.term),
            committed: best.map_or(0, |it| it.committed.0),
            has_quorum: false,
            can_lose_node: false,
            settled: false,
            members,
        };
        let live = view.voters().filter(|it| it.state != MemberState::Missing).count();
        view.has_quorum = view.leader.is_some() && live >= view.quorum();
        view.can_lose_node = view.current().count() > view.quorum();
        view.settled = view.leader.as_ref().is_some_and(|leader| roster.is_in_service(leader))
            && view.members.len() == roster.seats.len()
            && roster.nodes().all(|node| view.voters().any(|voter| voter.node == *node));
        view
    }

    pub fn voters(&self) -> impl Iterator<Item = &MemberView> {
        self.members.iter().filter(|member| member.voter)
    }

    /// The voters that are caught up, with the leader.
    pub fn current(&self) -> impl Iterator<Item = &MemberView> {
        self.voters().filter(|it| matches!(it.state, MemberState::Leader | MemberState::CaughtUp))
    }

    /// How many voters make a majority.
    pub fn quorum(&self) -> usize {
        self.voters().count() / 2 + 1
    }

    /// Whether it would have to wait if that node stopped now.
    pub fn depends_on(&self, node: &str) -> bool {
        let left = self.current().filter(|voter| *voter.node != *node).count();
        self.voters().any(|voter| *voter.node == *node) && left < self.quorum()
    }
}

impl MemberView {
    fn of(member: &MemberStatus, leader: &ReplicaStatus) -> Self {
        let state = match member {
            _ if member.id == leader.id => MemberState::Leader,
            MemberStatus { is_live: false, .. } => MemberState::Missing,
            MemberStatus { is_being_copied_to: true, .. } => MemberState::Copying,
            MemberStatus { is_caught_up: true, .. } => MemberState::CaughtUp,
            _ => MemberState::Behind,
        };
        let lag = Some(leader.last.0.saturating_sub(member.synced.0));
        let (node, id) = (member.node.clone(), member.id.to_string());
        Self { node, id, voter: member.is_voter, state, lag }
    }

    fn unled(Member { id, node, is_voter }: &Member) -> Self {
        let (node, id) = (node.clone(), id.to_string());
        Self { node, id, voter: *is_voter, state: MemberState::Unknown, lag: None }
    }
}
