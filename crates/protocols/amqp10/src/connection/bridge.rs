//! A connection that the broker makes itself, to push a queue to another broker or to pull one.
//!
//! It has one link, which is set up as if the other end had asked for it. The answer to that
//! made-up attach goes out first, and the real attach only fills in what could not be known.

use std::sync::{Arc, Mutex, MutexGuard};

use waybill_model::{Action, ChannelId, Credentials, Effects, Setup, Time};

use super::handshake::{FAILOVER_LIST, RESUMABLE_LINKS, VIRTUAL_HOST_PREFIX};
use super::link::Side;
use super::pull::Backlog;
use super::sasl::{ANONYMOUS, PLAIN, write_sasl};
use super::session::SessionNumber;
use super::settle::Verdict;
use super::terminus::OUTCOMES;
use super::{Amqp10Connection, Phase, Welcome};
use crate::address::Address;
use crate::codec::frames::*;
use crate::codec::messaging::{KEEPS_UNSETTLED, NEVER, Source, Target, TargetOrCoordinator};
use crate::codec::{Field, Item, Symbol, Symbols, descriptors, encoded};
use crate::fault::{
    DECODE_ERROR, Fault, INVALID_FIELD, MESSAGE_SIZE_EXCEEDED, NOT_IMPLEMENTED, words_of,
};

/// A link's capability, by which another Waybill knows a bridge that pushes.
pub const OF_BRIDGE: &str = "waybill:bridge";

const HEARTBEAT_SECONDS: u16 = 10;
/// After a message has been refused, at either end.
const PAUSE_MILLIS: u64 = 250;
const MAX_ALTERNATIVES: usize = 16;
/// A message that is rejected for one of these would never be taken.
const FAULTS_OF_MESSAGES: [&str; 4] =
    [DECODE_ERROR, INVALID_FIELD, NOT_IMPLEMENTED, MESSAGE_SIZE_EXCEEDED];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Push,
    Pull,
}

#[derive(Clone)]
pub struct Bridge {
    /// It names the link at both ends, so it must stay the same for that to be resumed.
    pub name: String,
    pub direction: Direction,
    pub queue: String,

    pub host: String,
    pub virtual_host: Option<String>,
    pub credentials: Option<Credentials>,
    pub address: String,
}

/// What a bridge tells its owner, through all its connections.
#[derive(Clone, Default)]
pub struct Progress {
    pub is_attached: bool,
    pub is_exactly_once: bool,
    pub messages: u64,
    /// Since the last message that has crossed.
    pub problem: Option<String>,
    /// The hosts and ports that the other broker has named as its cluster's.
    pub alternatives: Vec<(String, u16)>,
}

pub(super) struct Bridging {
    bridge: Bridge,
    progress: Arc<Mutex<Progress>>,
    pub link: Option<ChannelId>,
    pub backlog: Backlog,
    is_paused: bool,
}

impl Bridging {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().expect("a panic ends the process")
    }

    pub fn note_problem(&self, fault: &Fault) {
        self.progress().problem = Some(fault.to_string());
    }
}

impl Amqp10Connection {
    /// Its driver joins it to its virtual host, without a login.
    pub fn for_bridge(setup: Setup, bridge: Bridge, progress: Arc<Mutex<Progress>>) -> Self {
        let mut connection = Self::new(
            setup,
            Welcome { has_certificate: false, heartbeat_seconds: HEARTBEAT_SECONDS },
        );
        connection.peer.container = bridge.name[..bridge.name.floor_char_boundary(255)].into();
        (connection.phase, connection.peer.may_impersonate) = (Phase::Admission, true);
        connection.bridge = Some(Box::new(Bridging {
            bridge,
            progress,
            link: None,
            backlog: Backlog::default(),
            is_paused: false,
        }));
        connection
    }

    pub(super) fn greet(&mut self, effects: &mut Effects) {
        effects.output.buffer().extend(SASL_HEADER);
        self.keep_alive(None, effects);
        self.phase = Phase::FirstHeader;
    }

    pub(super) fn answer_sasl(
        &mut self,
        frame: Sasl<'_>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let Some(Bridge { credentials, host, virtual_host, .. }) =
            self.bridge.as_ref().map(|it| &it.bridge)
        else {
            return Ok(());
        };
        let mechanism = if credentials.is_some() { PLAIN } else { ANONYMOUS };
        match frame {
            Sasl::Mechanisms(offer) if offer.mechanisms.has(mechanism) => {
                let response = credentials
                    .as_ref()
                    .map(|it| [b"\0", it.user.as_bytes(), b"\0", &it.password].concat());
                let initial_response = Some(response.as_deref().unwrap_or(b"anonymous"));
                write_sasl(&SaslInit { mechanism: Symbol(mechanism), initial_response }, effects);
            }
            Sasl::Outcome(SaslOutcome { code: SASL_OK }) => {
                let hostname = virtual_host
                    .as_ref()
                    .map_or(host.clone(), |name| [VIRTUAL_HOST_PREFIX, name].concat());
                self.start_amqp(Phase::HeaderAfterSasl, effects);
                self.peer.nodes.clear();
                self.write_open(Some(&hostname), false, effects);
            }
            Sasl::Outcome(SaslOutcome { code: SASL_REFUSED }) => {
                return Err(Fault::Remote("has refused the login".into()));
            }
            Sasl::Outcome(_) => return Err(Fault::Remote("takes no logins at present".into())),
            _ => {
                return Err(Fault::Remote(format!(
                    "does not offer the SASL mechanism {mechanism}"
                )));
            }
        }
        Ok(())
    }

    pub(super) fn begin_bridge(&mut self, open: &Open<'_>, effects: &mut Effects) {
        let Some(bridging) = &self.bridge else { return };
        let node = |fields: Item<'_>| {
            let port = fields.get("port").filter(|port| port.data.len() <= 8)?.bits();
            Some((fields.get("network-host")?.text()?.to_owned(), port.try_into().ok()?))
        };
        let nodes = open
            .properties
            .get(FAILOVER_LIST)
            .unwrap_or_default()
            .elements()
            .take(MAX_ALTERNATIVES);
        let mut progress = bridging.progress();
        if open.properties.get("amqp:connection-establishment-failed").is_none() {
            progress.alternatives = nodes.filter_map(node).collect();
            progress.is_exactly_once = open.offered_capabilities.has(RESUMABLE_LINKS);
        }
        drop(progress);
        self.write_begin(0, None, effects);
        self.phase = Phase::Work;
    }

    pub(super) fn attach_bridge(
        &mut self,
        session: SessionNumber,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let Some(bridging) = &self.bridge else { return Ok(()) };
        let (bridge, resumes) = (bridging.bridge.clone(), bridging.progress().is_exactly_once);
        let queue = Address::Queue(bridge.queue).spelled();
        let (role, from, to) = match bridge.direction {
            Direction::Push => (Role::Receiver, &queue, &bridge.address),
            Direction::Pull => (Role::Sender, &bridge.address, &queue),
        };
        let (durable, expiry_policy) = (Some(KEEPS_UNSETTLED), resumes.then_some(NEVER));
        // Artemis takes a bare name for a topic unless it is told otherwise.
        let capabilities =
            |address: &str| Symbols(Vec::from_iter((!address.contains('/')).then_some("queue")));
        let attach = Attach {
            name: &bridge.name,
            role,
            snd_settle_mode: Some(SENDS_UNSETTLED),
            rcv_settle_mode: Some(if resumes { SETTLES_SECOND } else { SETTLES_FIRST }),
            source: Some(Source {
                address: Some(from),
                durable,
                expiry_policy,
                outcomes: Symbols(OUTCOMES.map(descriptors::name_of).into()),
                capabilities: capabilities(from),
                ..Source::default()
            }),
            target: Some(TargetOrCoordinator::Target(Target {
                address: Some(to),
                durable,
                expiry_policy,
                capabilities: capabilities(to),
                ..Target::default()
            })),
            ..Attach::default()
        };
        let link = self.add_link(session, &attach, encoded(|out| attach.write(out)), effects)?;
        self.bridge.iter_mut().for_each(|bridging| bridging.link = Some(link));
        Ok(())
    }

    /// The other end's own attach.
    pub(super) fn finish_bridge(
        &mut self,
        attach: &Attach<'_>,
        effects: &mut Effects,
    ) -> Result<ChannelId, Fault> {
        let bridging = self
            .bridge
            .as_ref()
            .filter(|it| it.bridge.name == attach.name && self.sessions.handles == 0);
        let link = bridging
            .and_then(|it| self.links.get_mut(&it.link?))
            .filter(|link| link.pending.is_none());
        let (Some(bridging), Some(link)) = (bridging, link) else {
            return Err(Fault::Remote("has attached a link that was not asked for".into()));
        };
        if attach.incomplete_unsettled {
            return Err(Fault::Remote("has more unsettled deliveries than it can list".into()));
        }
        let channel = link.channel;
        let terminus_is_there = match &mut link.side {
            Side::Incoming(incoming) => {
                incoming.delivery_count = attach.initial_delivery_count.unwrap_or(0);
                attach.source.is_some()
            }
            Side::Outgoing(outgoing) => {
                outgoing.max_message_bytes = attach.max_message_size.unwrap_or(0);
                attach.target.is_some()
            }
        };
        // A refusal lists no deliveries, and its detach follows with the reason.
        if terminus_is_there {
            match &mut link.side {
                Side::Incoming(incoming) if incoming.memory.is_some() => {
                    drop(incoming.resume(channel, Vec::new(), Some(attach), effects))
                }
                Side::Incoming(_) => {}
                Side::Outgoing(outgoing) => {
                    outgoing.resumption.iter_mut().for_each(|it| it.reconcile(attach))
                }
            }
            let mut progress = bridging.progress();
            (progress.is_attached, progress.problem) = (true, None);
            drop(progress);
            self.renew_credit(channel, effects);
        }
        Ok(channel)
    }

    /// A bridge is over with its link.
    pub(super) fn refuse_for_bridge(
        &self,
        deed: &str,
        error: Option<&Condition<'_>>,
    ) -> Result<(), Fault> {
        match self.bridge {
            Some(_) => Err(remote(deed, error)),
            None => Ok(()),
        }
    }

    /// A message stays in its queue unless the other broker has taken it, or finds fault with the
    /// message itself. A full queue over there must not empty this one into dead letters.
    #[inline]
    pub(super) fn verdict_of_bridge(
        &mut self,
        verdict: Verdict,
        error: Option<&Condition<'_>>,
        now: Time,
        effects: &mut Effects,
    ) -> Verdict {
        let is_final = verdict == Verdict::Accepted
            || error.is_some_and(|it| FAULTS_OF_MESSAGES.contains(&it.condition.0));
        if self.bridge.is_none() || is_final {
            return verdict;
        }
        self.pause_bridge(&remote("has not taken a message", error), now, effects);
        Verdict::Released
    }

    pub(super) fn pause_bridge(&mut self, why: &Fault, now: Time, effects: &mut Effects) {
        let Some(bridging) = &mut self.bridge else { return };
        if let (false, Some(link)) =
            (std::mem::replace(&mut bridging.is_paused, true), bridging.link)
        {
            bridging.note_problem(why);
            effects.actions.push(Action::WakeAt(now.plus_millis(PAUSE_MILLIS)));
            self.pass_on_credit(link, false, effects);
        }
    }

    /// Not before all that was under way has been refused too, or it would be overtaken.
    pub(super) fn end_pause(&mut self, now: Time, effects: &mut Effects) {
        let Some(bridging) = self.bridge.as_mut().filter(|_| matches!(self.phase, Phase::Work))
        else {
            return;
        };
        let Some(link) = bridging.link.and_then(|it| self.links.get_mut(&it)) else { return };
        let (channel, has_waiting) =
            (link.channel, !self.sessions.at(link.session).waiting.is_empty());
        if has_waiting
            || !link.awaited.is_empty()
            || link.outgoing().is_some_and(|it| it.unsettled > 0)
        {
            return effects.actions.push(Action::WakeAt(now.plus_millis(PAUSE_MILLIS)));
        }
        bridging.is_paused = false;
        match bridging.bridge.direction {
            Direction::Push => {
                self.report_credit(channel, effects);
                self.pass_on_credit(channel, false, effects);
            }
            Direction::Pull => {
                self.offer_again(channel, effects);
                self.renew_credit(channel, effects);
            }
        }
    }

    #[inline]
    pub(super) fn is_paused(&self) -> bool {
        self.bridge.as_ref().is_some_and(|bridging| bridging.is_paused)
    }

    #[inline]
    pub(super) fn count_moved(&self, count: u32) {
        if let Some(bridging) = self.bridge.as_ref().filter(|_| count > 0) {
            let mut progress = bridging.progress();
            progress.messages += u64::from(count);
            progress.problem.take_if(|_| !bridging.is_paused);
        }
    }
}

fn remote(deed: &str, error: Option<&Condition<'_>>) -> Fault {
    let said = error.map(|error| format!(": {}", waybill_model::printable(&words_of(error))));
    Fault::Remote([deed, &said.unwrap_or_default()].concat())
}
