//! Order per key.
//!
//! Nothing is known of a message's group until a consumer reaches it. If the group is held up then,
//! the message is parked behind it, out of everybody's way. When the group can go on, its first
//! parked message is offered to its owner or, if it has none, is made ready again.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;
use waybill_model::{GroupId, IdSet, MessageId, Time, Timetable};

use super::id_line::IdLine;
use super::ready::Ready;
use super::store::MAX_IDS_PER_LOAD;
use crate::{ChannelKey, ConsumerKey};

/// How many of one group's messages are read ahead. They may be far apart on the disk.
const READ_AHEAD: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Consumer(ConsumerKey),
    /// Through gets.
    Channel(ChannelKey),
    /// A prepared transaction from before a restart.
    Branch,
}

pub struct Groups {
    max_in_flight: u32,
    /// A group is here only while it has a message in flight, parked or at its front.
    active: HashMap<GroupId, Group>,
    /// A group's own line may still have ids that have gone from this.
    parked: IdLine,
    /// The messages that are next in their groups, whether ready, offered or resting.
    fronts: BTreeMap<MessageId, GroupId>,
    offers: BTreeSet<(Owner, MessageId)>,
    /// They are parked too, or after a restart ready until a consumer reaches them.
    resting: IdLine,
    rests: Timetable,
}

#[derive(Default)]
struct Group {
    owner: Option<Owner>,
    in_flight: u32,
    /// Its owner has nothing in flight, and keeps it while anything is parked.
    pinned: bool,
    front: Front,
    behind: Option<Box<IdLine>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Front {
    #[default]
    Unknown,
    Ready(MessageId),
    /// And parked.
    Offered(Owner, MessageId),
    /// And parked.
    Resting(MessageId),
}

impl Group {
    fn first_behind(&self) -> Option<MessageId> {
        self.behind.as_ref()?.first()
    }
}

impl Groups {
    pub fn new(max_in_flight: Option<u32>) -> Self {
        Self {
            max_in_flight: max_in_flight.unwrap_or(u32::MAX),
            active: HashMap::new(),
            parked: IdLine::default(),
            fronts: BTreeMap::new(),
            offers: BTreeSet::new(),
            resting: IdLine::default(),
            rests: Timetable::default(),
        }
    }

    #[inline]
    pub fn parked(&self) -> &IdLine {
        &self.parked
    }

    #[inline]
    pub fn resting_len(&self) -> u64 {
        self.resting.len()
    }

    #[inline]
    pub fn has_offers(&self) -> bool {
        !self.offers.is_empty()
    }

    pub fn has_fronts(&self) -> bool {
        !self.fronts.is_empty()
    }

    pub fn is_front(&self, id: MessageId) -> bool {
        self.fronts.contains_key(&id)
    }

    #[inline]
    pub fn first_offer(&self, to: Owner) -> Option<MessageId> {
        let mut offers = self.offers.range((to, MessageId(0))..);
        offers.next().filter(|offer| offer.0 == to).map(|offer| offer.1)
    }

    pub fn is_in_flight(&self, group: GroupId) -> bool {
        self.active.get(&group).is_some_and(|group| group.in_flight > 0)
    }

    /// Whether `taker` may have this ready message now.
    #[inline]
    pub fn allows(&self, group: GroupId, id: MessageId, taker: Owner) -> bool {
        (self.resting.is_empty() || !self.resting.contains(id))
            && self.active.get(&group).is_none_or(|group| {
                group.owner.is_none_or(|owner| owner == taker)
                    && group.in_flight < self.max_in_flight
                    && group.first_behind().is_none_or(|behind| id < behind)
                    && !matches!(group.front, Front::Ready(front) if front < id)
            })
    }

    /// Takes a message that is neither ready nor in flight.
    pub fn park(&mut self, group: GroupId, id: MessageId, ready: &mut Ready) {
        self.parked.insert(id);
        self.update(group, Some(id), ready, |group| {
            group.behind.get_or_insert_default().insert(id)
        });
    }

    /// Parks a message for the keeper of its group.
    pub fn pin(&mut self, group: GroupId, id: MessageId, to: Owner, ready: &mut Ready) {
        self.parked.insert(id);
        self.update(group, Some(id), ready, |group| {
            group.behind.get_or_insert_default().insert(id);
            (group.owner, group.pinned) = (Some(to), true);
        });
    }

    /// A selector has passed over a ready message, and must not reach the ones after it.
    pub fn hold_behind(&mut self, id: MessageId, group: GroupId, ready: &mut Ready) {
        let entry = self.active.entry(group).or_default();
        // A later message is at the front if it came back before this one was reached.
        match std::mem::replace(&mut entry.front, Front::Ready(id)) {
            Front::Unknown => {}
            Front::Ready(same) if same == id => {}
            Front::Ready(later) => {
                ready.remove((0, later));
                self.parked.insert(later);
                entry.behind.get_or_insert_default().insert(later);
                self.fronts.remove(&later);
            }
            Front::Offered(owner, later) => {
                self.offers.remove(&(owner, later));
                self.fronts.remove(&later);
            }
            Front::Resting(later) => drop(self.fronts.remove(&later)),
        }
        self.fronts.insert(id, group);
    }

    /// The owner's selector does not match. The message waits until the group is free.
    pub fn decline(&mut self, owner: Owner, id: MessageId) {
        self.offers.remove(&(owner, id));
    }

    /// A ready or offered message goes to a consumer, which is `None` if it does not acknowledge.
    #[inline]
    pub fn hand_over(
        &mut self,
        group: GroupId,
        id: MessageId,
        to: Option<Owner>,
        ready: &mut Ready,
    ) {
        self.parked.remove(id);
        self.update(group, Some(id), ready, |group| {
            if to.is_some() {
                (group.owner, group.pinned) = (to, false);
                group.in_flight += 1;
            }
        });
    }

    /// A message is no longer in flight. If it has come back, park it first.
    #[inline]
    pub fn settle(&mut self, group: GroupId, ready: &mut Ready) {
        self.update(group, None, ready, |group| group.in_flight -= 1);
    }

    /// Call before parking the message.
    pub fn rest(&mut self, id: MessageId, until: Time) {
        self.resting.insert(id);
        self.rests.insert(until, id);
    }

    #[inline]
    pub fn next_rest_end(&self) -> Option<Time> {
        self.rests.first_time()
    }

    /// Ends one rest that is over. Returns whether there was one.
    pub fn end_rest(&mut self, now: Time, ready: &mut Ready) -> bool {
        let Some((_, id)) = self.rests.pop_due(now) else { return false };
        if self.resting.remove(id)
            && let Some(&group) = self.fronts.get(&id)
        {
            self.update(group, None, ready, |_| {});
        }
        true
    }

    /// A waiting message is leaving, and is no longer ready. Returns whether it was parked.
    pub fn withdraw(&mut self, id: MessageId, ready: &mut Ready) -> bool {
        self.resting.remove(id);
        let was_parked = self.parked.remove(id);
        if let Some(&group) = self.fronts.get(&id) {
            self.update(group, Some(id), ready, |_| {});
        }
        was_parked
    }

    /// A message that was withdrawn has been read, so it is known whose line may still have it.
    pub fn forget(&mut self, group: GroupId, id: MessageId, ready: &mut Ready) {
        self.update(group, None, ready, |group| {
            group.behind.as_mut().map(|behind| behind.remove(id));
        });
    }

    /// Frees the groups that were pinned to a consumer that has gone.
    pub fn unpin(&mut self, owner: Owner, ready: &mut Ready) {
        let offers = self.offers.range((owner, MessageId(0))..=(owner, MessageId(u64::MAX)));
        for group in offers.map(|offer| self.fronts[&offer.1]).collect::<Vec<_>>() {
            self.update(group, None, ready, |group| group.pinned = false);
        }
    }

    /// Takes the parked messages. The ready ones must be going too.
    pub fn take_all(&mut self) -> IdSet {
        self.active.retain(|_, group| {
            (group.front, group.behind, group.pinned) = (Front::Unknown, None, false);
            group.in_flight > 0
        });
        self.fronts.clear();
        self.offers.clear();
        (self.resting, self.rests) = Default::default();
        std::mem::take(&mut self.parked).to_set()
    }

    /// The fronts from `first` on and what is close behind them, in order.
    pub fn upcoming(&self, first: MessageId) -> Vec<MessageId> {
        let fronts = self.fronts.range(first..).take(MAX_IDS_PER_LOAD / 4);
        let depth = READ_AHEAD.min(MAX_IDS_PER_LOAD / fronts.clone().count().max(1));
        let mut ids = Vec::new();
        for (&front, group) in fronts {
            let behind = self.active[group].behind.iter();
            ids.push(front);
            ids.extend(behind.flat_map(|line| line.iter_from(front.next())).take(depth));
        }
        ids.sort_unstable();
        ids
    }

    /// Makes a change, and works out what comes next in the group. `moved` is not ready any more.
    #[inline]
    fn update(
        &mut self,
        key: GroupId,
        moved: Option<MessageId>,
        ready: &mut Ready,
        change: impl FnOnce(&mut Group),
    ) {
        let group = self.active.entry(key).or_default();
        change(group);
        if let Some(behind) = &mut group.behind {
            while let Some(gone) = behind.first().filter(|&id| !self.parked.contains(id)) {
                behind.remove(gone);
            }
        }
        let first_behind = group.first_behind();
        match group.front {
            Front::Offered(owner, id) => {
                self.offers.remove(&(owner, id));
                self.fronts.remove(&id);
                group.front = Front::Unknown;
            }
            Front::Resting(id) => {
                self.fronts.remove(&id);
                group.front = Front::Unknown;
            }
            Front::Ready(id)
                if Some(id) == moved || first_behind.is_some_and(|first| first < id) =>
            {
                // An earlier message has come back, so this one has to wait for it after all.
                if Some(id) != moved {
                    ready.remove((0, id));
                    self.parked.insert(id);
                    group.behind.get_or_insert_default().insert(id);
                }
                self.fronts.remove(&id);
                group.front = Front::Unknown;
            }
            Front::Ready(_) | Front::Unknown => {}
        }
        group.pinned &= first_behind.is_some();
        if group.in_flight == 0 && !group.pinned {
            group.owner = None;
        }

        if group.front != Front::Unknown || group.in_flight >= self.max_in_flight {
            return;
        }
        match (first_behind, group.owner) {
            (Some(id), _) if self.resting.contains(id) => {
                group.front = Front::Resting(id);
                (group.pinned, group.owner) = (false, group.owner.filter(|_| group.in_flight > 0));
                self.fronts.insert(id, key);
            }
            (Some(id), Some(owner)) => {
                group.front = Front::Offered(owner, id);
                self.offers.insert((owner, id));
                self.fronts.insert(id, key);
            }
            (Some(id), None) => {
                group.front = Front::Ready(id);
                group.behind.as_mut().map(|behind| behind.remove(id));
                self.parked.remove(id);
                self.fronts.insert(id, key);
                ready.insert((0, id));
            }
            (None, Some(_)) => {}
            (None, None) => {
                self.active.remove(&key);
                if self.active.capacity() > 4096.max(8 * self.active.len()) {
                    self.active.shrink_to(2 * self.active.len());
                }
            }
        }
    }
}
