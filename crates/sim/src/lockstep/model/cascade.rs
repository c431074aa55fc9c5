//! What the broker does of its own accord: timers, length limits and dead letters.

use std::collections::{BTreeMap, BTreeSet};

use waybill_model::{Envelope, Reason, Removal, Time};

use super::{Copy, Deliveries, FALLBACK_QUEUE, Model, Name, Note, Queue, State};
use crate::Reached;
use crate::rules::Rules;
use crate::verdict::{Verdict, ensure};

/// The broker moves no more than about twice this many messages without a break.
const MOVES_AT_ONCE: usize = 500;

/// What has moved in one cascade. The broker's order of moves depends on what it has to read from
/// the disk, and is not promised, so the model must know when the outcome could depend on it.
#[derive(Clone, Default)]
pub struct Moves {
    /// For each queue that was sent messages, where they came from and why.
    pub sources: BTreeMap<Name, BTreeSet<(Name, Option<Reason>)>>,
    pub has_changed_disk: bool,
    pub is_one_publish: bool,
    pub is_race: bool,
    count: usize,
}

impl Model {
    /// Runs until nothing more can happen, with the deliveries that the broker has made.
    pub fn cascade(&mut self, mut made: Deliveries) -> Verdict {
        loop {
            let (names, moves): (Vec<_>, _) =
                (self.queues.keys().copied().collect(), self.moves.count);
            names.iter().for_each(|name| self.run_timers(name));
            self.note_races();
            self.deliver(&mut made)?;
            for name in names {
                self.expire_fleeting(name)?;
                self.trim(name);
                self.send_off_doomed(name);
                if self.moves.count > moves {
                    break;
                }
            }
            if self.moves.count == moves {
                break;
            }
        }
        for name in self.queues.keys().copied().collect::<Vec<_>>() {
            if self.unused_deadline(name).is_some_and(|deadline| deadline <= self.now) {
                self.tally.add(Reached::QueueExpired);
                self.moves.is_race |= self.moves.sources.contains_key(name) || self.moves.count > 1;
                self.moves.has_changed_disk = true;
                self.delete(name);
            }
        }
        self.expect_all_made(&made)
    }

    /// When something is next to happen by itself.
    pub fn next_deadline(&self) -> Option<Time> {
        let of_queue = |(name, queue): (&Name, &Queue)| {
            let of_copy = |copy: &Copy| match copy.state {
                State::Resting(until) | State::Delayed(until) => Some(until),
                State::Ready => queue.expiry_of(copy).map(|last| last.plus_millis(1)),
                State::Doomed(_) | State::InFlight(_) => None,
            };
            queue.messages.values().filter_map(of_copy).chain(self.unused_deadline(name)).min()
        };
        self.queues.iter().filter_map(of_queue).min()
    }

    /// Whether a consumer that does not acknowledge could still take a message.
    pub fn may_lose_delivery(&self) -> bool {
        self.consumers
            .iter()
            .any(|(&id, consumer)| consumer.subscription.auto_ack && self.next_for(id).is_some())
    }

    /// Whether a race has ended in deliveries, whose order in their queue nobody can see.
    pub fn has_hidden_order(&self) -> bool {
        let is_new_and_gone =
            |copy: &Copy| copy.owner().is_some() && copy.note.envelope.arrived == self.now;
        self.queues.iter().any(|(name, queue)| {
            self.moves.sources.get(name).is_some_and(|sources| sources.len() > 1)
                && queue.messages.values().any(is_new_and_gone)
        })
    }

    fn unused_deadline(&self, name: Name) -> Option<Time> {
        let queue = &self.queues[name];
        let millis = queue.rules.unused_millis.filter(|_| self.consumers_of(name).is_empty())?;
        Some(queue.last_used.plus_millis(millis))
    }

    fn note_races(&mut self) {
        let Moves { sources, count, .. } = &self.moves;
        let is_race = |(name, queue): (&Name, &Queue)| {
            let (consumers, sources) =
                (self.consumers_of(name), sources.get(name).map_or(0, BTreeSet::len));
            let minds_order = queue.rules.has_limit() || queue.rules.max_priority > 0;
            // A message that has to be read first may be dropped before a consumer can have it.
            let is_contested = queue.excess() != (false, false) && !consumers.is_empty();
            sources > 1
                || is_contested
                || (sources == 1 && minds_order && (*count > 1 || !consumers.is_empty()))
        };
        self.moves.is_race |= *count > MOVES_AT_ONCE || self.queues.iter().any(is_race);
    }

    fn run_timers(&mut self, name: Name) {
        let (now, queue) = (self.now, self.queues.get_mut(name).expect("it was listed"));
        self.tally.extend(queue.forget_ids(now).then_some(Reached::IdForgotten));
        for place in queue
            .places(|copy| copy.is_live() && queue.expiry_of(copy).is_some_and(|last| last < now))
        {
            queue
                .messages
                .entry(place)
                .and_modify(|copy| copy.state = State::Doomed(Reason::Expired));
        }
        let mut due = Vec::new();
        for (&place, copy) in &mut queue.messages {
            match copy.state {
                State::Resting(until) if until <= now => {
                    let has_group = copy.note.envelope.group.is_some();
                    self.tally.add(if has_group { Reached::GroupRested } else { Reached::Rested });
                    copy.state = State::Ready;
                }
                State::Delayed(until) if until <= now => due.push((until, place.1, place)),
                _ => {}
            }
        }
        due.sort_unstable();
        for (_, _, place) in due {
            let note = self.queue(name).remove(place, Removal::Withdrawn).note;
            let envelope = Envelope { due: None, duplicate_id: None, ..note.envelope };
            self.tally.add(Reached::FellDue);
            self.count_move();
            self.arrive(name, Note { envelope, ..Note::clone(&note) }, (name, None));
        }
    }

    fn expire_fleeting(&mut self, name: Name) -> Verdict {
        for place in self.queues[name].places(|copy| copy.is_fleeting) {
            let consumers = self.consumers_of(name);
            if self.moves.is_one_publish && self.moves.count == 0 {
                let is_wanted = consumers.iter().any(|&id| self.next_for(id) == Some(place));
                ensure!(!is_wanted, "a message with a TTL of 0 passes by a consumer that is ready");
            } else {
                // Its round may be over while others have yet to arrive or to be read.
                self.moves.is_race |= !consumers.is_empty() || self.moves.count > 1;
            }
            let copy = self.queue(name).messages.get_mut(&place).expect("it was listed");
            copy.is_fleeting = false;
            if copy.state == State::Ready {
                copy.state = State::Doomed(Reason::Expired);
            }
        }
        Ok(())
    }

    fn trim(&mut self, name: Name) {
        while let (is_too_long, is_too_large) = self.queues[name].excess()
            && (is_too_long || is_too_large)
        {
            if !is_too_long && self.send_off_doomed(name) {
                continue;
            }
            self.tally.add(if is_too_long {
                Reached::DroppedForLength
            } else {
                Reached::DroppedForBytes
            });
            let queue = self.queue(name);
            let head = queue.head().expect("an empty queue is within its limits");
            queue
                .messages
                .entry(head)
                .and_modify(|copy| copy.state = State::Doomed(Reason::Overflow));
        }
    }

    /// Returns whether there were any.
    fn send_off_doomed(&mut self, name: Name) -> bool {
        let doom_of = |(&place, copy): (&super::Place, &Copy)| match copy.state {
            State::Doomed(reason) => Some((reason, place.1, place)),
            _ => None,
        };
        let doomed: BTreeSet<_> = self.queues[name].messages.iter().filter_map(doom_of).collect();
        let priorities: BTreeSet<_> = doomed.iter().map(|(.., place)| place.0).collect();
        self.moves.is_race |= priorities.len() > 1;
        for &(reason, _, place) in &doomed {
            let note = self.queues[name].messages[&place].note.clone();
            let why = self.dead_letter(name, &note, reason);
            self.queue(name).remove(place, why);
        }
        !doomed.is_empty()
    }

    /// Returns how the message counts in `source`.
    fn dead_letter(&mut self, source: Name, note: &Note, reason: Reason) -> Removal {
        self.count_move();
        let (discarded, died) = match reason {
            Reason::Rejected => (Removal::Rejected, Reached::DiedRejected),
            Reason::Expired => (Removal::Expired, Reached::DiedExpired),
            Reason::Overflow => (Removal::Dropped, Reached::DiedOverflow),
            Reason::DeliveryLimit => (Removal::Dropped, Reached::DiedAtDeliveryLimit),
        };
        let fallback = (reason == Reason::DeliveryLimit).then_some(("", Some(FALLBACK_QUEUE)));
        let Some(address) = self.queues[source].rules.dead_letters.or(fallback) else {
            self.tally.add(Reached::Discarded);
            return discarded;
        };
        let letter = letter_of(note, source, reason, address);
        let unattended = letter
            .deaths
            .iter()
            .take_while(|death| matches!(death.1, Reason::Expired | Reason::Overflow));
        let is_cycle = |name: Name| unattended.clone().any(|death| death.0 == name);

        let mut targets = self.route(&letter).unwrap_or_default();
        let circling = targets.extract_if(.., |name| is_cycle(name)).count();
        let full: Vec<_> = targets
            .extract_if(.., |name| self.queues[name].refuses(1, note.size_bytes()))
            .collect();
        for name in &full {
            self.moves.sources.entry(name).or_default().insert((source, Some(reason)));
        }
        self.reach_if(!full.is_empty(), Reached::DeadLetterRefused);
        self.reach_if(circling > 0, Reached::DeadLetterCycle);
        if (!full.is_empty() || targets.is_empty())
            && !is_cycle(FALLBACK_QUEUE)
            && !targets.contains(&FALLBACK_QUEUE)
        {
            self.tally.add(Reached::FellBackToDlq);
            targets.push(self.fallback_queue());
        }
        if targets.is_empty() {
            return discarded;
        }
        self.tally.add(died);
        targets
            .into_iter()
            .for_each(|name| self.arrive(name, letter.clone(), (source, Some(reason))));
        Removal::DeadLettered
    }

    pub fn fallback_queue(&mut self) -> Name {
        let rules = Rules { durable: true, ..Rules::default() };
        self.queues.entry(FALLBACK_QUEUE).or_insert_with(|| Queue { rules, ..Queue::default() });
        FALLBACK_QUEUE
    }

    fn count_move(&mut self) {
        self.moves.count += 1;
        self.moves.has_changed_disk = true;
    }

    fn arrive(&mut self, name: Name, note: Note, source: (Name, Option<Reason>)) {
        self.moves.sources.entry(name).or_default().insert(source);
        self.enter(name, note, None);
    }
}

fn letter_of(
    note: &Note,
    source: Name,
    reason: Reason,
    (exchange, key): (Name, Option<Name>),
) -> Note {
    let envelope = Envelope { expires: None, due: None, duplicate_id: None, ..note.envelope };
    let mut letter = Note { exchange: exchange.into(), envelope, ..note.clone() };
    if let Some(key) = key {
        (letter.key, letter.copy_key) = (key.into(), None);
    }
    let earlier =
        letter.deaths.extract_if(.., |death| death.0 == source && death.1 == reason).next();
    letter.deaths.insert(0, (source.into(), reason, earlier.map_or(1, |death| death.2 + 1)));
    letter
}
