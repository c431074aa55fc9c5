//! What replicas say to one another. It travels by field position and variant number.
//!
//! These are our own types so that nothing from outside is parsed as protobuf, and so that a peer
//! cannot say what the `raft` crate expects only from its own node, such as a proposal.

use raft::eraftpb::{Entry, Message, MessageType};
use serde::{Deserialize, Serialize};
use waybill_journal::LogEntry;
use waybill_journal::replica::Keep;
use waybill_model::cluster::{Lineage, ReplicaId};
use waybill_model::{DiskRoom, LogIndex};

use crate::Uptime;

/// It may be lost, repeated or overtaken.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Envelope {
    pub(crate) from: Sender,
    /// `None` for whichever replica the node has.
    pub(crate) to: Option<ReplicaId>,
    pub(crate) body: Body,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sender {
    pub id: ReplicaId,
    pub lineage: Option<Lineage>,
    /// It has a single node's journal, which no copy may replace.
    pub is_unshared: bool,
    /// It has never had a journal, and belongs to none.
    pub is_fresh: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Body {
    Who,
    /// Also answers what was meant for a replica that the node no longer has.
    Here,
    Raft {
        term: u64,
        step: Step,
    },
}

/// A batch's index and term.
pub type Place = (LogIndex, u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    Append { follows: Place, committed: LogIndex, entries: Vec<LogEntry> },
    Appended { last: LogIndex, committed: LogIndex },
    Rejected { follows: LogIndex, hint: Place, committed: LogIndex },
    Heartbeat { committed: LogIndex, pulse: Pulse },
    Alive { committed: LogIndex, echo: Echo },
    Canvass { round: Round, last: Place, committed: Place },
    Vote { round: Round, is_granted: bool, committed: Place },
    TakeOver,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pulse {
    pub sent_at: Uptime,
    pub keep: Keep,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Echo {
    /// Of the last heartbeat, by the leader's clock.
    pub sent_at: Uptime,
    pub room: Option<DiskRoom>,
    pub is_stopping: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Round {
    /// Whether an election could be won. It changes no term.
    Trial,
    Election,
    /// At the old leader's wish.
    Handover,
}

impl Envelope {
    /// Appends should keep their order. The rest had better not wait behind them.
    pub fn is_append(&self) -> bool {
        matches!(self.body, Body::Raft { step: Step::Append { .. }, .. })
    }

    /// About what it takes on the wire.
    pub fn size_bytes(&self) -> usize {
        let entries = match &self.body {
            Body::Raft { step: Step::Append { entries, .. }, .. } => &entries[..],
            _ => &[],
        };
        64 + entries.iter().map(LogEntry::size_bytes).sum::<usize>()
    }
}

impl Step {
    pub fn is_from_leader(&self) -> bool {
        matches!(self, Self::Append { .. } | Self::Heartbeat { .. })
    }

    /// `None` for what is no message to a peer.
    pub fn from_raft(mut message: Message, pulse: Pulse, echo: Echo) -> Option<Self> {
        use MessageType::*;
        let (index, committed) = (LogIndex(message.index), LogIndex(message.commit));
        let (place, committed_place) =
            ((index, message.log_term), (committed, message.commit_term));
        let canvass = |round| Self::Canvass { round, last: place, committed: committed_place };
        let is_granted = !message.reject;
        let vote = |round| Self::Vote { round, is_granted, committed: committed_place };
        Some(match message.get_msg_type() {
            MsgAppend => {
                let entries = message.take_entries().into_iter().map(from_raft_entry).collect();
                Self::Append { follows: place, committed, entries }
            }
            MsgAppendResponse if message.reject => {
                let hint = (LogIndex(message.reject_hint), message.log_term);
                Self::Rejected { follows: index, hint, committed }
            }
            MsgAppendResponse => Self::Appended { last: index, committed },
            MsgHeartbeat => Self::Heartbeat { committed, pulse },
            MsgHeartbeatResponse => Self::Alive { committed, echo },
            MsgRequestPreVote => canvass(Round::Trial),
            MsgRequestVote if message.context == raft::CAMPAIGN_TRANSFER => {
                canvass(Round::Handover)
            }
            MsgRequestVote => canvass(Round::Election),
            MsgRequestPreVoteResponse => vote(Round::Trial),
            MsgRequestVoteResponse => vote(Round::Election),
            MsgTimeoutNow => Self::TakeOver,
            _ => return None,
        })
    }

    pub fn into_raft(self, from: ReplicaId, to: ReplicaId, term: u64) -> Message {
        use MessageType::*;
        let mut message = Message { from: from.0, to: to.0, term, ..Message::default() };
        let (kind, (index, log_term), (committed, commit_term)) = match self {
            Self::Append { follows, committed, entries } => {
                message.entries = entries.into_iter().map(to_raft_entry).collect();
                (MsgAppend, follows, (committed, 0))
            }
            Self::Appended { last, committed } => (MsgAppendResponse, (last, 0), (committed, 0)),
            Self::Rejected { follows, hint, committed } => {
                (message.reject, message.reject_hint) = (true, hint.0.0);
                (MsgAppendResponse, (follows, hint.1), (committed, 0))
            }
            Self::Heartbeat { committed, .. } => (MsgHeartbeat, Place::default(), (committed, 0)),
            Self::Alive { committed, .. } => {
                (MsgHeartbeatResponse, Place::default(), (committed, 0))
            }
            Self::Canvass { round, last, committed } => {
                if round == Round::Handover {
                    message.context = raft::CAMPAIGN_TRANSFER.into();
                }
                (
                    if round == Round::Trial { MsgRequestPreVote } else { MsgRequestVote },
                    last,
                    committed,
                )
            }
            Self::Vote { round, is_granted, committed } => {
                message.reject = !is_granted;
                let is_trial = round == Round::Trial;
                let kind =
                    if is_trial { MsgRequestPreVoteResponse } else { MsgRequestVoteResponse };
                (kind, Place::default(), committed)
            }
            Self::TakeOver => (MsgTimeoutNow, Place::default(), Place::default()),
        };
        message.set_msg_type(kind);
        Message { index: index.0, log_term, commit: committed.0, commit_term, ..message }
    }
}

pub fn to_raft_entry(LogEntry { term, index, records }: LogEntry) -> Entry {
    Entry { term, index: index.0, data: records, ..Entry::default() }
}

pub fn from_raft_entry(entry: Entry) -> LogEntry {
    LogEntry { term: entry.term, index: LogIndex(entry.index), records: entry.data }
}
