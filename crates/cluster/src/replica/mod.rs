//! One node's part in replicating one journal.

mod copies;
mod election;
mod founding;
mod leading;
mod membership;
mod output;
mod receive;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use raft::eraftpb::HardState;
use raft::{RaftState, RawNode, StateRole};
use waybill_journal::LogEntry;
use waybill_journal::replica::{Ballot, Contents, Holding, Keep, Order, Position};
use waybill_model::cluster::{Membership, Node, ReplicaId, Roster};
use waybill_model::{DiskRoom, LogIndex, StoredState};

pub use self::copies::CopyOrder;
use self::election::{DRAINED_TICKS, ELECTION_TICKS};
pub use self::founding::Founding;
use self::leading::Leading;
use self::output::Pending;
use crate::log::Log;
use crate::message::{Envelope, Sender};
use crate::{Standing, Status, TICK, Uptime};

const HEARTBEAT_TICKS: usize = 2;

/// A leader that hears from no majority for so long steps down.
const QUORUM_TICKS: usize = 13;

/// After a heartbeat, a follower votes for nobody else for this long. The leader counts on that for
/// a little less, as their clocks may run at different rates.
const LOYALTY: Duration = Duration::from_millis(650);
const LEASE: Duration = Duration::from_millis(600);

/// A node that has been quiet for longer counts as absent.
const LIVE_FOR: Duration = Duration::from_secs(1);

/// How often nodes are asked which replica they have, where that is an open question.
const ASK_EVERY_TICKS: u64 = 4;

pub struct Config {
    /// This one.
    pub node: Node,
    /// The nodes to found the journal with. Once it is shared, it has a roster of its own.
    pub roster: Roster,
    pub founding: Founding,
    /// Followers are told of each commit at once, and not with the next batch or heartbeat.
    pub announces_commits: bool,
    pub seed: u64,
}

/// After any `handle_*` calls, call [`Replica::poll`] and carry out what it returns.
pub struct Replica {
    config: Config,
    raft: RawNode<Log>,
    /// As it will be once the orders so far are carried out.
    ballot: Ballot,
    is_unshared: bool,
    membership: Option<Arc<Membership>>,
    /// The batches up to this one have been searched for memberships.
    searched: LogIndex,
    sightings: BTreeMap<Node, Sighting>,
    leading: Option<Leading>,
    pending: Pending,
    work: Work,

    random: fastrand::Rng,
    now: Uptime,
    next_tick: Uptime,
    ticks: u64,
    election_ticks: usize,
    /// How long this candidate waits, once it has met a rival in its term.
    rematch_ticks: Option<usize>,
    loyal_until: Uptime,
    /// The leader's time in its last heartbeat, with its term.
    last_pulse: (u64, Uptime),
    keep: Keep,
    room: Option<DiskRoom>,
    /// Its last batch when a copy first met a full disk, and when that was.
    cramped: Option<(LogIndex, Uptime)>,
    is_stopping: bool,
    /// It has asked for a rebirth, and does nothing more.
    is_over: bool,
}

/// The last that was heard from a node.
struct Sighting {
    sender: Sender,
    at: Uptime,
}

/// What a replica wants done.
#[derive(Debug, Default)]
pub struct Work {
    /// For the journal's writer, in order. Report back with [`Replica::handle_written`].
    pub orders: Vec<Order>,
    pub messages: Vec<(Node, Envelope)>,
    /// Where to read batches back from. Report back with [`Replica::handle_read`].
    pub reads: Vec<LogIndex>,
    /// Report back with [`Replica::handle_copy_ended`].
    pub copies: Vec<CopyOrder>,
    /// Answers [`Replica::request_state`].
    pub state: Option<(LogIndex, Box<StoredState>)>,
    pub rebirth: Option<Rebirth>,
}

/// End the journal's workers, do this to its files, and start a new replica from them.
#[derive(Debug)]
pub enum Rebirth {
    Found {
        id: ReplicaId,
        membership: Arc<Membership>,
    },
    /// It lacks batches that it has acknowledged, as after its disk was rolled back. Or it is far behind,
    /// and in the way of its copy.
    Disown,
}

impl Replica {
    pub fn start(config: Config, ballot: Ballot, contents: Contents, now: Uptime) -> Self {
        let is_unshared = matches!(contents, Contents::Unshared);
        let (membership, terms, committed, first, tail) = match contents {
            Contents::Shared(position) => {
                let Position { state, committed, tail, first } = *position;
                (state.membership, state.terms, committed, first, tail)
            }
            Contents::Blank | Contents::Unshared => Default::default(),
        };
        let (term, vote) = (ballot.term, ballot.vote.map_or(raft::INVALID_ID, |id| id.0));
        let hard_state = HardState { term, vote, commit: committed.0, ..HardState::default() };
        let conf_state = membership.as_deref().map(membership::conf_state).unwrap_or_default();
        let log = Log::new(RaftState { hard_state, conf_state }, terms, first, tail);
        let settings = raft::Config {
            id: ballot.id.0,
            applied: committed.0,
            heartbeat_tick: HEARTBEAT_TICKS,
            election_tick: QUORUM_TICKS,
            min_election_tick: ELECTION_TICKS.start,
            max_election_tick: ELECTION_TICKS.end + DRAINED_TICKS,
            check_quorum: true,
            pre_vote: true,
            max_size_per_msg: 1 << 20,
            max_inflight_msgs: 32,
            skip_bcast_commit: !config.announces_commits,
            ..raft::Config::default()
        };
        // What matters in its log shows in our status, and its failures are panics.
        let logger = slog::Logger::root(slog::Discard, slog::o!());
        let mut random = fastrand::Rng::with_seed(config.seed);
        Self {
            config,
            raft: RawNode::new(&settings, log, &logger).expect("the settings are valid"),
            ballot,
            is_unshared,
            membership,
            searched: committed,
            sightings: BTreeMap::new(),
            leading: None,
            pending: Pending::new(ballot),
            work: Work::default(),
            election_ticks: random.usize(ELECTION_TICKS),
            rematch_ticks: None,
            random,
            now,
            next_tick: now,
            ticks: 0,
            // It may have answered a heartbeat just before it last ended.
            loyal_until: if ballot.term > 0 { now + LOYALTY } else { now },
            last_pulse: Default::default(),
            keep: Keep::default(),
            room: None,
            cramped: None,
            is_stopping: false,
            is_over: false,
        }
    }

    /// When to call [`Replica::handle_tick`]. Ticks that are missed are not made up for, so a pause
    /// does not by itself end in an election.
    pub fn next_tick(&self) -> Uptime {
        self.next_tick
    }

    pub fn handle_tick(&mut self, now: Uptime) {
        if now < self.next_tick {
            return;
        }
        (self.now, self.next_tick) = (now, now + TICK);
        if self.is_over {
            return;
        }
        if self.ticks.is_multiple_of(ASK_EVERY_TICKS) {
            self.canvass_for_founding();
            self.ask_after_absent_members();
            self.repeat_trial();
        }
        self.ticks += 1;
        self.tick_raft();
        self.tick_as_leader();
        self.pending.note_tick();
        self.found_if_possible();
    }

    pub fn handle_disk_room(&mut self, room: DiskRoom) {
        self.room = Some(room);
    }

    /// `entries` begin with `first`, or are none if that is no longer kept.
    pub fn handle_read(&mut self, first: LogIndex, entries: Vec<LogEntry>) {
        for waiting in self.raft.mut_store().finish_read(first, entries) {
            self.raft.on_entries_fetched(waiting);
        }
    }

    /// The process is about to end, so from now on it seeks no leadership.
    pub fn begin_stop(&mut self) {
        self.is_stopping = true;
    }

    /// As far as this replica knows.
    pub fn leader(&self) -> Option<&Node> {
        self.node_of(ReplicaId(self.raft.raft.leader_id)).filter(|_| !self.is_over)
    }

    pub fn term(&self) -> u64 {
        self.raft.raft.term
    }

    /// The last batch that is committed, and durable on this node too.
    pub fn applied(&self) -> LogIndex {
        self.raft.store().applied
    }

    pub fn last(&self) -> LogIndex {
        LogIndex(self.raft.raft.raft_log.last_index())
    }

    pub fn membership(&self) -> Option<&Arc<Membership>> {
        self.membership.as_ref()
    }

    pub fn status(&self) -> Status {
        let standing = match (self.raft.raft.state, self.ballot.holding) {
            _ if self.is_unshared => Standing::Unshared,
            (_, Holding::Nothing) => Standing::Blank,
            (_, Holding::Ruins) => Standing::Ruined,
            (StateRole::Leader, _) => Standing::Leader,
            (StateRole::Follower, _) if self.raft.raft.promotable() => Standing::Follower,
            (StateRole::Follower, _) => Standing::Learner,
            (StateRole::PreCandidate | StateRole::Candidate, _) => Standing::Candidate,
        };
        let strangers = self.live_sightings().filter(|(_, sender)| self.is_stranger(sender));
        Status {
            id: self.ballot.id,
            standing,
            term: self.term(),
            leader: self.leader().cloned(),
            committed: self.committed(),
            last: self.last(),
            membership: self.membership.clone(),
            members: self.member_statuses(),
            strangers: strangers.map(|(node, _)| node.clone()).collect(),
            room: self.room,
        }
    }

    /// Call after anything that may have changed Raft's role or commit index.
    fn follow_raft(&mut self) {
        self.apply_committed_memberships();
        let term = (self.raft.raft.state == StateRole::Leader).then(|| self.term());
        if self.leading.as_ref().map(|leading| leading.term) != term {
            self.raft.mut_store().forget_fetched();
            self.leading = term.map(|term| Leading::new(term, self.last()));
            // The answers give it its lease.
            self.raft.ping();
        }
    }

    fn committed(&self) -> LogIndex {
        LogIndex(self.raft.raft.raft_log.committed)
    }

    fn roster(&self) -> &Roster {
        self.membership.as_ref().map_or(&self.config.roster, |membership| &membership.roster)
    }

    /// A replica may hear from a leader that joined after the last batch that it has.
    fn node_of(&self, id: ReplicaId) -> Option<&Node> {
        let member = self.membership.as_ref().and_then(|membership| membership.member(id));
        let sighted = || self.sightings.iter().find(|(_, it)| it.sender.id == id).map(|it| it.0);
        member.map(|member| &member.node).or_else(sighted)
    }

    fn live_sightings(&self) -> impl Iterator<Item = (&Node, &Sender)> {
        let live = self.sightings.iter().filter(|(_, it)| self.now < it.at + LIVE_FOR);
        live.map(|(node, sighting)| (node, &sighting.sender))
    }

    fn is_stranger(&self, sender: &Sender) -> bool {
        match (sender.lineage, self.ballot.lineage) {
            (Some(theirs), Some(ours)) => theirs != ours,
            (Some(_), None) => self.is_unshared,
            (None, _) => sender.is_unshared && (self.is_unshared || self.ballot.lineage.is_some()),
        }
    }
}
