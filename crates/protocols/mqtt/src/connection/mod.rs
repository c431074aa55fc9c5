//! One MQTT client: packets in, commands out; events in, packets out.

mod answers;
mod client;
mod connect;
mod deliver;
mod encode;
mod flights;
mod prepare;
mod publish;
mod subscribe;
mod subscriptions;

use std::sync::Arc;

use waybill_model::{
    Action, Command, Connection, Effects, Event, Formats, Framed, Interruption, Introduction,
    Limit, Limits, Output, Refusal, Reply, Setup, Time, service,
};

use self::answers::Answers;
use self::client::Client;
use self::connect::Greeting;
use self::deliver::Outbound;
use self::publish::Inbound;
use self::subscribe::Change;
use self::subscriptions::Subscriptions;
use crate::calls::{Call, Notice};
use crate::codec::{Fault, FixedHeader, Kind, Packet, Reason, write_packet};

pub struct MqttConnection {
    limits: Arc<Limits>,
    formats: Formats,
    nonce: u64,
    phase: Phase,
    client: Client,
    inbound: Inbound,
    answers: Answers,
    subscriptions: Subscriptions,
    /// The SUBSCRIBE or UNSUBSCRIBE that the service has yet to answer. Input waits meanwhile.
    change: Option<Change>,
    outbound: Outbound,
}

enum Phase {
    AwaitingConnect,
    /// From the CONNECT to the CONNACK.
    Greeting(Box<Greeting>),
    Open,
    /// The answers that the client has earned go out first, and then the DISCONNECT, if any.
    Closing(Option<Fault>),
    Closed,
}

impl MqttConnection {
    pub fn new(Setup { limits, formats, nonce, .. }: Setup) -> Self {
        Self {
            limits,
            formats,
            nonce,
            phase: Phase::AwaitingConnect,
            client: Client::default(),
            inbound: Inbound::default(),
            answers: Answers::default(),
            subscriptions: Subscriptions::default(),
            change: None,
            outbound: Outbound::default(),
        }
    }

    /// Takes a packet or a piece of a payload, and returns its size: 0 if more has to arrive.
    #[inline]
    fn take(&mut self, input: &[u8], now: Time, effects: &mut Effects) -> Result<usize, Fault> {
        if self.inbound.is_under_way() {
            return self.take_payload(input, effects);
        }
        let Some(header) = FixedHeader::decode(input, self.client.version)? else { return Ok(0) };
        let body = &input[header.size_bytes..input.len().min(header.packet_bytes())];
        if header.kind == Kind::Publish {
            return self.take_publish(header, body, now, effects);
        }
        check_size("packet", header.remaining_bytes, self.limits.max_header_bytes)?;
        if body.len() < header.remaining_bytes {
            return Ok(0);
        }
        match Packet::decode(header.kind, body, self.client.version)? {
            Packet::Puback(answer) => self.handle_puback(answer, now, effects)?,
            Packet::Pubrec(answer) => self.handle_pubrec(answer, now, effects)?,
            Packet::Pubcomp(id) => self.handle_pubcomp(id, now, effects),
            Packet::Pubrel(id) => self.handle_pubrel(id, effects),
            Packet::Subscribe { id, identifier, filters } => {
                self.subscribe(id, identifier, &filters, effects)?
            }
            Packet::Unsubscribe { id, filters } => self.unsubscribe(id, &filters, effects)?,
            Packet::Pingreq => write_packet(effects.output.buffer(), Kind::Pingresp, |_| {}),
            Packet::Disconnect { is_normal, expiry_seconds } => {
                self.disconnect(is_normal, expiry_seconds, effects)?
            }
        }
        Ok(header.packet_bytes())
    }

    fn disconnect(
        &mut self,
        is_normal: bool,
        expiry_seconds: Option<u32>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        if !self.client.asked_to_last && expiry_seconds > Some(0) {
            // Section 3.14.2.2.2
            return Err(Fault::protocol_error("the Session Expiry Interval was 0 in the CONNECT"));
        }
        let expiry_seconds = expiry_seconds.map(|seconds| self.granted_expiry(seconds));
        Call::Detach { expiry_seconds, drops_will: is_normal }.send(None, effects);
        effects.commands.push(Command::Close);
        self.phase = Phase::Closing(None);
        Ok(())
    }

    fn write_event(&mut self, event: Event, now: Time, effects: &mut Effects) -> Result<(), Fault> {
        let is_open = matches!(self.phase, Phase::Open);
        match event {
            Event::Deliver { consumer, delivery, .. } if is_open => {
                self.deliver(consumer.0 as u32, delivery, now, effects)?
            }
            Event::Confirmed { count, .. } => self.confirmed(count, effects)?,
            Event::Returned { .. } => self.answers.is_unrouted = true,
            Event::Refused { .. } => {
                self.answer(
                    Err(Reason::QuotaExceeded.because("a queue or the disk is full")),
                    effects,
                )?;
            }
            Event::Notice { body, .. } => {
                // The service may be on a node of another release.
                let unknown =
                    || Reason::UnspecifiedError.because("the broker's own answer is malformed");
                let notice = service::decode(&body).ok_or_else(unknown)?;
                self.handle_notice(notice, now, effects)?;
            }
            Event::Reply { reply, .. } if is_open => {
                self.finish_subscribe(*reply == Reply::Done, effects)?
            }
            Event::Cancelled { .. } => {
                return Err(Reason::AdministrativeAction
                    .because("a queue that this client takes from was deleted"));
            }
            Event::ChannelFailed { error, .. } => return Err((*error).into()),
            Event::Closed => self.finish_close(effects),
            Event::Deliver { .. }
            | Event::Reply { .. }
            | Event::Blocked
            | Event::Unblocked
            | Event::Failed { .. }
            | Event::Drained { .. }
            | Event::Concluded { .. } => {}
        }
        Ok(())
    }

    fn handle_notice(
        &mut self,
        notice: Notice,
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        match notice {
            Notice::Answer(result) => return self.answer(result, effects),
            Notice::Refused(fault) => return Err(fault),
            Notice::TakenOver => {
                return Err(Reason::SessionTakenOver
                    .because("another connection has taken over its client id"));
            }
            Notice::Attached(attached) => self.finish_connect(*attached, effects),
            _ if !matches!(self.phase, Phase::Open) => {}
            Notice::Subscribed(results) => self.subscribed(results),
            Notice::Unsubscribed(numbers) => self.finish_unsubscribe(&numbers, effects),
            Notice::MaySend => self.may_send(now, effects),
            Notice::MayRelease(id) => self.may_release(id, effects),
        }
        Ok(())
    }

    #[cold]
    fn fail(&mut self, mut fault: Fault, effects: &mut Effects) {
        let cause = self.client.describe(&fault);
        match std::mem::replace(&mut self.phase, Phase::Closed) {
            Phase::Open => {
                effects.commands.push(Command::Close);
                effects.actions.push(Action::Failed { cause });
                self.phase = Phase::Closing(Some(fault));
            }
            Phase::AwaitingConnect | Phase::Greeting(_) => {
                if matches!(
                    fault.reason,
                    Reason::ServerShuttingDown
                        | Reason::KeepAliveTimeout
                        | Reason::SessionTakenOver
                        | Reason::AdministrativeAction
                ) {
                    fault.reason = Reason::ServerUnavailable;
                }
                self.client.write_refusal(&fault, effects.output.buffer());
                effects.actions.extend([Action::Failed { cause }, Action::Close]);
            }
            ending @ (Phase::Closing(_) | Phase::Closed) => self.phase = ending,
        }
        self.inbound = Inbound::default();
    }

    fn turn_away(&mut self, refusal: Refusal, effects: &mut Effects) {
        if let Refusal::Unavailable { elsewhere, .. } = &refusal {
            self.client.elsewhere.clone_from(elsewhere);
        }
        self.fail(refusal.into(), effects);
    }

    #[cold]
    fn lose_engine(&mut self, fault: &Fault, effects: &mut Effects) {
        (self.inbound, self.answers) = Default::default();
        let out = effects.output.buffer();
        match std::mem::replace(&mut self.phase, Phase::Closed) {
            Phase::AwaitingConnect | Phase::Greeting(_) => self.client.write_refusal(fault, out),
            Phase::Open | Phase::Closing(Some(_)) => self.client.write_disconnect(fault, out),
            // It has sent its own DISCONNECT, which has no answer.
            Phase::Closing(None) => {}
            Phase::Closed => return,
        }
        effects.actions.push(Action::Close);
    }

    fn finish_close(&mut self, effects: &mut Effects) {
        if let Phase::Closing(Some(fault)) = std::mem::replace(&mut self.phase, Phase::Closed) {
            self.client.write_disconnect(&fault, effects.output.buffer());
        }
        effects.actions.push(Action::Close);
    }
}

#[inline]
fn check_size(what: &str, size_bytes: usize, limit: Limit) -> Result<(), Fault> {
    if limit.allows(size_bytes as u64) {
        return Ok(());
    }
    Err(Reason::PacketTooLarge
        .because(format_args!("a {what} of {size_bytes} bytes is too large: {limit}")))
}

impl Framed for MqttConnection {
    type Fault = Fault;

    #[inline]
    fn take_next(
        &mut self,
        input: &[u8],
        now: Time,
        effects: &mut Effects,
    ) -> Result<usize, Fault> {
        match self.phase {
            Phase::Open => self.take(input, now, effects),
            Phase::AwaitingConnect => self.take_connect(input, now, effects),
            _ => Ok(input.len()),
        }
    }

    fn handle_fault(&mut self, fault: Fault, effects: &mut Effects) {
        self.fail(fault, effects);
    }
}

impl Connection for MqttConnection {
    fn handle_bytes(&mut self, input: &[u8], now: Time, effects: &mut Effects) -> usize {
        self.take_frames(input, now, effects)
    }

    #[inline]
    fn handle_event(&mut self, event: Event, now: Time, effects: &mut Effects) {
        if let (Event::Deliver { consumer, delivery, .. }, Phase::Open) = (&event, &self.phase)
            && self.deliver_at_once(consumer.0 as u32, &delivery.message, now, effects)
        {
            return;
        }
        if let Err(fault) = self.write_event(event, now, effects) {
            self.fail(fault, effects);
        }
    }

    fn handle_login(&mut self, result: Result<&str, Refusal>, effects: &mut Effects) {
        match result {
            Ok(_) => effects.actions.push(Action::Open { virtual_host: None }),
            Err(refusal) => self.turn_away(refusal, effects),
        }
    }

    fn introduce(&mut self) -> Introduction {
        self.introduction()
    }

    fn handle_open(&mut self, result: Result<(), Refusal>, effects: &mut Effects) {
        match result {
            Ok(()) => self.attach(effects),
            Err(refusal) => self.turn_away(refusal, effects),
        }
    }

    fn handle_interruption(&mut self, why: Interruption, effects: &mut Effects) {
        if let Interruption::Failover { elsewhere, .. } = &why {
            self.client.elsewhere.clone_from(elsewhere);
            return self.lose_engine(&why.into(), effects);
        }
        if matches!((&why, &self.phase), (Interruption::Revoked(_), Phase::Open)) {
            Call::Revoked.send(None, effects);
        }
        self.fail(why.into(), effects);
    }

    /// Only the client pings.
    fn write_keepalive(&mut self, _: &mut Output) {}

    #[inline]
    fn is_waiting(&self) -> bool {
        match self.phase {
            Phase::Open => self.change.is_some() || self.answers.is_crowded(),
            Phase::Greeting(_) => true,
            Phase::AwaitingConnect | Phase::Closing(_) | Phase::Closed => false,
        }
    }

    fn unfinished_bytes(&self) -> usize {
        self.inbound.held_bytes()
    }

    fn withheld_credit_bytes(&self) -> usize {
        self.outbound.held_credit_bytes
    }
}
