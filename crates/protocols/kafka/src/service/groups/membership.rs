//! JoinGroup, SyncGroup, Heartbeat and LeaveGroup.

use std::ops::RangeInclusive;

use waybill_model::service::Desk;
use waybill_model::{Access, fingerprint};

use super::rebalance::{Joined, put_join_failure, put_sync};
use super::{CONSUMER_PROTOCOL, Claim, Group, Member, Phase, Waiter};
use crate::code::{Code, Outcome};
use crate::service::Kafka;
use crate::service::visit::{Ending, Visit, check_room};
use crate::wire::{NOT_THROTTLED, Parsed, Reader, Writer};

const SESSION_MILLIS: RangeInclusive<i32> = 100..=1_800_000;
/// Choosing among them takes the square of their number.
const MAX_PROTOCOLS: usize = 100;
/// From this version on, a member learns its id before it joins (KIP-394). So a client that gives up
/// on its first request leaves no member behind.
const INVITES_SINCE: i16 = 4;
const MAX_INVITED: usize = 1000;

struct Join<'a> {
    group: &'a str,
    id: &'a str,
    protocol_type: &'a str,
    member: Member,
}

impl Kafka {
    pub(in crate::service) fn join_group<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (group, session_millis): (&str, i32) = (request.get()?, request.get()?);
        let rebalance_millis =
            request.since(1)?.filter(|millis| *millis > 0).unwrap_or(session_millis);
        let (id, instance) = (request.get()?, request.since::<Option<&str>>(5)?.flatten());
        let protocol_type = request.get()?;
        let member = Member {
            instance: instance.map(str::to_owned),
            client_id: visit.asked.client_id.into(),
            client_host: visit.asked.client_host.into(),
            session_millis: session_millis as u64,
            rebalance_millis: rebalance_millis as u64,
            protocols: request
                .each(|it| Ok((it.get::<&str>()?.into(), it.get::<&[u8]>()?.into())))?,
            assignment: Vec::new(),
            heard_at: visit.desk.now(),
            waiter: None,
            is_new: false,
            is_restored: false,
        };
        let join = Join { group, id, protocol_type, member };
        let outcome = self.check_join(&join, visit).and_then(|()| self.join(join, visit, response));
        if outcome.is_err() {
            put_join_failure(response, &outcome, id);
        }
        Ok(())
    }

    fn join(&mut self, join: Join<'_>, visit: &mut Visit<'_>, response: &mut Writer) -> Outcome {
        let (name, waiter) =
            (join.group, Waiter { caller: visit.caller, version: visit.asked.version });
        let new_id = join.id.is_empty().then(|| new_member_id(&join.member, visit));
        if let Some(id) = &new_id {
            self.ensure_group(name, visit.desk.now());
            if waiter.version >= INVITES_SINCE && join.member.instance.is_none() {
                self.with_group(name, visit.desk, |group, _| group.invite(id));
                put_join_failure(response, &Err(Code::MEMBER_ID_REQUIRED.into()), id);
                return Ok(());
            }
        }
        let waits = self.with_group(name, visit.desk, |group, desk| {
            let id = new_id.unwrap_or_else(|| join.id.into());
            let Some(leader) = group.admit(&id, join, desk)? else {
                group.begin_rebalance(desk);
                group.roll.members.entry(id).and_modify(|member| member.waiter = Some(waiter));
                return Ok(true);
            };
            // Before version 9, a leader that has merely restarted must not know that it leads.
            let is_back = group.roll.leader.as_ref() != Some(&leader);
            let skips_assignment = is_back && waiter.version >= 9;
            let leader = if skips_assignment { &id } else { &leader };
            group.put_join(response, &Joined { member: &id, leader, skips_assignment });
            Outcome::Ok(false)
        });
        if waits.ok_or(Code::UNKNOWN_MEMBER_ID)?? {
            self.wait_for(name, visit);
        }
        Ok(())
    }

    fn check_join(&self, join: &Join<'_>, visit: &mut Visit<'_>) -> Outcome {
        let Join { group, protocol_type, member, .. } = join;
        visit.check_group(Access::Read, group)?;
        if group.is_empty() {
            Err(Code::INVALID_GROUP_ID.into())
        } else if !SESSION_MILLIS.contains(&(member.session_millis as i32)) {
            Err(Code::INVALID_SESSION_TIMEOUT
                .because(format_args!("session.timeout.ms must be within {SESSION_MILLIS:?}")))
        } else if protocol_type.is_empty() || !(1..=MAX_PROTOCOLS).contains(&member.protocols.len())
        {
            Err(Code::INCONSISTENT_GROUP_PROTOCOL
                .because(format_args!("expected a type, and 1 to {MAX_PROTOCOLS} protocols")))
        } else {
            let former = self.groups.get(*group).and_then(|group| group.roll.members.get(join.id));
            let growth_bytes = former.map_or(3 * group.len() + member.size_bytes(), |it| {
                member.size_bytes().saturating_sub(it.size_bytes())
            });
            check_room(visit.desk, growth_bytes, Code::GROUP_MAX_SIZE_REACHED)
        }
    }

    fn wait_for(&mut self, group: &str, visit: &mut Visit<'_>) {
        self.joining.insert(visit.caller, group.into());
        visit.ending = Ending::Wait;
    }

    pub(in crate::service) fn sync_group<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (name, claim) = (request.get()?, Claim::read(request, 3)?);
        let protocol_type = request.since::<Option<&str>>(5)?.flatten();
        let protocol = request.since::<Option<&str>>(5)?.flatten();
        let assignments = request.each(|it| Ok((it.get::<&str>()?, it.get::<&[u8]>()?)))?;

        let waiter = Waiter { caller: visit.caller, version: visit.asked.version };
        let sync = |group: &mut Group, desk: &mut dyn Desk| {
            let (phase, roll) = (group.phase, &group.roll);
            let is_consistent = protocol_type.is_none_or(|it| it == roll.protocol_type)
                && protocol.is_none_or(|it| Some(it) == roll.protocol.as_deref());
            let leads = roll.leader.as_deref() == Some(claim.member);
            let member = group.hear(claim, desk.now())?;
            match phase {
                _ if !is_consistent => Err(Code::INCONSISTENT_GROUP_PROTOCOL.into()),
                Phase::Joining { .. } => Err(Code::REBALANCE_IN_PROGRESS.into()),
                Phase::Settled => {
                    let assignment = member.assignment.clone();
                    group.put_sync(response, Ok(&assignment));
                    Outcome::Ok(false)
                }
                Phase::Syncing { .. } => {
                    check_room(
                        desk,
                        assignments.iter().map(|it| 2 * it.1.len()).sum(),
                        Code::GROUP_MAX_SIZE_REACHED,
                    )?;
                    let earlier = member.waiter.replace(waiter);
                    group.turn_away(earlier, Code::REBALANCE_IN_PROGRESS, desk);
                    if leads {
                        group.settle(&assignments, desk);
                    }
                    Ok(true)
                }
            }
        };
        let waits = visit.check_group(Access::Read, name);
        match waits.and_then(|()| {
            self.with_group(name, visit.desk, sync).ok_or(Code::UNKNOWN_MEMBER_ID)?
        }) {
            Ok(true) => self.wait_for(name, visit),
            Ok(false) => {}
            Err(failure) => put_sync(response, None, Err(failure)),
        }
        Ok(())
    }

    pub(in crate::service) fn heartbeat<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (name, claim) = (request.get()?, Claim::read(request, 3)?);
        let outcome = visit.check_group(Access::Read, name).and_then(|()| {
            let group = self.groups.get_mut(name).ok_or(Code::UNKNOWN_MEMBER_ID)?;
            group.hear(claim, visit.desk.now())?;
            if matches!(group.phase, Phase::Joining { .. }) {
                Err(Code::REBALANCE_IN_PROGRESS.into())
            } else {
                Ok(())
            }
        });
        response.since(1, NOT_THROTTLED).code(&outcome);
        Ok(())
    }

    pub(in crate::service) fn leave_group<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let name = request.get()?;
        let members: Vec<(&str, Option<&str>)> = match request.version {
            ..3 => vec![(request.get()?, None)],
            _ => request.each(|it| {
                Ok((it.get()?, it.get()?))
                    .and_then(|ids| it.since::<Option<&str>>(5).map(|_reason| ids))
            })?,
        };
        let allowed = visit.check_group(Access::Read, name);
        let leave_all = |group: &mut Group, desk: &mut dyn Desk| {
            let leave = |&(id, instance): &(&str, Option<&str>)| {
                // An operator names a static member by its instance alone.
                let by_instance =
                    instance.filter(|_| id.is_empty()).and_then(|it| group.static_member(it));
                let id = by_instance.map_or(id, String::as_str).to_owned();
                group.member(&id, instance)?;
                group.remove_member(&id, Code::UNKNOWN_MEMBER_ID, desk);
                Ok(())
            };
            members.iter().map(leave).collect::<Vec<Outcome>>()
        };
        let outcomes =
            allowed.is_ok().then(|| self.with_group(name, visit.desk, leave_all)).flatten();
        let outcomes = outcomes.unwrap_or_else(|| {
            vec![allowed.clone().and(Err(Code::UNKNOWN_MEMBER_ID.into())); members.len()]
        });

        response.since(1, NOT_THROTTLED);
        if response.version < 3 {
            response.code(&outcomes[0]);
        } else {
            response.code(&allowed).each(
                members.into_iter().zip(outcomes),
                |response, ((id, instance), outcome)| {
                    response.put(id).put(instance).code(&outcome);
                },
            );
        }
        Ok(())
    }
}

impl Group {
    fn invite(&mut self, id: &str) {
        if self.invited.len() == MAX_INVITED {
            self.invited.pop_front();
        }
        self.invited.push_back(id.into());
    }

    /// Makes or updates the member `id`. If that needs no rebalance, returns the leader as it was.
    fn admit(&mut self, id: &str, join: Join<'_>, desk: &mut dyn Desk) -> Outcome<Option<String>> {
        let Join { protocol_type, mut member, .. } = join;
        let invitation = self.invited.iter().position(|invited| invited == id);
        let is_invited = invitation.and_then(|position| self.invited.remove(position)).is_some();
        let former_id = match if is_invited { "" } else { join.id } {
            "" => member
                .instance
                .as_deref()
                .and_then(|instance| self.static_member(instance))
                .cloned(),
            id => self.member(id, member.instance.as_deref()).map(|_| Some(id.to_owned()))?,
        };
        let others = || {
            self.roll
                .members
                .iter()
                .filter(|(id, _)| Some(*id) != former_id.as_ref())
                .map(|it| it.1)
        };
        let is_common =
            |(name, _): &(String, _)| others().all(|other| other.metadata(Some(name)).is_some());
        if others().next().is_some()
            && !(protocol_type == self.roll.protocol_type && member.protocols.iter().any(is_common))
        {
            return Err(Code::INCONSISTENT_GROUP_PROTOCOL.into());
        }
        protocol_type.clone_into(&mut self.roll.protocol_type);

        let Some((former_id, former)) =
            former_id.and_then(|id| self.roll.members.remove_entry(&id))
        else {
            self.roll.members.insert(id.into(), Member { is_new: true, ..member });
            return Ok(None);
        };
        let (is_restart, led) = (former_id != id, self.roll.leader.as_ref() == Some(&former_id));
        self.turn_away(
            former.waiter,
            if is_restart { Code::FENCED_INSTANCE_ID } else { Code::REBALANCE_IN_PROGRESS },
            desk,
        );
        let is_unchanged = match self.phase {
            Phase::Joining { .. } => false,
            Phase::Syncing { .. } => !is_restart && member.protocols == former.protocols,
            // A subscription also lists what its consumer owns, which is nothing after a restart.
            Phase::Settled if is_restart => {
                protocol_type != CONSUMER_PROTOCOL || member.topics() == former.topics()
            }
            // A leader joins again when the topics have changed.
            Phase::Settled => !led && member.protocols == former.protocols,
        };
        (member.instance, member.assignment) = (former.instance, former.assignment);
        self.roll.members.insert(id.into(), member);
        let leader = self
            .roll
            .leader
            .clone()
            .filter(|_| is_unchanged && self.choose_protocol() == self.roll.protocol);
        if led {
            self.roll.leader = Some(id.into());
        }
        if is_restart && leader.is_some() {
            self.store(desk);
        }
        Ok(leader)
    }
}

/// As in Kafka: the instance or the client, and a UUID.
fn new_member_id(member: &Member, visit: &Visit<'_>) -> String {
    let name = member.instance.as_deref().unwrap_or(&member.client_id);
    let seed = [
        visit.asked.nonce,
        visit.desk.now().0,
        visit.desk.progress().1.0,
        fingerprint(visit.asked.body),
    ];
    let high = fingerprint(seed.map(u64::to_le_bytes).as_flattened());
    let hex = format!("{high:016x}{:016x}", fingerprint(&high.to_le_bytes()));
    let name = &name[..name.floor_char_boundary(255)];
    format!("{name}-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}
