//! Finding the next message for one consumer.

use std::hash::{DefaultHasher, Hash, Hasher};

use slotmap::SlotMap;

use waybill_model::{Doom, Envelope, GroupId, MessageId, Reason, Time};

use super::correlations::Clue;
use super::lanes::Place;
use super::{Owner, Queue, Warm};
use crate::consume::Consumer;
use crate::load::Reader;
use crate::{ConsumerKey, Context};

pub struct Taker<'a> {
    pub key: ConsumerKey,
    pub consumer: &'a Consumer,
    pub all: &'a SlotMap<ConsumerKey, Consumer>,
}

pub enum Choice {
    Taken(Taken),
    Nothing,
    /// The next message has to be read first.
    Cold(Reader, MessageId),
    /// The turn ended before the search did.
    Unfinished,
}

/// A message that has stopped waiting.
pub struct Taken {
    pub id: MessageId,
    pub warm: Warm,
    pub priority: u8,
    pub redelivered: bool,
    pub returns: u32,
    pub expires: Option<Time>,
    pub group: Option<GroupId>,
}

#[derive(Clone, Copy)]
struct Candidate {
    place: Place,
    /// By its group to its owner. Otherwise it is ready.
    is_offered: bool,
}

impl Taker<'_> {
    #[inline]
    fn owner(&self) -> Owner {
        match self.consumer.id {
            Some(_) => Owner::Consumer(self.key),
            None => Owner::Channel(self.consumer.channel),
        }
    }
}

impl Queue {
    #[inline(always)]
    pub fn choose(&mut self, taker: &Taker<'_>, cx: &mut Context) -> Choice {
        if let Some(holder) = &taker.consumer.holder
            && let Some(choice) = self.choose_reserved(taker.key, holder, cx)
        {
            return choice;
        }
        loop {
            let Some(candidate) = self.candidate_for(taker) else { return Choice::Nothing };
            let id = candidate.place.1;
            let Some(Warm { message, .. }) = self.backlog.store.get(id) else {
                return Choice::Cold(self.reader_of(id, taker), id);
            };
            let is_plain =
                !message.has_options() && !self.has_time_to_live() && !taker.consumer.is_choosy();
            let (mut expires, mut group) = (None, None);
            let is_taken = is_plain || {
                let envelope = message.envelope();
                (expires, group) = (self.rules.expiry_of(&envelope), envelope.group);
                self.examine(candidate, &envelope, taker, cx)
            };
            if is_taken {
                return Choice::Taken(self.take(candidate, expires, group, taker, cx));
            }
            cx.spend_work(1);
            if !cx.has_work_left() {
                return Choice::Unfinished;
            }
        }
    }

    /// Whether messages are ready, all of them warm and new, and no group or timer has a say.
    #[inline]
    pub fn may_have_plain_run(&self) -> bool {
        let backlog = &self.backlog;
        (1..=backlog.store.warm_len()).contains(&backlog.ready.lanes().len())
            && !self.has_time_to_live()
            && !backlog.groups.has_offers()
            && backlog.redelivered.is_empty()
    }

    /// In such a run, what [`Queue::choose`] would give a consumer that takes anything. `None` if
    /// that takes a closer look.
    #[inline(always)]
    pub fn take_plain(&mut self, cx: &mut Context) -> Option<Taken> {
        let place @ (priority, id) = self.backlog.ready.lanes().first()?;
        self.backlog.store.get(id).filter(|warm| !warm.message.has_options())?;
        self.backlog.ready.remove(place);
        let warm = self.backlog.store.take(id, &mut cx.memory).expect("it was just looked at");
        Some(Taken {
            id,
            warm,
            priority,
            redelivered: false,
            returns: 0,
            expires: None,
            group: None,
        })
    }

    #[inline(always)]
    fn has_time_to_live(&self) -> bool {
        self.rules.time_to_live_millis.or(self.rules.policy_time_to_live_millis).is_some()
    }

    #[inline(always)]
    fn candidate_for(&mut self, taker: &Taker<'_>) -> Option<Candidate> {
        let ready = match taker.consumer.is_choosy() {
            false => self.backlog.ready.lanes().first(),
            true => self.backlog.ready.first_unseen(taker.key),
        };
        let groups = &self.backlog.groups;
        match if groups.has_offers() { groups.first_offer(taker.owner()) } else { None } {
            Some(offer) if ready.is_none_or(|(priority, id)| priority == 0 && offer < id) => {
                Some(Candidate { place: (0, offer), is_offered: true })
            }
            _ => ready.map(|place| Candidate { place, is_offered: false }),
        }
    }

    fn reader_of(&self, id: MessageId, taker: &Taker<'_>) -> Reader {
        match taker.consumer.is_choosy() {
            _ if self.backlog.groups.is_front(id) => Reader::Groups,
            true => Reader::Selector(taker.key),
            false => Reader::Consumers,
        }
    }

    /// Whether the taker may have the message. If not, it has been put out of the taker's way.
    #[inline(never)]
    fn examine(
        &mut self,
        Candidate { place, is_offered }: Candidate,
        envelope: &Envelope,
        taker: &Taker<'_>,
        cx: &mut Context,
    ) -> bool {
        let id = place.1;
        // The timers may be behind, and a salvage may have lost what they knew.
        if self.rules.has_expired(envelope, cx.now)
            && !self.backlog.fleeting.contains(id)
            && !self.outlives_its_time(id)
        {
            self.backlog.withdraw(id);
            self.doom(id, Doom::Dead(Reason::Expired), cx);
            return false;
        }
        if let Some(due) = envelope.due {
            self.backlog.withdraw(id);
            self.delay(id, due, self.backlog.store.is_journaled(id), cx);
            return false;
        }

        let unowned = envelope.group.filter(|_| !is_offered);
        if let Some(group) = unowned.filter(|&g| !self.backlog.groups.allows(g, id, taker.owner()))
        {
            self.backlog.ready.remove(place);
            self.backlog.groups.park(group, id, &mut self.backlog.ready);
        } else if let Some(correlation_id) = self.objection_of(taker, id, cx) {
            if is_offered {
                self.backlog.groups.decline(taker.owner(), id);
            } else {
                if taker.consumer.seeks_correlation_ids && !taker.consumer.shuns(id) {
                    self.backlog.ready.index(place, Clue::of(correlation_id.as_deref(), envelope));
                }
                self.backlog.ready.pass_over(taker.key, place);
                if let Some(group) = unowned {
                    self.backlog.groups.hold_behind(id, group, &mut self.backlog.ready);
                }
            }
        } else if let Some(group) = unowned
            && let Some(other) = self.keeper_of(group, taker).filter(|&key| key != taker.key)
        {
            self.backlog.ready.remove(place);
            self.backlog.groups.pin(group, id, Owner::Consumer(other), &mut self.backlog.ready);
        } else {
            return true;
        }
        self.cool_if_crowded(id, cx);
        false
    }

    /// `None` if the taker wants the message. Otherwise its correlation id, if that has been read.
    fn objection_of(
        &self,
        taker: &Taker<'_>,
        id: MessageId,
        cx: &mut Context,
    ) -> Option<Option<String>> {
        if taker.consumer.shuns(id) {
            return Some(None);
        }
        self.backlog.check(id, taker.consumer.selector.as_deref()?, cx).err()
    }

    /// Consumers that do not acknowledge never hold a message, and so cannot own a group that way.
    /// Others may ask to keep their groups between messages. Among the taker's like, each group
    /// has one keeper: whichever scores highest with it.
    fn keeper_of(&self, group: GroupId, taker: &Taker<'_>) -> Option<ConsumerKey> {
        let is_like_taker = |other: &Consumer| {
            (other.auto_ack || other.keeps_groups)
                && !other.is_choosy()
                && other.rank.0 == taker.consumer.rank.0
        };
        let shares = self.consumers.len() > 1 && !self.has_single_active_consumer();
        if self.backlog.groups.is_in_flight(group) {
            return None;
        }
        if !(shares && taker.consumer.id.is_some() && is_like_taker(taker.consumer)) {
            return None;
        }
        let candidates = self.consumers.iter().filter(|(_, key)| is_like_taker(&taker.all[**key]));
        let score = |serial: u64| {
            let mut hasher = DefaultHasher::new();
            (group, serial).hash(&mut hasher);
            hasher.finish()
        };
        candidates.max_by_key(|(rank, _)| score(rank.1)).map(|(_, key)| *key)
    }

    #[inline(always)]
    fn take(
        &mut self,
        Candidate { place: place @ (priority, id), is_offered }: Candidate,
        expires: Option<Time>,
        group: Option<GroupId>,
        taker: &Taker<'_>,
        cx: &mut Context,
    ) -> Taken {
        let backlog = &mut self.backlog;
        if !is_offered {
            backlog.ready.remove(place);
        }
        let warm = backlog.store.take(id, &mut cx.memory).expect("it was just looked at");
        if let Some(group) = group {
            let is_held = !taker.consumer.acknowledges_at_once(&warm.message);
            backlog.groups.hand_over(group, id, is_held.then(|| taker.owner()), &mut backlog.ready);
        }
        let (redelivered, returns) = backlog.take_past(id);
        Taken { id, warm, priority, redelivered, returns, expires, group }
    }
}
