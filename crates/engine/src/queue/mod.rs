//! The one kind of queue. A [stream](crate::stream) is one with an index.

mod accounts;
mod backlog;
mod choose;
mod correlations;
mod duplicates;
mod groups;
mod habits;
mod id_line;
mod lanes;
mod movement;
mod position_table;
mod ready;
mod restore;
mod spilled;
mod store;
mod trace;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use waybill_model::trail::Place;
use waybill_model::{LogIndex, Policy, QueueId, QueueSpec, RecentIds, Time};

use self::accounts::Accounts;
pub use self::backlog::Backlog;
pub use self::choose::{Choice, Taken, Taker};
use self::duplicates::Duplicates;
pub use self::groups::Owner;
use self::habits::Habits;
pub use self::lanes::Lanes;
pub use self::movement::Entry;
pub use self::store::{Backing, Warm};
use crate::arguments::QueueRules;
use crate::bind::Bindings;
use crate::consume::Rank;
use crate::load::Reader;
use crate::log::Mention;
use crate::quota::UserKey;
use crate::reserve::Reserved;
use crate::schedule::Line;
use crate::stream::Stream;
use crate::{ConnectionKey, ConsumerKey};

pub struct Queue {
    pub spec: Arc<QueueSpec>,
    pub policy: Option<Arc<Policy>>,
    /// What its arguments and its policy ask for together.
    pub rules: QueueRules,
    pub purpose: Purpose,
    /// A protocol made it, to hold what a client has subscribed to.
    pub is_subscription: bool,
    /// Its id in the journal, if it is durable.
    pub durable_id: Option<QueueId>,
    /// `None` if the broker made it.
    pub declared_by: Option<UserKey>,
    /// The only connection that may use it, if it is exclusive.
    pub owner: Option<ConnectionKey>,
    pub bindings: Bindings,
    pub paused: bool,
    /// How many requests are copying retained messages into it. It delivers nothing meanwhile.
    pub feeds: u32,
    /// How many undecided moves have grouped messages of it. It delivers nothing meanwhile either,
    /// or later messages of those groups would overtake the ones that come back.
    pub moves_of_groups: u32,
    /// For `x-expires`, so a declare counts too.
    pub last_used: Time,
    pub last_consumed: Time,

    pub backlog: Backlog,
    pub stream: Option<Box<Stream>>,
    pub reserved: Reserved,
    pub accounts: Accounts,
    pub habits: Habits,
    pub mention: Mention<Place>,
    pub duplicates: Duplicates,
    /// When to see again whether its oldest message has outlived the policy's TTL.
    pub policy_expiry: Option<Time>,
    /// The latest batch with a delivery count. A delivery that shows one waits for it.
    pub counted_by: LogIndex,
    /// The latest batch in which a commit or a death let a group go on. Grouped deliveries wait for
    /// it, or a crash could undo a step whose successor has been seen.
    pub released_by: LogIndex,
    /// It is past its limit in bytes, and has to read its head to know how much that frees.
    pub is_trimming: bool,
    /// Journaled messages have come back, cold, to its head.
    pub wants_returned: bool,

    /// The best first.
    pub consumers: BTreeMap<Rank, ConsumerKey>,
    /// Those of them that want it to themselves, and let the others stand by.
    pub claimants: BTreeMap<Rank, ConsumerKey>,
    pub exclusive_consumer: Option<ConsumerKey>,
    /// If it has a single active consumer.
    pub active_consumer: Option<ConsumerKey>,
    pub gets: Vec<ConsumerKey>,
    pub browsers: BTreeSet<ConsumerKey>,
    /// The consumers and gets that are not known to be stalled, next in turn first.
    pub rotation: Line,

    pub scheduled: bool,
    pub alarm: Option<Time>,
    /// Those for whom a load is wanted or under way.
    pub loading: BTreeSet<Reader>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Ordinary,
    /// A consumer's own, for the answers to its requests.
    Replies,
    /// The same, but a client has asked for it as a queue, so operators see it.
    Temporary,
    /// Deleted, and kept without a name until its dead letters have left.
    Retired,
    /// Holds a transaction's messages, and has no name. Its one consumer is the commit.
    Transaction,
    /// Holds the retained messages, and has no name.
    Retained,
}

impl Purpose {
    pub fn is_for_replies(self) -> bool {
        matches!(self, Self::Replies | Self::Temporary)
    }
}

impl Queue {
    pub fn new(
        spec: Arc<QueueSpec>,
        rules: QueueRules,
        durable_id: Option<QueueId>,
        now: Time,
    ) -> Self {
        Self {
            spec,
            policy: None,
            purpose: Purpose::Ordinary,
            is_subscription: false,
            durable_id,
            declared_by: None,
            owner: None,
            bindings: Bindings::new(),
            paused: false,
            feeds: 0,
            moves_of_groups: 0,
            last_used: now,
            last_consumed: now,
            backlog: Backlog::new(rules.max_in_flight_per_group),
            stream: rules.stream.as_ref().map(|_| Box::default()),
            reserved: Reserved::new(),
            accounts: Accounts::default(),
            duplicates: Duplicates::new(RecentIds::default(), rules.duplicate_window),
            habits: Habits::default(),
            mention: Mention::default(),
            policy_expiry: None,
            counted_by: LogIndex(0),
            released_by: LogIndex(0),
            is_trimming: false,
            wants_returned: false,
            consumers: BTreeMap::new(),
            claimants: BTreeMap::new(),
            exclusive_consumer: None,
            active_consumer: None,
            gets: Vec::new(),
            browsers: BTreeSet::new(),
            rotation: Line::default(),
            scheduled: false,
            alarm: None,
            loading: BTreeSet::new(),
            rules,
        }
    }

    /// A stream is on disk, whatever its publishers ask for.
    #[inline(always)]
    pub fn journals(&self, is_persistent: bool) -> bool {
        self.durable_id.is_some() && (is_persistent || self.stream.is_some())
    }

    /// 0 unless it is a stream.
    pub fn records(&self) -> u64 {
        self.stream.as_ref().map_or(0, |stream| stream.records())
    }

    #[inline]
    pub fn has_single_active_consumer(&self) -> bool {
        self.rules.single_active_consumer || !self.claimants.is_empty()
    }

    /// The one that is to be active, if only one may be.
    pub fn best_consumer(&self) -> Option<ConsumerKey> {
        self.claimants.values().chain(self.consumers.values()).next().copied()
    }

    /// Whether it turns away so many more messages, of this size together. The delayed ones count,
    /// as they cannot be turned away when they fall due.
    #[inline]
    pub fn refuses(&self, messages: u64, size_bytes: u64) -> bool {
        self.rules.refuses_when_full() && self.has_no_room_for(messages, size_bytes)
    }

    #[inline]
    pub fn has_no_room_for(&self, messages: u64, size_bytes: u64) -> bool {
        let QueueRules { max_length, max_bytes, .. } = self.rules;
        max_length.is_some_and(|max| self.backlog.live_len() + messages > max)
            || max_bytes.is_some_and(|max| self.accounts.waiting_bytes() + size_bytes > max)
    }

    /// Whether it has to drop its head, for the number of its messages and for their size.
    #[inline]
    pub fn excess(&self) -> (bool, bool) {
        let QueueRules { max_length, max_bytes, .. } = self.rules;
        let drops = !self.rules.refuses_when_full();
        (
            drops && max_length.is_some_and(|max| self.backlog.due_len() > max),
            drops && max_bytes.is_some_and(|max| self.accounts.due_bytes() > max),
        )
    }

    /// When it is to be deleted, unless somebody uses it first.
    #[inline]
    pub fn unused_deadline(&self) -> Option<Time> {
        let is_unused = self.consumers.is_empty() && self.purpose == Purpose::Ordinary;
        self.rules
            .unused_millis
            .filter(|_| is_unused)
            .map(|millis| self.last_used.plus_millis(millis))
    }

    /// When it next needs attention, whatever its clients do.
    #[inline]
    pub fn next_deadline(&self) -> Option<Time> {
        let deadlines = [
            self.backlog.next_deadline(),
            self.policy_expiry,
            self.unused_deadline(),
            self.duplicates.next_outdated(),
            self.accounts.report_at,
            self.stream.as_ref().and_then(|stream| stream.upkeep_at),
        ];
        deadlines.into_iter().flatten().min()
    }
}
