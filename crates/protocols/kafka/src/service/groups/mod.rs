//! Consumer groups, by the classic protocol. The coordinator gathers the members, and their leader
//! assigns the partitions, so eager and cooperative strategies are the same to it.

mod describe;
mod membership;
mod offsets;
mod rebalance;

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use waybill_model::Time;
use waybill_model::service::{Caller, Desk};
use waybill_model::survey::GroupSurvey;

pub use self::offsets::{Claim, Committed, read_offsets};
use super::stored::Key;
use super::visit::{delete, put, reweigh};
use super::{Due, Kafka, Spot};
use crate::code::{Code, Outcome};
use crate::wire::Reader;

/// About what a group, a member or an offset takes in memory and in the journal's copy, beyond its texts.
const ITEM_BYTES: usize = 400;
const CONSUMER_PROTOCOL: &str = "consumer";

pub struct Group {
    name: String,
    roll: Roll,
    phase: Phase,
    /// The ids that have been handed out, and have yet to join.
    invited: VecDeque<String>,
    pub offsets: BTreeMap<Spot, Committed>,
    pub alarm: Option<Time>,
    reserved_bytes: usize,
}

/// Stored field by field, whenever a generation has settled or the last member has left.
#[derive(Default, Serialize, Deserialize)]
pub struct Roll {
    generation: i32,
    protocol_type: String,
    protocol: Option<String>,
    leader: Option<String>,
    members: BTreeMap<String, Member>,
    emptied_at: Time,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The members have their assignments, if there are any.
    Settled,
    /// Waits for the members to join again.
    Joining { not_before: Time, deadline: Time },
    /// Waits for the leader's assignment.
    Syncing { deadline: Time },
}

/// Stored field by field.
#[derive(Serialize, Deserialize)]
struct Member {
    /// If it is static (KIP-345).
    instance: Option<String>,
    client_id: String,
    client_host: String,
    session_millis: u64,
    rebalance_millis: u64,
    /// Each with its metadata, the preferred one first.
    protocols: Vec<(String, Vec<u8>)>,
    assignment: Vec<u8>,
    #[serde(skip)]
    heard_at: Time,
    /// For the answer to its JoinGroup or SyncGroup, as the phase says.
    #[serde(skip)]
    waiter: Option<Waiter>,
    /// It has yet to be in a generation.
    #[serde(skip)]
    is_new: bool,
    /// It has not spoken since the broker started.
    #[serde(skip)]
    is_restored: bool,
}

#[derive(Clone, Copy)]
struct Waiter {
    caller: Caller,
    version: i16,
}

impl Group {
    pub fn new(name: &str, now: Time) -> Self {
        let roll = Roll { emptied_at: now, ..Roll::default() };
        Self {
            name: name.into(),
            roll,
            phase: Phase::Settled,
            invited: VecDeque::new(),
            offsets: BTreeMap::new(),
            alarm: None,
            reserved_bytes: 0,
        }
    }

    /// Its members go on where they were, if they come back within their session timeouts.
    pub fn restore(&mut self, roll: Roll, now: Time) {
        self.roll = roll;
        self.roll
            .members
            .values_mut()
            .for_each(|member| (member.heard_at, member.is_restored) = (now, true));
    }

    pub fn survey(&self, name: &str) -> GroupSurvey {
        GroupSurvey {
            name: name.into(),
            state: self.state().into(),
            members: self.roll.members.len() as u64,
            offsets: self
                .offsets
                .iter()
                .map(|(&(stream, partition), it)| (stream, partition, it.offset.max(0) as u64))
                .collect(),
        }
    }

    fn state(&self) -> &'static str {
        match self.phase {
            Phase::Settled if self.roll.members.is_empty() => "Empty",
            Phase::Settled => "Stable",
            Phase::Joining { .. } => "PreparingRebalance",
            Phase::Syncing { .. } => "CompletingRebalance",
        }
    }

    fn store(&self, desk: &mut dyn Desk) {
        put(desk, &Key::Group(&self.name), &self.roll);
    }

    fn static_member(&self, instance: &str) -> Option<&String> {
        self.roll
            .members
            .iter()
            .find(|(_, member)| member.instance.as_deref() == Some(instance))
            .map(|(id, _)| id)
    }

    /// The member, unless another has since taken over its instance.
    fn member(&mut self, id: &str, instance: Option<&str>) -> Outcome<&mut Member> {
        match instance.map(|instance| self.static_member(instance)) {
            // The caller may be that one's successor, which a crash has undone. It can join again.
            Some(Some(current)) if current != id && self.roll.members[current].is_restored => {
                Err(Code::UNKNOWN_MEMBER_ID.into())
            }
            Some(Some(current)) if current != id => Err(Code::FENCED_INSTANCE_ID.into()),
            Some(None) => Err(Code::UNKNOWN_MEMBER_ID.into()),
            _ => Ok(self.roll.members.get_mut(id).ok_or(Code::UNKNOWN_MEMBER_ID)?),
        }
    }

    /// A member of this generation has spoken.
    fn hear(&mut self, claim: Claim<'_>, now: Time) -> Outcome<&mut Member> {
        let is_current = claim.generation == self.roll.generation;
        let member = self.member(claim.member, claim.instance)?;
        if !is_current {
            return Err(Code::ILLEGAL_GENERATION.into());
        }
        (member.heard_at, member.is_restored) = (now, false);
        Ok(member)
    }

    fn size_bytes(&self) -> usize {
        let members = self.roll.members.iter().map(|(id, member)| id.len() + member.size_bytes());
        let offsets = self.offsets.values().map(|it| self.name.len() + it.size_bytes());
        ITEM_BYTES
            + 3 * self.name.len()
            + self.roll.protocol_type.len()
            + members.chain(offsets).chain(self.invited.iter().map(String::len)).sum::<usize>()
    }
}

impl Member {
    fn metadata(&self, protocol: Option<&str>) -> Option<&[u8]> {
        self.protocols
            .iter()
            .find(|(name, _)| Some(&**name) == protocol)
            .map(|(_, metadata)| &metadata[..])
    }

    /// If it is a consumer. Every version of its subscription begins with them.
    fn topics(&self) -> Option<Vec<&str>> {
        let mut subscription = Reader::plain(&self.protocols.first()?.1);
        let mut topics: Vec<_> = subscription.get::<i16>().and_then(|_| subscription.get()).ok()?;
        topics.sort_unstable();
        Some(topics)
    }

    fn size_bytes(&self) -> usize {
        let protocols = self.protocols.iter().map(|it| size_of_val(it) + it.0.len() + it.1.len());
        let instance_bytes = self.instance.as_ref().map_or(0, String::len);
        ITEM_BYTES
            + 2 * (instance_bytes
                + self.client_id.len()
                + self.assignment.len()
                + protocols.sum::<usize>())
    }
}

impl Kafka {
    /// Does something to a group, and then all that follows from it. `None` if there is no such group.
    pub(super) fn with_group<T>(
        &mut self,
        name: &str,
        desk: &mut dyn Desk,
        act: impl FnOnce(&mut Group, &mut dyn Desk) -> T,
    ) -> Option<T> {
        let group = self.groups.get_mut(name)?;
        let result = act(group, desk);
        group.advance(desk);
        let size_bytes = group.size_bytes();
        reweigh(desk, &mut group.reserved_bytes, size_bytes);
        if let Some(at) = group.next_deadline(desk.now()) {
            Self::set_alarm(&mut self.alarms, || Due::Group(name.into()), &mut group.alarm, at);
        }
        Some(result)
    }

    pub(super) fn ensure_group(&mut self, name: &str, now: Time) {
        if !self.groups.contains_key(name) {
            self.groups.insert(name.into(), Group::new(name, now));
        }
    }

    fn remove_group(&mut self, name: &str, desk: &mut dyn Desk) {
        let Some(group) = self.groups.remove(name) else { return };
        group.offsets.keys().for_each(|&spot| delete(desk, &Key::Offset(name, spot)));
        delete(desk, &Key::Group(name));
        group.alarm.map(|at| self.alarms.remove(&(at, Due::Group(name.into()))));
        desk.release(group.reserved_bytes);
    }

    pub(super) fn sweep_groups(&mut self, desk: &mut dyn Desk) {
        let (idle_millis, now) = (self.idle_millis(), desk.now());
        for name in self.groups.keys().cloned().collect::<Vec<_>>() {
            let is_idle = self.with_group(&name, desk, |group, desk| {
                group.invited.clear();
                let gone: Vec<_> = group
                    .offsets
                    .keys()
                    .copied()
                    .filter(|spot| desk.stream_with_id(spot.0).is_none())
                    .collect();
                gone.into_iter().for_each(|spot| group.delete_offset(spot, desk));
                let used_at =
                    group.offsets.values().map(|it| it.at).fold(group.roll.emptied_at, Time::max);
                group.roll.members.is_empty() && now.millis_since(used_at) >= idle_millis
            });
            if is_idle == Some(true) {
                self.remove_group(&name, desk);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use waybill_model::service::{decode, encode};

    use super::*;

    #[test]
    fn a_roll_keeps_its_bytes() {
        let bytes = b"\x06\x01c\x01\x01p\x01\x01l\x01\x01m\x01\x01i\x01d\x01h\x04\x05\x01\x01r\x01x\x01a\x09";
        let roll: Roll = decode(bytes).unwrap();
        assert_eq!((roll.generation, &*roll.protocol_type, roll.emptied_at), (3, "c", Time(9)));
        assert_eq!((roll.protocol.as_deref(), roll.leader.as_deref()), (Some("p"), Some("l")));
        let member = &roll.members["m"];
        assert_eq!((&*member.client_id, &*member.client_host), ("d", "h"));
        assert_eq!((member.session_millis, member.rebalance_millis), (4, 5));
        assert_eq!((member.instance.as_deref(), &*member.assignment), (Some("i"), &b"a"[..]));
        assert_eq!(member.protocols, [("r".into(), b"x".into())]);
        assert_eq!(encode(&roll), bytes);
    }
}
