//! What only a leader does: proposing, watching its followers, and handing over.

use std::collections::BTreeMap;
use std::time::Duration;

use raft::{ProgressState, SnapshotStatus};
use waybill_journal::LogEntry;
use waybill_journal::replica::Keep;
use waybill_model::cluster::{Member, Node, ReplicaId, Roster};
use waybill_model::{Batch, DiskRoom, LogIndex};

use super::{CopyOrder, LEASE, LIVE_FOR, Replica};
use crate::message::{Echo, to_raft_entry};
use crate::{MemberStatus, Uptime};

/// After a copy has failed, so that a node without room is not sent one after another.
const COPY_PAUSE: Duration = Duration::from_secs(1);

/// A leader whose disk takes longer than this hands over to a follower whose disk does not.
const STUCK_AFTER: Duration = Duration::from_secs(2);

/// A follower has caught up if it has what was committed up to this many ticks ago.
const CAUGHT_UP_TICKS: u64 = 10;

pub struct Leading {
    pub term: u64,
    /// The empty batch with which the term began.
    first: LogIndex,
    pub followers: BTreeMap<ReplicaId, Follower>,
    pub roster: Roster,
    /// The last change of membership that was proposed.
    pub regrouped: LogIndex,
    pub is_regroup_due: bool,
    /// The commit index at the last two checks, the older first.
    milestones: [LogIndex; 2],
    is_handing_over: bool,
}

#[derive(Default)]
pub struct Follower {
    heard_at: Uptime,
    echo: Option<Echo>,
    copy_failed_at: Option<Uptime>,
}

impl Leading {
    pub fn new(term: u64, first: LogIndex) -> Self {
        Self {
            term,
            first,
            followers: BTreeMap::new(),
            roster: Roster::default(),
            regrouped: first,
            is_regroup_due: false,
            milestones: [first; 2],
            is_handing_over: false,
        }
    }
}

impl Replica {
    /// Its term, if it leads and has applied all that earlier leaders left. Only then may it propose.
    pub fn reign(&self) -> Option<u64> {
        let leading = self.leading.as_ref().filter(|it| !it.is_handing_over)?;
        (self.applied() >= leading.first).then_some(leading.term)
    }

    /// Whether no other leader can have been elected by `now`.
    pub fn has_lease(&self, now: Uptime) -> bool {
        let (Some(leading), Some(membership)) = (&self.leading, &self.membership) else {
            return false;
        };
        let is_loyal = |voter: &&Member| {
            let echo = leading.followers.get(&voter.id).and_then(|follower| follower.echo);
            voter.id == self.ballot.id || echo.is_some_and(|echo| now < echo.sent_at + LEASE)
        };
        membership.voters().filter(is_loyal).count() >= membership.quorum()
    }

    /// Only during a [`Replica::reign`], and with the index after [`Replica::last`].
    pub fn propose(&mut self, batches: &[Batch]) {
        if batches.is_empty() {
            return;
        }
        let term = self.reign().expect("only a leader proposes");
        assert_eq!(batches[0].index, self.last().next(), "batches come in order, without gaps");
        let entries: Vec<_> = batches.iter().map(|batch| LogEntry::new(term, batch)).collect();
        let regrouping =
            entries.iter().rfind(|entry| LogEntry::membership_in(&entry.records).is_some());
        if let Some((leading, entry)) = self.leading.as_mut().zip(regrouping) {
            leading.regrouped = entry.index;
        }
        let mut entries: Vec<_> = entries.into_iter().map(to_raft_entry).collect();
        assert!(self.raft.raft.append_entry(&mut entries), "nothing limits what is uncommitted");
        self.raft.raft.bcast_append();
    }

    /// The least that a voter has which is expected to keep up. Draining a node takes it out of this.
    pub fn least_room(&self) -> Option<DiskRoom> {
        let voters = self.membership.iter().flat_map(|membership| membership.voters());
        let counted =
            voters.filter(|it| self.is_live(it.id) && self.roster().is_in_service(&it.node));
        let rooms =
            counted.filter_map(|it| self.leading.as_ref()?.followers.get(&it.id)?.echo?.room);
        let least = |a: DiskRoom, b: DiskRoom| DiskRoom {
            new_bytes: a.new_bytes.min(b.new_bytes),
            moved_bytes: a.moved_bytes.min(b.moved_bytes),
        };
        Some(rooms.fold(self.room?, least))
    }

    /// The nodes that could take over at once, the readiest first.
    pub fn successors(&self) -> Vec<Node> {
        let (Some(leading), Some(membership)) = (&self.leading, &self.membership) else {
            return Vec::new();
        };
        let is_able = |voter: &&Member| {
            let echo = leading.followers.get(&voter.id).and_then(|follower| follower.echo);
            echo.is_some_and(|echo| !echo.is_stopping)
                && self.is_caught_up(voter.id)
                && (self.is_stopping || membership.roster.is_in_service(&voter.node))
        };
        let mut able: Vec<_> = membership.voters().filter(is_able).collect();
        let rank =
            |it: &&Member| (membership.roster.is_in_service(&it.node), self.synced_by(it.id));
        able.sort_by_key(|voter| std::cmp::Reverse(rank(voter)));
        able.into_iter().map(|voter| voter.node.clone()).collect()
    }

    /// Whether it should hand over if it can: it is drained or removed, or its disk is stuck.
    pub fn is_unfit_to_lead(&self) -> bool {
        let Some(leading) = self.leading.as_ref().filter(|it| !it.is_handing_over) else {
            return false;
        };
        let own = self.synced_by(self.ballot.id);
        let is_stuck = self.pending.waiting_since().is_some_and(|at| self.now > at + STUCK_AFTER)
            && leading.followers.keys().any(|&id| self.synced_by(id) > own);
        is_stuck || !self.roster().is_in_service(&self.config.node)
    }

    /// Ends its reign. If the node is none of its [`Replica::successors`], there is an election.
    pub fn hand_over(&mut self, to: Option<&Node>) {
        let Some(leading) = &mut self.leading else { return };
        leading.is_handing_over = true;
        let mut voters = self.membership.iter().flat_map(|membership| membership.voters());
        if let Some(successor) = voters.find(|voter| Some(&voter.node) == to) {
            self.raft.transfer_leader(successor.id.0);
        }
    }

    pub fn handle_copy_ended(&mut self, order: &CopyOrder, is_whole: bool) {
        let Some(leading) = self.leading.as_mut().filter(|it| it.term == order.term) else {
            return;
        };
        if is_whole {
            self.raft.report_snapshot(order.to.0, SnapshotStatus::Finish);
        } else if self.raft.raft.prs().get(order.to.0).is_some() {
            leading.followers.entry(order.to).or_default().copy_failed_at = Some(self.now);
        }
    }

    pub(super) fn tick_as_leader(&mut self) {
        let (now, committed) = (self.now, self.committed());
        let Some(leading) = &mut self.leading else { return };
        let raft = &mut self.raft.raft;
        // A late order to take over could still depose it, so it never resumes in this term.
        if leading.is_handing_over && raft.lead_transferee.is_none() {
            raft.become_follower(raft.term, raft::INVALID_ID);
            return self.follow_raft();
        }
        for (id, follower) in &mut leading.followers {
            if follower.copy_failed_at.take_if(|at| now >= *at + COPY_PAUSE).is_some() {
                self.raft.report_snapshot(id.0, SnapshotStatus::Failure);
            }
        }
        leading.is_regroup_due = true;
        if self.ticks.is_multiple_of(CAUGHT_UP_TICKS / 2) {
            leading.milestones = [leading.milestones[1], committed.max(leading.first)];
        }
        let oldest = |is_wanted: &dyn Fn(ReplicaId) -> bool| {
            self.member_ids().filter(|&id| is_wanted(id)).map(|id| self.needed_by(id)).min()
        };
        let for_behind = oldest(&|id| self.is_live(id)).unwrap_or_default();
        self.keep = Keep { for_absent: oldest(&|_| true).unwrap_or_default(), for_behind };
        if self.member_ids().all(|id| !self.is_live(id) || self.is_caught_up(id)) {
            self.raft.mut_store().forget_fetched();
        }
    }

    pub(super) fn note_answer(&mut self, from: ReplicaId, echo: Option<Echo>) {
        let is_member = self.raft.raft.prs().get(from.0).is_some();
        let Some(leading) = self.leading.as_mut().filter(|_| is_member) else { return };
        let follower = leading.followers.entry(from).or_default();
        follower.heard_at = self.now;
        let is_newer = |new: &Echo| follower.echo.is_none_or(|old| old.sent_at <= new.sent_at);
        follower.echo = echo.filter(is_newer).or(follower.echo);
    }

    /// The oldest batch that has yet to be sent to a follower which answers.
    pub(super) fn first_unsent(&self) -> LogIndex {
        let progress = self.raft.raft.prs().iter().filter(|(id, _)| **id != self.ballot.id.0);
        let next =
            progress.filter(|(id, _)| self.is_live(ReplicaId(**id))).map(|(_, it)| it.next_idx);
        LogIndex(next.min().unwrap_or(u64::MAX))
    }

    pub(super) fn member_statuses(&self) -> Vec<MemberStatus> {
        let membership = self.membership.iter().filter(|_| self.leading.is_some());
        let status = |Member { id, node, is_voter }: Member| MemberStatus {
            id,
            node,
            is_voter,
            is_live: self.is_live(id),
            is_caught_up: self.is_caught_up(id),
            is_being_copied_to: self
                .raft
                .raft
                .prs()
                .get(id.0)
                .is_some_and(|it| it.state == ProgressState::Snapshot),
            synced: self.synced_by(id),
        };
        membership.flat_map(|membership| membership.members.clone()).map(status).collect()
    }

    pub(super) fn is_live(&self, id: ReplicaId) -> bool {
        let follower = self.leading.as_ref().and_then(|leading| leading.followers.get(&id));
        id == self.ballot.id || follower.is_some_and(|it| self.now < it.heard_at + LIVE_FOR)
    }

    pub(super) fn is_caught_up(&self, id: ReplicaId) -> bool {
        self.is_live(id)
            && self.leading.as_ref().is_some_and(|it| self.synced_by(id) >= it.milestones[0])
    }

    pub(super) fn synced_by(&self, id: ReplicaId) -> LogIndex {
        let progress = self.raft.raft.prs().get(id.0).filter(|_| self.leading.is_some());
        LogIndex(progress.map_or(0, |progress| progress.matched))
    }

    /// The first batch that it does not have, and will not get with a copy that is on its way.
    fn needed_by(&self, id: ReplicaId) -> LogIndex {
        let copied = self.raft.raft.prs().get(id.0).map_or(0, |progress| progress.pending_snapshot);
        self.synced_by(id).max(LogIndex(copied)).next()
    }

    fn member_ids(&self) -> impl Iterator<Item = ReplicaId> + '_ {
        self.membership.iter().flat_map(|membership| &membership.members).map(|member| member.id)
    }
}
