//! Attaching and detaching (section 2.6).

use waybill_amqp10::codec::frames::{Attach, Detach, Role, SENDS_SETTLED};
use waybill_amqp10::codec::messaging::{
    Coordinator, KEEPS_UNSETTLED, NEVER, Source, Target, TargetOrCoordinator,
};
use waybill_amqp10::codec::{
    Field, Item, Symbol, Symbols, descriptors, encoded, write_described, write_map,
};
use waybill_amqp10::extensions::Description;

use super::Session;
use super::transfers::Delivery;
use crate::abi::*;
use crate::reason::{Reason, Result};

/// Never used twice, as a handle is.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkId(u64);

/// What a link is attached to.
#[derive(Clone, Copy, Default)]
pub struct Terminus<'a> {
    /// Without one, a new temporary queue, or else the subscription that exists.
    pub address: Option<&'a str>,
    /// The name of a durable one.
    pub subscription: Option<&'a str>,
    pub selector: &'a str,
    pub browses: bool,
    /// Of `waybill_amqp10::extensions`.
    pub extensions: &'a [&'a str],
}

/// The broker's attach, unless it is a refusal.
#[derive(Clone)]
pub struct Answer {
    pub address: String,
    pub description: Option<Description>,
    pub max_payload_bytes: u64,
    extensions: Vec<String>,
}

#[derive(Default)]
pub(super) struct Link {
    pub handle: u32,
    pub role: Role,
    pub answer: Option<Answer>,
    pub is_detaching: bool,
    /// Why, once the broker has detached it.
    pub end: Option<Reason>,

    pub delivery_count: u32,
    pub credit: u32,
    pub is_draining: bool,
    pub unfinished: Option<Delivery>,
    pub inbox: Option<Delivery>,
}

impl Answer {
    pub(super) fn of(attach: &Attach<'_>) -> Option<Self> {
        let address = match attach.role {
            Role::Sender => attach.source.as_ref()?.address,
            Role::Receiver => match attach.target.as_ref()? {
                TargetOrCoordinator::Target(target) => target.address,
                TargetOrCoordinator::Coordinator(_) => None,
            },
        };
        Some(Self {
            address: address.unwrap_or_default().into(),
            description: Description::read(attach.properties),
            max_payload_bytes: attach.max_message_size.filter(|it| *it > 0).unwrap_or(u64::MAX),
            extensions: attach.offered_capabilities.0.iter().map(|it| it.to_string()).collect(),
        })
    }
}

impl Session {
    pub fn attach_sender(
        &mut self,
        address: &str,
        extensions: &[&str],
    ) -> Result<(LinkId, Answer)> {
        let target = Target { address: Some(address), ..Target::default() };
        self.attach_target(TargetOrCoordinator::Target(target), extensions)
    }

    pub(super) fn attach_coordinator(&mut self) -> Result<LinkId> {
        Ok(self.attach_target(TargetOrCoordinator::Coordinator(Coordinator::default()), &[])?.0)
    }

    pub fn attach_receiver(&mut self, terminus: Terminus<'_>) -> Result<(LinkId, Answer)> {
        let Terminus { address, subscription, selector, browses, extensions } = terminus;
        let filter = encoded(|out| {
            write_map(out, |out| {
                if !selector.is_empty() {
                    Symbol("selector").write(out);
                    write_described(descriptors::SELECTOR_FILTER, out);
                    selector.write(out);
                }
                usize::from(!selector.is_empty())
            })
        });
        let source = Source {
            address,
            dynamic: address.is_none(),
            durable: subscription.map(|_| KEEPS_UNSETTLED),
            expiry_policy: subscription.map(|_| NEVER),
            distribution_mode: browses.then_some(Symbol("copy")),
            filter: Item::of(&filter),
            ..Source::default()
        };
        self.attach(Attach {
            name: subscription.unwrap_or_default(),
            role: Role::Receiver,
            snd_settle_mode: browses.then_some(SENDS_SETTLED),
            source: (address.is_some() || subscription.is_none()).then_some(source),
            target: Some(TargetOrCoordinator::Target(Target::default())),
            desired_capabilities: Symbols(extensions.into()),
            ..Attach::default()
        })
    }

    /// Ends a durable subscription too.
    pub fn close_link(&mut self, id: LinkId) -> Result<()> {
        self.detach(id, true)
    }

    /// One that holds a message for the transaction stays until that has ended.
    pub fn detach(&mut self, id: LinkId, closed: bool) -> Result<()> {
        if self.transaction.as_mut().is_some_and(|it| it.postpone_detach(id, closed)) {
            return Ok(());
        }
        let link = self.link(id);
        if link.end.is_none() {
            link.is_detaching = true;
            let handle = link.handle;
            self.wire.send(&Detach { handle, closed, error: None }, &[])?;
            self.wait(|session| session.link(id).end.as_ref().map(drop))?;
        }
        self.forget(id);
        Ok(())
    }

    pub(super) fn link(&mut self, id: LinkId) -> &mut Link {
        self.links.get_mut(&id).expect("a link stays until its user detaches it")
    }

    /// Stops waiting if the broker ends the link, and fails with its reason.
    pub(super) fn wait_on<T>(
        &mut self,
        id: LinkId,
        mut found: impl FnMut(&mut Self) -> Option<T>,
    ) -> Result<T> {
        self.wait(|session| {
            found(session).map(Ok).or_else(|| session.link(id).end.clone().map(Err))
        })?
    }

    fn attach_target(
        &mut self,
        target: TargetOrCoordinator<'_>,
        extensions: &[&str],
    ) -> Result<(LinkId, Answer)> {
        self.attach(Attach {
            role: Role::Sender,
            source: Some(Source::default()),
            target: Some(target),
            initial_delivery_count: Some(0),
            desired_capabilities: Symbols(extensions.into()),
            ..Attach::default()
        })
    }

    fn attach(&mut self, attach: Attach<'_>) -> Result<(LinkId, Answer)> {
        self.last_link.0 += 1;
        let (id, own_name) = (self.last_link, format!("mqi-{}", self.last_link.0));
        let handle = self.free_handles.pop_first().unwrap_or(self.links.len() as u32);
        self.links.insert(id, Link { handle, role: attach.role, ..Link::default() });

        let name = if attach.name.is_empty() { &own_name } else { attach.name };
        let attach = Attach { name, handle, ..attach };
        let answer = (self.wire.send(&attach, &[]))
            .and_then(|()| self.wait_on(id, |session| session.link(id).answer.clone()))
            .inspect_err(|_| self.forget(id))?;
        let is_missing = |name: &&&str| !answer.extensions.iter().any(|it| it == **name);
        if let Some(missing) = attach.desired_capabilities.0.iter().find(is_missing) {
            self.detach(id, false)?;
            return Err(reason!(MQRC_FUNCTION_NOT_SUPPORTED, "the broker does not have {missing}"));
        }
        Ok((id, answer))
    }

    fn forget(&mut self, id: LinkId) {
        self.free_handles.extend(self.links.remove(&id).map(|link| link.handle));
    }
}
