//! Permissions. Every protocol and the HTTP API come through here, with RabbitMQ's rules:
//! `docs/access.md` has the table.

use waybill_model::{Access, BindingSpec, Destination, Error, Message, Request, topic};

use crate::arguments::{ExchangeRules, QueueRules};
use crate::queue::Queue;
use crate::{ConnectionKey, Engine};

/// What permissions call the exchange without a name.
const DEFAULT_EXCHANGE: &str = "amq.default";

impl Engine {
    /// Declaring a queue is checked where its name is known, and whether it has to be made. So are
    /// a wildcard's queues, a read's streams and a branch's user.
    pub(crate) fn check_request(&self, who: ConnectionKey, request: &Request) -> Result<(), Error> {
        if self.connections[who].rights.are_unrestricted() {
            return Ok(());
        }
        match request {
            Request::DeclareExchange(spec) => {
                self.check_exchange(who, Access::Configure, &spec.name)?;
                ExchangeRules::read(spec)?.alternate.map_or(Ok(()), |alternate| {
                    self.check_exchange(who, Access::Read, &spec.name)?;
                    self.check_may_forward_to(who, &alternate)
                })
            }
            Request::DeleteExchange { name, .. } => {
                self.check_exchange(who, Access::Configure, name)
            }
            Request::InspectExchange { name } => (self.check_exchange(who, Access::Write, name))
                .or_else(|_| self.check_exchange(who, Access::Read, name))
                .or_else(|_| self.check_exchange(who, Access::Configure, name)),
            Request::InspectQueue { name }
            | Request::QueueStatus { name }
            | Request::OutlineQueue { name } => self.check_may_know_of(who, name),
            Request::DeleteQueue { name: queue, .. }
            | Request::SetPaused { queue, .. }
            | Request::ReleaseReserved { queue }
            | Request::SetOwner { queue, .. } => self.check_queue(who, Access::Configure, queue),
            Request::PurgeQueue { name: queue } | Request::Get { queue, .. } => {
                self.check_queue(who, Access::Read, queue)
            }
            Request::Consume(consume) => self.check_queue(who, Access::Read, &consume.queue),
            Request::Bind(spec) | Request::Rebind(spec) => {
                self.check_may_bind_to(who, spec)?;
                self.check_may_bind_from(who, &spec.exchange, &spec.key)
            }
            Request::Unbind(spec) => match &spec.destination {
                // A client may give up a subscription that it is no longer allowed.
                Destination::Queue(name) if self.is_own_subscription(who, name) => Ok(()),
                _ => (self.check_may_bind_to(who, spec))
                    .and_then(|()| self.check_may_bind_from(who, &spec.exchange, &spec.key)),
            },
            Request::Move(wanted) => {
                self.check_queue(who, Access::Read, &wanted.queue)?;
                let mut targets = wanted.messages.iter().filter_map(|moved| moved.to.as_ref());
                targets.try_for_each(|(queue, _)| self.check_may_send_to(who, queue))
            }
            Request::DeclareQueue(_)
            | Request::EnsureQueue(_)
            | Request::DeclareReplies { .. }
            | Request::ConsumeMatching(_)
            | Request::SurviveErrors
            | Request::RequireDurability
            | Request::RefuseSingly
            | Request::Join { .. }
            | Request::Branch { .. }
            | Request::DeclareSubscription(_)
            | Request::ConsumeReplies(_)
            | Request::OpenChannel
            | Request::CloseChannel
            | Request::Barrier
            | Request::Sync
            | Request::FailOnRefusal
            | Request::PublishToAllOrFail
            | Request::Cancel(_)
            | Request::SetPrefetch(_)
            | Request::Recover
            | Request::Commit(_)
            | Request::Rollback(_)
            | Request::Prepare { .. }
            | Request::CommitPrepared { .. }
            | Request::ListPrepared
            | Request::Read(_)
            | Request::SetPolicy(_)
            | Request::ClearPolicy { .. } => Ok(()),
        }
    }

    /// Whether it is that user's, or may do anything in the virtual host.
    pub(crate) fn may_act_for(&self, who: ConnectionKey, user: &str) -> bool {
        let connection = &self.connections[who];
        *connection.client.user == *user || connection.rights.are_unrestricted()
    }

    #[inline]
    pub(crate) fn check_may_publish(
        &self,
        who: ConnectionKey,
        message: &Message,
    ) -> Result<(), Error> {
        if self.connections[who].rights.are_unrestricted() {
            return Ok(());
        }
        let keys = message.copy_keys().map(|copy| copy.key).chain([message.routing_key()]);
        self.check_may_write(who, &String::from_utf8_lossy(message.exchange()), keys)
    }

    pub(crate) fn check_may_declare_queue(
        &self,
        who: ConnectionKey,
        name: &str,
        rules: &QueueRules,
    ) -> Result<(), Error> {
        self.check_queue(who, Access::Configure, name)?;
        let forwarding = rules.stream.as_ref().and_then(|rules| rules.forwarding.as_ref());
        if rules.dead_letter_exchange.is_some() || forwarding.is_some() {
            self.check_queue(who, Access::Read, name)?;
        }
        forwarding.map_or(Ok(()), |to| self.check_may_forward_to(who, &to.exchange))?;
        self.check_may_dead_letter(who, rules)
    }

    /// Or a queue could publish where its user may not.
    pub(crate) fn check_may_dead_letter(
        &self,
        who: ConnectionKey,
        rules: &QueueRules,
    ) -> Result<(), Error> {
        let Some(exchange) = &rules.dead_letter_exchange else { return Ok(()) };
        match &rules.dead_letter_key {
            Some(key) => self.check_may_write(who, exchange, [key.as_bytes()].into_iter()),
            // Its dead letters keep their own keys, which could be any.
            None => self.check_may_forward_to(who, exchange),
        }
    }

    pub(crate) fn check_may_bind_from(
        &self,
        who: ConnectionKey,
        exchange: &str,
        key: &[u8],
    ) -> Result<(), Error> {
        self.check_exchange(who, Access::Read, exchange)?;
        self.check_topic(who, Access::Read, exchange, key)
    }

    fn check_may_bind_to(&self, who: ConnectionKey, spec: &BindingSpec) -> Result<(), Error> {
        match &spec.destination {
            Destination::Queue(name) => self.check_queue(who, Access::Write, name),
            Destination::Exchange(name) => self.check_may_forward_to(who, name),
        }
    }

    /// What the broker passes on is published there, under whatever key it has.
    fn check_may_forward_to(&self, who: ConnectionKey, exchange: &str) -> Result<(), Error> {
        self.check_exchange(who, Access::Write, exchange)?;
        // The default exchange leads to every subscription's queue, and so to any topic.
        let of_topics = if exchange.is_empty() { topic::EXCHANGE } else { exchange };
        let is_allowed = self.connections[who].rights.allow_every_topic(Access::Write, of_topics);
        self.refuse_topic_unless(is_allowed, who, Access::Write, (of_topics, b"#"))
    }

    fn check_may_write<'a>(
        &self,
        who: ConnectionKey,
        exchange: &str,
        mut keys: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), Error> {
        if exchange.is_empty() {
            return keys
                .try_for_each(|key| self.check_may_send_to(who, &String::from_utf8_lossy(key)));
        }
        self.check_exchange(who, Access::Write, exchange)?;
        keys.try_for_each(|key| self.check_topic(who, Access::Write, exchange, key))
    }

    /// The default exchange leads to every queue, so the right to just one queue is enough too.
    fn check_may_send_to(&self, who: ConnectionKey, queue: &str) -> Result<(), Error> {
        let is_hidden = self.is_hidden(who, Access::Write, queue);
        self.refuse_unless(!is_hidden, who, Access::Write, ("queue", queue))?;
        if self.connections[who].rights.allow(Access::Write, queue) {
            return Ok(());
        }
        self.check_exchange(who, Access::Write, DEFAULT_EXCHANGE)
    }

    pub(crate) fn may_use_queue(&self, who: ConnectionKey, access: Access, name: &str) -> bool {
        match access {
            Access::Write => self.check_may_send_to(who, name).is_ok(),
            Access::Read | Access::Configure => self.allows_queue(who, access, name),
        }
    }

    pub(crate) fn check_may_know_of(&self, who: ConnectionKey, name: &str) -> Result<(), Error> {
        if self.queue_named(name).is_some_and(|queue| queue.purpose.is_for_replies()) {
            return Ok(());
        }
        (self.check_may_send_to(who, name))
            .or_else(|_| self.check_queue(who, Access::Read, name))
            .or_else(|_| self.check_queue(who, Access::Configure, name))
    }

    fn check_queue(&self, who: ConnectionKey, access: Access, name: &str) -> Result<(), Error> {
        let is_allowed =
            self.allows_queue(who, access, name) || self.is_own_subscription(who, name);
        self.refuse_unless(is_allowed, who, access, ("queue", name))
    }

    /// For a service, with a name that is the client's choice.
    pub(crate) fn check_may_read(&self, who: ConnectionKey, name: &str) -> Result<(), Error> {
        let is_own =
            self.queue_named(name).is_some_and(|it| it.is_subscription && it.owner == Some(who));
        self.refuse_unless(
            is_own || self.allows_queue(who, Access::Read, name),
            who,
            Access::Read,
            ("queue", name),
        )
    }

    fn allows_queue(&self, who: ConnectionKey, access: Access, name: &str) -> bool {
        !self.is_hidden(who, access, name) && self.connections[who].rights.allow(access, name)
    }

    fn check_exchange(&self, who: ConnectionKey, access: Access, name: &str) -> Result<(), Error> {
        let name = if name.is_empty() { DEFAULT_EXCHANGE } else { name };
        let is_allowed = self.connections[who].rights.allow(access, name);
        self.refuse_unless(is_allowed, who, access, ("exchange", name))
    }

    fn check_topic(
        &self,
        who: ConnectionKey,
        access: Access,
        exchange: &str,
        key: &[u8],
    ) -> Result<(), Error> {
        let is_allowed = self.connections[who].rights.allow_topic(access, exchange, key);
        self.refuse_topic_unless(is_allowed, who, access, (exchange, key))
    }

    fn refuse_topic_unless(
        &self,
        is_allowed: bool,
        who: ConnectionKey,
        access: Access,
        (exchange, key): (&str, &[u8]),
    ) -> Result<(), Error> {
        // As in RabbitMQ, the keys of other kinds of exchange are no topics.
        let has_no_topics =
            || self.exchange(exchange).is_ok_and(|key| !self.exchanges[key].is_topic());
        if is_allowed || has_no_topics() {
            return Ok(());
        }
        Err(Error::TopicRefused {
            access,
            topic: String::from_utf8_lossy(key).chars().take(255).collect(),
            exchange: self.resource("exchange", exchange).into(),
            user: self.connections[who].client.user.to_string(),
        })
    }

    /// A subscription may hold any topic, and passes on whatever is put into it as if that had been
    /// published. Who made it does not matter, since other users can join it or take it over.
    fn is_hidden(&self, who: ConnectionKey, access: Access, name: &str) -> bool {
        let rights = &self.connections[who].rights;
        let is_foreign_subscription = |queue: &Queue| {
            queue.is_subscription && !queue.purpose.is_for_replies() && queue.owner != Some(who)
        };
        self.queue_named(name).is_some_and(is_foreign_subscription)
            && (rights.restrict_topics()
                || (access != Access::Configure && !rights.allow(access, topic::EXCHANGE)))
    }

    /// A service sees to it that a client reaches only its own session.
    fn is_own_subscription(&self, who: ConnectionKey, name: &str) -> bool {
        self.queue_named(name).is_some_and(|queue| {
            queue.is_subscription && (queue.owner == Some(who) || self.services.is_one_running())
        })
    }

    fn queue_named(&self, name: &str) -> Option<&Queue> {
        self.queues_by_name.get(name.as_bytes()).map(|&key| &*self.queues[key])
    }

    fn refuse_unless(
        &self,
        is_allowed: bool,
        who: ConnectionKey,
        access: Access,
        (kind, name): (&'static str, &str),
    ) -> Result<(), Error> {
        if is_allowed {
            return Ok(());
        }
        let user = self.connections[who].client.user.to_string();
        Err(Error::AccessRefused { access, resource: self.resource(kind, name).into(), user })
    }
}
