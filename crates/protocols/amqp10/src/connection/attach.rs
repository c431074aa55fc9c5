//! From an attach to the engine's queues, bindings and consumers, and back to the answer (section 2.6.3).

use waybill_model::arguments::{BROWSE, COMPANION, KEEP_GROUPS, NO_LOCAL, SELECTOR};
use waybill_model::{
    ChannelId, Command, Consume, DeliveryTag, Effects, Error, QueueOutline, QueueSpec, Request,
    Value,
};

use super::Amqp10Connection;
use super::bridge::OF_BRIDGE;
use super::grant::Grant;
use super::incoming::Incoming;
use super::link::{Awaited, Link, Side};
use super::outgoing::Outgoing;
use super::resume::{self, Resumption};
use super::session::{SessionNumber, free_number};
use crate::address::Address;
use crate::calls::{self, Attached, Call, Node};
use crate::codec::frames::{Attach, Role, SETTLES_SECOND};
use crate::codec::messaging::{Coordinator, TargetOrCoordinator};
use crate::codec::{Field, Item, Symbols, encoded};
use crate::extensions::{self, Description};
use crate::fault::Fault;

const MAX_CONSUMER_TAG_BYTES: usize = 255;
const TRANSACTIONS: [&str; 3] =
    ["amqp:local-transactions", "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn"];

pub struct Pending {
    /// The peer's performative.
    attach: Vec<u8>,
    grant: Grant,
    description: Option<Description>,
}

impl Pending {
    fn attach(&self) -> Attach<'_> {
        Attach::read(Item::of(&self.attach)).expect("it has been read before")
    }
}

impl Amqp10Connection {
    pub(super) fn take_attach(
        &mut self,
        number: SessionNumber,
        attach: &Attach<'_>,
        item: Item<'_>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let limit = self.limits.max_channels_per_connection;
        if self.sessions.at(number).by_handle.contains_key(&attach.handle) {
            return Err(Fault::HandleInUse(attach.handle));
        }
        // A link that is refused is remembered until the peer has detached it too.
        if !limit.allows(self.sessions.handles as u64 / 2) {
            return Err(Error::TooMany { what: "links", limit }.into());
        }
        let channel = match self.bridge {
            Some(_) => self.finish_bridge(attach, effects)?,
            None => self.add_link(number, attach, encoded(|out| item.write(out)), effects)?,
        };
        self.sessions.at(number).by_handle.insert(attach.handle, channel);
        self.sessions.handles += 1;
        Ok(())
    }

    pub(super) fn add_link(
        &mut self,
        number: SessionNumber,
        attach: &Attach<'_>,
        encoded: Vec<u8>,
        effects: &mut Effects,
    ) -> Result<ChannelId, Fault> {
        let (channel, limit) = (self.new_channel(), self.limits.max_channels_per_connection);
        let session = self.sessions.at(number);
        let handle =
            free_number(attach.handle, session.handle_max, |it| session.links.contains_key(&it));
        let handle = handle.ok_or(Fault::NoNumber("handle"))?;
        session.links.insert(handle, channel);

        let grant = match limit.allows(self.links.len() as u64 + 1) {
            true => Grant::of(attach, &self.limits, self.nonce, channel),
            false => Err(Error::TooMany { what: "links", limit }.into()),
        };
        let (fault, grant) = (grant.as_ref().err().cloned(), grant.unwrap_or_default());
        let mut link = Link {
            channel,
            session: number,
            handle,
            side: match attach.role {
                Role::Sender => {
                    Side::Incoming(Incoming::new(attach, &grant, self.bridge.is_some()))
                }
                Role::Receiver => Side::Outgoing(Outgoing::new(attach, &grant)),
            },
            pending: None,
            is_lasting: grant.is_durable || grant.kept_seconds.is_some(),
            leaving: None,
            awaited: Default::default(),
        };
        link.ask(Request::OpenChannel, Awaited::Nothing, effects);
        if fault.is_none() {
            self.plan(&mut link, attach, &grant, effects);
        }
        link.pending = Some(Box::new(Pending { attach: encoded, grant, description: None }));
        self.links.insert(channel, link);
        fault.into_iter().for_each(|fault| self.fail_link(channel, fault, effects));
        Ok(channel)
    }

    /// A failure of any step refuses the link.
    fn plan(&self, link: &mut Link, attach: &Attach<'_>, grant: &Grant, effects: &mut Effects) {
        let (node, is_outgoing) = (grant.node(attach.name), attach.role == Role::Receiver);
        let mut steps = Vec::new();
        if is_outgoing {
            effects.commands.push(Command::Credit {
                channel: link.channel,
                through: DeliveryTag(0),
                drains: false,
            });
        } else {
            steps.extend([
                Request::SurviveErrors,
                Request::FailOnRefusal,
                Request::RequireDurability,
            ]);
            steps.extend(
                grant.extensions.has(extensions::ATTENTIVE).then_some(Request::RefuseSingly),
            );
        }

        let mut consume = is_outgoing.then(|| consume_for(attach, grant));
        match (grant.address.as_ref().filter(|_| node == Node::Plain), &mut consume) {
            (None, _) => {}
            (Some(address @ Address::Queue(name)), _) => steps.push(
                match address.is_reserved() || grant.extensions.has(extensions::EXISTING) {
                    true => Request::InspectQueue { name: name.clone() },
                    false => Request::EnsureQueue(QueueSpec {
                        name: name.clone(),
                        durable: true,
                        ..QueueSpec::default()
                    }),
                },
            ),
            (Some(Address::Exchange { name, .. }), None) => {
                steps.push(Request::InspectExchange { name: name.clone() })
            }
            (Some(address), consume @ Some(_)) => {
                let name = format!("amqp-subscription.{:016x}.{}", self.nonce, link.channel);
                let binding = address.binding_to(&name, grant.selector.as_deref());
                let mut spec =
                    QueueSpec { name: name.clone(), auto_delete: true, ..QueueSpec::default() };
                spec.arguments
                    .0
                    .extend(grant.no_local.then(|| (NO_LOCAL.into(), Value::Bool(true))));
                // The queue goes with its consumer, also if the binding is refused.
                let consume = Consume { queue: name, ..consume.take().unwrap_or_default() };
                steps.extend([
                    Request::DeclareSubscription(spec),
                    Request::Consume(consume),
                    Request::Bind(binding),
                ]);
            }
        }

        let last = if node == Node::Plain && grant.kept_seconds.is_none() {
            steps.extend(consume.map(Request::Consume));
            Command::request(link.channel, Request::Barrier)
        } else {
            let attach = calls::Attach {
                name: attach.name.into(),
                kept_seconds: grant.kept_seconds,
                node,
                accepted: consume.as_ref().map(|_| resume::accepted_in(attach)).unwrap_or_default(),
                consume,
            };
            Call::Attach(attach.into()).on(link.channel, None)
        };
        steps.into_iter().for_each(|step| link.ask(step, Awaited::Nothing, effects));
        extra_steps(grant).for_each(|step| link.ask(step, Awaited::Precondition, effects));
        link.submit(last, Awaited::Attachment, effects);
    }

    pub(super) fn note_description(&mut self, channel: ChannelId, queue: QueueOutline) {
        let pending = self.links.get_mut(&channel).and_then(|link| link.pending.as_mut());
        if let Some(pending) = pending {
            let max_message_bytes = self.limits.max_message_bytes.value;
            pending.description = Some(Description { queue, max_message_bytes });
        }
    }

    pub(super) fn finish_attach(
        &mut self,
        channel: ChannelId,
        attached: Attached,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let Some(link) = self.links.get_mut(&channel).filter(|link| !link.has_failed()) else {
            return Ok(());
        };
        let Some(mut pending) = link.pending.take() else { return Ok(()) };
        attached.terms.into_iter().for_each(|terms| pending.grant.adopt(terms));
        let (asked, grant) = (pending.attach(), &pending.grant);

        // A bridge speaks first, and so lists all that it has.
        let theirs = self.bridge.is_none().then_some(&asked);
        let (unsettled, is_incomplete) = {
            let tags = match &mut link.side {
                _ if grant.kept_seconds.is_none() => Vec::new(),
                Side::Incoming(incoming) => {
                    incoming.resume(channel, attached.remembered, theirs, effects)
                }
                Side::Outgoing(outgoing) => outgoing
                    .resumption
                    .insert(Resumption::new(attached.reserved, theirs).into())
                    .tags(),
            };
            let room_bytes = self
                .peer
                .max_frame_bytes
                .saturating_sub(pending.attach.len() - asked.unsettled.data.len());
            resume::encode_unsettled(&tags, asked.role == Role::Sender, room_bytes)
        };

        let spelling = grant.spell(asked.source.as_ref());
        let description = pending.description.as_ref().map(Description::encode).unwrap_or_default();
        let mut answer = Attach {
            offered_capabilities: grant.extensions.to_symbols(),
            properties: Item::of(&description),
            unsettled: Item::of(&unsettled),
            incomplete_unsettled: is_incomplete,
            ..mirror(&asked, link.handle)
        };
        match (asked.role, &asked.target) {
            (Role::Receiver, _) => {
                answer.source = Some(grant.to_source(asked.source.as_ref(), &spelling))
            }
            (Role::Sender, Some(TargetOrCoordinator::Coordinator(_))) => {
                let capabilities = Symbols(TRANSACTIONS.into());
                answer.target =
                    Some(TargetOrCoordinator::Coordinator(Coordinator { capabilities }));
            }
            (Role::Sender, Some(TargetOrCoordinator::Target(target))) => {
                answer.target =
                    Some(TargetOrCoordinator::Target(grant.to_target(target, &spelling)));
            }
            (Role::Sender, None) => {
                answer.target = Some(TargetOrCoordinator::Target(Default::default()))
            }
        }
        let session = link.session;
        // Another broker would end the link at a larger message, each time that it comes to it.
        let has_limit = asked.role == Role::Sender && self.bridge.is_none();
        answer.max_message_size = has_limit.then(|| self.max_payload_bytes() as u64);
        if self.bridge.is_some() && asked.role == Role::Receiver {
            answer.desired_capabilities = Symbols(vec![OF_BRIDGE]);
        }
        self.write_attach(session, &answer, effects)?;
        if self.bridge.is_none() {
            self.renew_credit(channel, effects);
        }
        Ok(())
    }

    pub(super) fn write_refusal(
        &mut self,
        session: SessionNumber,
        handle: u32,
        pending: &Pending,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        self.write_attach(session, &mirror(&pending.attach(), handle), effects)
    }

    /// No other performative can be too large for a frame.
    fn write_attach(
        &mut self,
        session: SessionNumber,
        attach: &Attach<'_>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let start = effects.output.buffer().len();
        if self.sessions.at(session).write(attach, effects) > self.peer.max_frame_bytes {
            effects.output.buffer().truncate(start);
            return Err(Fault::FrameTooSmall(self.peer.max_frame_bytes));
        }
        Ok(())
    }
}

/// The answer to an attach, without the broker's terminus.
fn mirror<'a>(asked: &Attach<'a>, handle: u32) -> Attach<'a> {
    let is_sender = asked.role == Role::Receiver;
    Attach {
        name: asked.name,
        handle,
        role: if is_sender { Role::Sender } else { Role::Receiver },
        snd_settle_mode: asked.snd_settle_mode,
        rcv_settle_mode: asked.rcv_settle_mode.filter(|mode| *mode <= SETTLES_SECOND),
        source: asked.source.clone().filter(|_| !is_sender),
        target: asked.target.clone().filter(|_| is_sender),
        initial_delivery_count: is_sender.then_some(0),
        ..Attach::default()
    }
}

/// For the extensions that act on the queue itself.
fn extra_steps(grant: &Grant) -> impl Iterator<Item = Request> {
    let has = |extension| grant.extensions.has(extension);
    let name = || grant.address.as_ref().map_or("", |it| it.exchange_and_key().1).to_owned();
    let if_empty = has(extensions::DELETE_IF_EMPTY);
    let description = has(extensions::DESCRIBE).then(|| Request::OutlineQueue { name: name() });
    let deletion = (if_empty || has(extensions::DELETE)).then(|| Request::DeleteQueue {
        name: name(),
        if_unused: false,
        if_empty,
    });
    description.into_iter().chain(deletion)
}

fn consume_for(attach: &Attach<'_>, grant: &Grant) -> Consume {
    let mut consume = Consume {
        tag: attach.name[..attach.name.floor_char_boundary(MAX_CONSUMER_TAG_BYTES)].into(),
        auto_ack: grant.browses,
        exclusive: grant.extensions.has(extensions::EXCLUSIVE),
        only: (attach.incomplete_unsettled && grant.kept_seconds.is_some())
            .then(|| resume::messages_in(attach)),
        ..Consume::default()
    };
    if let Some(Address::Queue(name)) = &grant.address {
        consume.queue.clone_from(name);
        consume.arguments.0.extend(grant.reading.0.iter().cloned());
        consume
            .arguments
            .0
            .extend(grant.selector.as_deref().map(|text| (SELECTOR.into(), text.into())));
        let flags = [
            (BROWSE, grant.browses),
            (KEEP_GROUPS, !grant.browses && !grant.extensions.has(extensions::PICKING)),
            (COMPANION, grant.extensions.has(extensions::COMPANION)),
        ];
        let set = flags.into_iter().filter(|flag| flag.1);
        consume.arguments.0.extend(set.map(|(name, _)| (name.into(), Value::Bool(true))));
    }
    consume
}
