//! From one generation of a group to the next.

use waybill_model::Time;
use waybill_model::service::{Caller, Desk};

use super::{Group, Member, Phase, Waiter};
use crate::api::Api;
use crate::code::{Code, Outcome};
use crate::wire::{NO_TEXT, NOT_THROTTLED, Writer};

/// A group's first member waits this long for others that were started with it.
const GATHERING_MILLIS: u64 = 300;
const NO_GENERATION: i32 = -1;

/// What a JoinGroup is answered with, beyond the group's own state.
pub struct Joined<'a> {
    pub member: &'a str,
    /// As far as the member is told.
    pub leader: &'a str,
    /// It leads, and the assignment stands (KIP-814).
    pub skips_assignment: bool,
}

impl Group {
    pub(super) fn begin_rebalance(&mut self, desk: &mut dyn Desk) {
        match self.phase {
            Phase::Joining { .. } => return,
            Phase::Syncing { .. } => {
                self.answer_syncs(Err(Code::REBALANCE_IN_PROGRESS.into()), desk)
            }
            Phase::Settled => {}
        }
        let is_first = self.roll.members.values().all(|member| member.is_new);
        let not_before = desk.now().plus_millis(if is_first { GATHERING_MILLIS } else { 0 });
        self.phase =
            Phase::Joining { not_before, deadline: self.deadline(desk.now()).max(not_before) };
    }

    pub(super) fn remove_member(&mut self, id: &str, why: Code, desk: &mut dyn Desk) {
        if let Some(member) = self.roll.members.remove(id) {
            self.turn_away(member.waiter, why, desk);
            self.begin_rebalance(desk);
        }
    }

    /// For one who was waiting, and is not to any longer.
    pub(super) fn turn_away(&self, waiter: Option<Waiter>, why: Code, desk: &mut dyn Desk) {
        match (waiter, self.phase) {
            (Some(waiter), Phase::Joining { .. }) => {
                waiter.answer(Api::JoinGroup, desk, |response| {
                    put_join_failure(response, &Err(why.into()), "")
                });
            }
            (Some(waiter), _) => waiter
                .answer(Api::SyncGroup, desk, |response| self.put_sync(response, Err(why.into()))),
            (None, _) => {}
        }
    }

    /// A new member may not know its id, and could not come back under it.
    pub fn forget_caller(&mut self, caller: Caller, desk: &mut dyn Desk) {
        self.roll.members.retain(|_, member| {
            let has_left = member.waiter.take_if(|waiter| waiter.caller == caller).is_some();
            if has_left {
                member.heard_at = desk.now();
            }
            !(has_left && member.is_new)
        });
    }

    /// Does what is due.
    pub(super) fn advance(&mut self, desk: &mut dyn Desk) {
        let now = desk.now();
        let is_late = matches!(self.phase, Phase::Syncing { deadline } if deadline <= now);
        let is_gone = |(id, member): &(&String, &Member)| {
            member.waiter.is_none()
                && (member.expires_at() <= now
                    || (is_late && self.roll.leader.as_ref() == Some(id)))
        };
        for id in
            self.roll.members.iter().filter(is_gone).map(|(id, _)| id.clone()).collect::<Vec<_>>()
        {
            self.remove_member(&id, Code::UNKNOWN_MEMBER_ID, desk);
        }
        let Phase::Joining { not_before, deadline } = self.phase else { return };
        let are_all_here = self.roll.members.values().all(|member| member.waiter.is_some());
        if deadline <= now || self.roll.members.is_empty() || (are_all_here && not_before <= now) {
            self.begin_generation(desk);
        }
    }

    pub(super) fn next_deadline(&self, now: Time) -> Option<Time> {
        let own = match self.phase {
            Phase::Settled => None,
            Phase::Joining { not_before, .. } if not_before > now => Some(not_before),
            Phase::Joining { deadline, .. } | Phase::Syncing { deadline } => Some(deadline),
        };
        self.roll
            .members
            .values()
            .filter(|it| it.waiter.is_none())
            .map(Member::expires_at)
            .chain(own)
            .min()
    }

    fn deadline(&self, now: Time) -> Time {
        now.plus_millis(
            self.roll.members.values().map(|member| member.rebalance_millis).fold(1, u64::max),
        )
    }

    /// A static member that has not joined again keeps its place until its session ends.
    fn begin_generation(&mut self, desk: &mut dyn Desk) {
        let (now, roll) = (desk.now(), &mut self.roll);
        roll.members.retain(|_, member| member.waiter.is_some() || member.instance.is_some());
        let present =
            || roll.members.iter().filter(|(_, member)| member.waiter.is_some()).map(|(id, _)| id);
        let leader =
            present().find(|id| Some(*id) == roll.leader.as_ref()).or(present().next()).cloned();
        if leader.is_none() && !roll.members.is_empty() {
            self.phase = Phase::Joining { not_before: now, deadline: self.deadline(now) };
            return;
        }
        roll.generation = roll.generation.checked_add(1).unwrap_or(1);
        (self.roll.leader, self.roll.protocol) = (leader.clone(), self.choose_protocol());
        let Some(leader) = leader else {
            (self.phase, self.roll.emptied_at) = (Phase::Settled, now);
            return self.store(desk);
        };

        self.phase = Phase::Syncing { deadline: self.deadline(now) };
        for (id, member) in &self.roll.members {
            let joined = Joined { member: id, leader: &leader, skips_assignment: false };
            member.waiter.inspect(|waiter| {
                waiter.answer(Api::JoinGroup, desk, |response| self.put_join(response, &joined))
            });
        }
        for member in self.roll.members.values_mut() {
            if member.waiter.take().is_some() {
                (member.heard_at, member.is_new) = (now, false);
            }
            member.assignment.clear();
        }
    }

    /// Each member votes for the first that all support.
    pub(super) fn choose_protocol(&self) -> Option<String> {
        let members = || self.roll.members.values();
        let mut votes = std::collections::BTreeMap::<&String, usize>::new();
        let mut common: Vec<_> = members().next()?.protocols.iter().map(|(name, _)| name).collect();
        common.retain(|name| members().all(|member| member.metadata(Some(name)).is_some()));
        for member in members() {
            *votes
                .entry(
                    member
                        .protocols
                        .iter()
                        .map(|(name, _)| name)
                        .find(|name| common.contains(name))?,
                )
                .or_default() += 1;
        }
        votes.into_iter().max_by_key(|vote| vote.1).map(|vote| vote.0.clone())
    }

    /// The leader has sent the assignments.
    pub(super) fn settle(&mut self, assignments: &[(&str, &[u8])], desk: &mut dyn Desk) {
        for &(id, assignment) in assignments {
            self.roll
                .members
                .get_mut(id)
                .into_iter()
                .for_each(|member| member.assignment = assignment.into());
        }
        self.store(desk);
        self.answer_syncs(Ok(()), desk);
        self.phase = Phase::Settled;
    }

    fn answer_syncs(&mut self, outcome: Outcome, desk: &mut dyn Desk) {
        for member in self.roll.members.values() {
            let assignment = || outcome.clone().map(|()| &member.assignment[..]);
            member.waiter.inspect(|waiter| {
                waiter.answer(Api::SyncGroup, desk, |it| self.put_sync(it, assignment()))
            });
        }
        for member in self.roll.members.values_mut() {
            member.heard_at = member.waiter.take().map_or(member.heard_at, |_| desk.now());
        }
    }

    pub(super) fn put_join(&self, response: &mut Writer, joined: &Joined<'_>) {
        let roll = &self.roll;
        response
            .since(2, NOT_THROTTLED)
            .put(Code::NONE)
            .put(roll.generation)
            .since(7, &*roll.protocol_type);
        response.put(roll.protocol.as_deref().unwrap_or_default()).put(joined.leader);
        response.since(9, joined.skips_assignment).put(joined.member);
        let shown = if joined.leader == joined.member { roll.members.len() } else { 0 };
        response.each(roll.members.iter().take(shown), |response, (id, member)| {
            response.put(&**id).since(5, member.instance.as_deref());
            response.put(member.metadata(roll.protocol.as_deref()).unwrap_or_default());
        });
    }

    pub(super) fn put_sync(&self, response: &mut Writer, assignment: Outcome<&[u8]>) {
        put_sync(response, Some(self).filter(|_| assignment.is_ok()), assignment);
    }
}

pub fn put_sync(response: &mut Writer, group: Option<&Group>, assignment: Outcome<&[u8]>) {
    let roll = group.map(|group| &group.roll);
    response
        .since(1, NOT_THROTTLED)
        .code(&assignment)
        .since(5, roll.map(|roll| &*roll.protocol_type));
    response
        .since(5, roll.and_then(|roll| roll.protocol.as_deref()))
        .put(assignment.unwrap_or_default());
}

pub fn put_join_failure(response: &mut Writer, failure: &Outcome, member: &str) {
    let protocol = (response.version < 7).then_some("");
    response
        .since(2, NOT_THROTTLED)
        .code(failure)
        .put(NO_GENERATION)
        .since(7, NO_TEXT)
        .put(protocol);
    response.put("").since(9, false).put(member).empty();
}

impl Member {
    fn expires_at(&self) -> Time {
        self.heard_at.plus_millis(self.session_millis)
    }
}

impl Waiter {
    fn answer(self, api: Api, desk: &mut dyn Desk, write: impl FnOnce(&mut Writer)) {
        let mut response = Writer::new(api, self.version);
        write(&mut response);
        desk.tell(self.caller, &response.into_notice());
    }
}
