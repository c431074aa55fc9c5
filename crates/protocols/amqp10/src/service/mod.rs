//! All that AMQP 1.0 keeps beyond one connection: container ids, subscriptions, dynamic queues, and
//! links that can be resumed. Other links never call here.

mod containers;
mod nodes;
mod resumable;
mod stored;
mod subscriptions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use waybill_model::service::{self, Caller, Desk, Entries, Service, ServiceId};
use waybill_model::{Error, HolderId, Limits, Message, Request, Time};

use self::containers::Containers;
use self::nodes::Nodes;
use self::resumable::Resumables;
use self::stored::{Key, LinkId};
use self::subscriptions::Subscriptions;
use crate::calls::{Attach, Attached, Call, Node, Notice};

struct AmqpService {
    identity: Option<u64>,
    containers: Containers,
    links: BTreeMap<Caller, Link>,
    /// Those that outlast their connection, of which only one of a name can be attached.
    lasting: BTreeMap<LinkId, Caller>,
    /// Those of bridges, of which a message has been refused that the later ones must not overtake.
    stalled: BTreeSet<Caller>,
    resumables: Resumables,
    subscriptions: Subscriptions,
    nodes: Nodes,
}

#[derive(Default)]
struct Link {
    id: Option<LinkId>,
    holder: Option<HolderId>,
    subscription: Option<String>,
    /// It has named no source, which is how a client comes to unsubscribe.
    is_lookup: bool,
    dynamic_queue: Option<String>,
}

pub fn new_service(limits: Arc<Limits>) -> Box<dyn Service> {
    Box::new(AmqpService {
        identity: None,
        containers: Containers::default(),
        links: BTreeMap::new(),
        lasting: BTreeMap::new(),
        stalled: BTreeSet::new(),
        resumables: Resumables::new(limits.max_channels_per_user),
        subscriptions: Subscriptions::default(),
        nodes: Nodes::default(),
    })
}

impl AmqpService {
    fn handle(
        &mut self,
        caller: Caller,
        call: Call,
        message: Option<Message>,
        desk: &mut dyn Desk,
    ) -> Result<Option<Notice>, Error> {
        let holder = self.links.get(&caller).and_then(|link| link.holder);
        Ok(Some(match call {
            Call::Open { container, claim, nonce } => {
                match self.containers.enter(caller, container, claim, desk) {
                    true => Notice::Opened(*self.identity.get_or_insert_with(|| {
                        desk.put(Key::Identity.encode(), service::encode(&nonce));
                        nonce
                    })),
                    false => Notice::ContainerInUse,
                }
            }
            Call::Attach(attach) => Notice::Attached(self.attach(caller, *attach, desk)?),
            Call::Send { .. } if self.stalled.contains(&caller) => return Err(Error::Refused),
            Call::Send { tag, needs_route, in_order } => {
                let message = message.ok_or(Error::Abandoned)?;
                let sent =
                    self.resumables.send(caller, holder.zip(tag), message, needs_route, desk);
                self.stalled.extend((in_order && sent.is_err()).then_some(caller));
                sent?
            }
            Call::StartOver => {
                self.stalled.remove(&caller);
                return Ok(None);
            }
            Call::Forget(tags) => {
                holder.inspect(|&holder| self.resumables.forget(holder, tags, desk));
                return Ok(None);
            }
            Call::Close => self.close(caller, desk).map(|()| Notice::Done)?,
        }))
    }

    /// After an error the link leaves like any other.
    fn attach(
        &mut self,
        caller: Caller,
        attach: Attach,
        desk: &mut dyn Desk,
    ) -> Result<Attached, Error> {
        let Attach { name, kept_seconds, node, mut consume, accepted } = attach;
        if let (Node::Plain, Some(consume)) = (&node, &consume) {
            desk.check_may_read(caller, &consume.queue)?;
        }
        let container = self.containers.name_of(caller).ok_or(Error::Abandoned)?.to_owned();
        let lasts =
            kept_seconds.is_some() || matches!(&node, Node::Subscription(it) if it.is_durable);
        let id =
            lasts.then(|| LinkId::of(desk.user_of(caller), &container, &name, consume.is_some()));
        if let Some(id) = id {
            // Its earlier connection may not yet be known to be dead.
            if let Some(&earlier) = self.lasting.get(&id) {
                if consume.as_ref().is_some_and(|it| it.exclusive) {
                    return Err(Error::InUse(desk.resource("link", &name)));
                }
                desk.evict(earlier, service::encode(&Notice::Stolen));
                self.leave(earlier, desk);
            }
            self.lasting.insert(id, caller);
        }
        let link = self.links.entry(caller).or_insert(Link { id, ..Link::default() });

        let mut attached = Attached::default();
        match node {
            Node::Plain => {}
            Node::Subscription(wanted) => {
                link.is_lookup = wanted.terms.is_none();
                let (queue, terms) = self.subscriptions.join(caller, &container, wanted, desk)?;
                consume.iter_mut().for_each(|consume| consume.queue.clone_from(&queue));
                (link.subscription, attached.terms) = (Some(queue), Some(terms));
            }
            Node::Dynamic(queue, lifetime) => {
                match lifetime {
                    Some(lifetime) => self.nodes.make(caller, queue.clone(), lifetime, desk)?,
                    None => self.nodes.join(caller, &queue, consume.is_some(), desk)?,
                }
                link.dynamic_queue = Some(queue);
            }
        }

        match (id, kept_seconds) {
            (Some(id), Some(seconds)) => {
                link.holder = Some(self.resumables.resume(caller, id, seconds, desk)?)
            }
            (Some(id), None) => self.resumables.end(id, desk),
            (None, _) => {}
        }
        match (consume, link.holder) {
            (Some(consume), Some(holder)) => {
                desk.acknowledge_reserved(holder, &accepted.into_iter().collect());
                attached.reserved = desk.consume_as(caller, consume, holder)?
            }
            (Some(consume), None) => drop(desk.request(caller, Request::Consume(consume))?),
            (None, Some(holder)) => attached.remembered = self.resumables.accepted_by(holder),
            (None, None) => {}
        }
        Ok(attached)
    }

    fn close(&mut self, caller: Caller, desk: &mut dyn Desk) -> Result<(), Error> {
        let Some(link) = self.leave(caller, desk) else { return Ok(()) };
        link.id.inspect(|&id| self.resumables.end(id, desk));
        match link.subscription {
            Some(queue)
                if !self.subscriptions.end_if_free(caller, &queue, desk) && link.is_lookup =>
            {
                Err(Error::InUse(desk.resource("subscription", &queue)))
            }
            _ => Ok(()),
        }
    }

    fn leave(&mut self, caller: Caller, desk: &mut dyn Desk) -> Option<Link> {
        let link = self.links.remove(&caller)?;
        if let Some(id) = link.id {
            self.lasting.remove(&id);
            self.resumables.suspend(id, desk.now());
        }
        link.subscription.iter().for_each(|queue| self.subscriptions.leave(queue, desk));
        link.dynamic_queue.iter().for_each(|queue| self.nodes.leave(caller, queue, desk));
        Some(link)
    }

    fn restore(&mut self, key: &[u8], value: &[u8], desk: &mut dyn Desk) -> Option<()> {
        match service::decode(key)? {
            Key::Identity => self.identity = service::decode(value),
            Key::Subscription(queue) => {
                self.subscriptions.restore(queue, service::decode(value)?, desk)
            }
            Key::Link(id) => self.resumables.restore(id, service::decode(value)?, desk),
            Key::Accepted(holder, tag) => self.resumables.remember(holder, tag, desk),
        }
        Some(())
    }
}

impl Service for AmqpService {
    fn id(&self) -> ServiceId {
        ServiceId::AMQP_1_0
    }

    fn start(&mut self, entries: Entries, desk: &mut dyn Desk) {
        for (key, value) in entries {
            self.restore(&key, &value, desk);
        }
        self.resumables.end_orphans(desk);
    }

    fn handle_call(
        &mut self,
        caller: Caller,
        call: service::Call,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        let asked = service::decode_call(&call.body, "AMQP 1.0")?;
        let notice = self.handle(caller, asked, call.message, desk)?;
        notice.inspect(|notice| desk.tell(caller, notice));
        Ok(())
    }

    fn handle_departure(&mut self, caller: Caller, desk: &mut dyn Desk) {
        self.leave(caller, desk);
        self.containers.leave(caller);
        self.stalled.remove(&caller);
    }

    fn next_alarm(&self) -> Option<Time> {
        [self.resumables.next_expiry(), self.nodes.next_look()].into_iter().flatten().min()
    }

    fn handle_time(&mut self, desk: &mut dyn Desk) {
        self.resumables.expire(desk);
        self.nodes.look(desk);
    }
}
