//! One connection as the service knows it, with its queue and that queue's bindings.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use waybill_model::service::{Caller, Desk};
use waybill_model::topic::{Filter, Syntax};
use waybill_model::{Consume, Error, QueueSpec, Request, Table, Time, Value};

use super::audience::Audience;
use crate::calls::{ClientType, Condition, Detail, Kind, Profile, client_id};
use crate::codec::Version;
use crate::commands::Verb;
use crate::patterns;

/// A subscription's key is held by its connection, by its `Client` and by the audience.
const KEY_COPIES: usize = 3;

/// What each copy takes besides the key.
const ENTRY_BYTES: usize = 48;

/// What a level of a pattern takes in the connection's tree and in the audience's.
const PATTERN_LEVEL_BYTES: usize = 700;

pub struct Client {
    pub caller: Caller,
    peer: SocketAddr,
    pub local: SocketAddr,
    profile: Profile,
    joined: Time,
    last_command: Option<Verb>,
    last_heard: Time,
    /// From its first subscription on.
    queue: Option<String>,
    /// By kind.
    keys: [BTreeSet<Box<[u8]>>; 3],
}

impl Client {
    /// The number of connections has a limit of its own, so there is always room for one.
    pub fn new(
        caller: Caller,
        peer: SocketAddr,
        local: SocketAddr,
        profile: Profile,
        desk: &mut dyn Desk,
    ) -> Self {
        desk.reserve_regardless(client_bytes(&profile));
        let (joined, keys) = (desk.now(), Default::default());
        Self {
            caller,
            peer,
            local,
            profile,
            joined,
            last_command: None,
            last_heard: joined,
            queue: None,
            keys,
        }
    }

    pub fn describe(&mut self, detail: Detail, desk: &mut dyn Desk) {
        desk.release(client_bytes(&self.profile));
        self.profile.set(detail);
        desk.reserve_regardless(client_bytes(&self.profile));
    }

    #[inline]
    pub fn note(&mut self, verb: Verb, now: Time) {
        (self.last_command, self.last_heard) = (Some(verb), now);
    }

    fn id(&self) -> u64 {
        client_id(self.caller.connection)
    }

    pub fn version(&self) -> Version {
        self.profile.version
    }

    pub fn queue(&self) -> Option<&str> {
        self.queue.as_deref()
    }

    pub fn is_subscriber(&self) -> bool {
        self.keys.iter().any(|keys| !keys.is_empty())
    }

    pub fn subscribe(
        &mut self,
        kind: Kind,
        key: &[u8],
        audience: &mut Audience,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        if self.keys[kind as usize].contains(key) {
            return Ok(());
        }
        // So that a refused client is left without a queue.
        desk.check_may_subscribe(self.caller, &filter(kind, key))?;
        let binding = filter(kind, key).binding_to(self.ensure_queue(desk)?);
        let size_bytes = subscription_bytes(kind, key);
        desk.reserve(size_bytes)?;
        // A twin's binding is the same one, and binding again changes nothing.
        desk.request(self.caller, Request::Bind(binding))
            .inspect_err(|_| desk.release(size_bytes))?;
        self.keys[kind as usize].insert(key.into());
        audience.add(kind, key, self.has_twin(kind, key));
        Ok(())
    }

    pub fn unsubscribe(
        &mut self,
        kind: Kind,
        key: &[u8],
        audience: &mut Audience,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        let Some(queue) = self.queue().filter(|_| self.keys[kind as usize].contains(key)) else {
            return Ok(());
        };
        if !self.has_twin(kind, key) {
            desk.request(self.caller, Request::Unbind(filter(kind, key).binding_to(queue)))?;
        }
        self.keys[kind as usize].remove(key);
        self.strike_off(kind, key, audience, desk);
        Ok(())
    }

    pub fn depart(mut self, audience: &mut Audience, desk: &mut dyn Desk) {
        for kind in Kind::ALL {
            for key in std::mem::take(&mut self.keys[kind as usize]) {
                self.strike_off(kind, &key, audience, desk);
            }
        }
        desk.release(client_bytes(&self.profile));
    }

    fn strike_off(&self, kind: Kind, key: &[u8], audience: &mut Audience, desk: &mut dyn Desk) {
        audience.remove(kind, key, self.has_twin(kind, key));
        desk.release(subscription_bytes(kind, key));
    }

    /// Whether it has this channel as a shard channel too, or the other way round.
    fn has_twin(&self, kind: Kind, key: &[u8]) -> bool {
        match kind {
            Kind::Channel => self.keys[Kind::Shard as usize].contains(key),
            Kind::Shard => self.keys[Kind::Channel as usize].contains(key),
            Kind::Pattern => false,
        }
    }

    fn ensure_queue(&mut self, desk: &mut dyn Desk) -> Result<&str, Error> {
        if self.queue.is_none() {
            let name = format!("amq.redis.{}", self.id());
            // The answers to its subscriptions pass through it, and must not expire or be dropped.
            let arguments = Table::from([("x-ignore-policies", Value::Bool(true))]);
            let spec = QueueSpec {
                name: name.clone(),
                exclusive: true,
                arguments,
                ..QueueSpec::default()
            };
            desk.ensure_queue(self.caller, spec)?;
            let consume = Consume {
                tag: name.clone(),
                queue: name.clone(),
                auto_ack: true,
                ..Consume::default()
            };
            desk.request(self.caller, Request::Consume(consume))
                .inspect_err(|_| desk.delete_queue(&name))?;
            self.queue = Some(name);
        }
        Ok(self.queue().unwrap_or_default())
    }

    pub fn meets(&self, condition: &Condition, asker: Caller, desk: &dyn Desk) -> bool {
        match condition {
            Condition::IdAmong(ids) => ids.binary_search(&self.id()).is_ok(),
            Condition::NotCaller => self.caller != asker,
            Condition::Type(ClientType::Normal) => !self.is_subscriber(),
            Condition::Type(ClientType::Subscriber) => self.is_subscriber(),
            Condition::Type(ClientType::Replication) => false,
            Condition::User(user) => desk.user_of(self.caller) == user,
            Condition::Peer(address) => self.peer.to_string() == *address,
            Condition::Local(address) => self.local.to_string() == *address,
            Condition::AgeAtLeast { seconds } => seconds_since(self.joined, desk.now()) >= *seconds,
        }
    }

    /// Its line of `CLIENT LIST`. The fields with fixed values are there because clients expect them.
    pub fn line(&self, desk: &dyn Desk) -> String {
        let (id, peer, local) = (self.id(), self.peer, self.local);
        let Profile { version, database, name, library, library_version } = &self.profile;
        let [age, idle] =
            [self.joined, self.last_heard].map(|then| seconds_since(then, desk.now()));
        let [channels, patterns, shards] = Kind::ALL.map(|kind| self.keys[kind as usize].len());
        let flags = if self.is_subscriber() { 'P' } else { 'N' };
        let command = self.last_command.map_or("NULL", |verb| verb.spec().name);
        // A certificate's name may have spaces, which divide the fields here.
        let user =
            desk.user_of(self.caller).replace(|c: char| c.is_whitespace() || c.is_control(), "_");
        format!(
            "id={id} addr={peer} laddr={local} name={name} age={age} idle={idle} \
             flags={flags} db={database} sub={channels} psub={patterns} ssub={shards} \
             multi=-1 qbuf=0 qbuf-free=0 argv-mem=0 obl=0 oll=0 omem=0 tot-mem=0 cmd={command} \
             user={user} resp={} lib-name={library} lib-ver={library_version}\n",
            *version as u8
        )
    }
}

pub fn seconds_since(then: Time, now: Time) -> u64 {
    now.millis_since(then) / 1000
}

pub fn filter(kind: Kind, key: &[u8]) -> Filter {
    match kind {
        Kind::Channel | Kind::Shard => Filter { syntax: Syntax::Exact, key: key.to_vec() },
        Kind::Pattern => patterns::filter(key),
    }
}

fn client_bytes(Profile { name, library, library_version, .. }: &Profile) -> usize {
    size_of::<Client>() + name.len() + library.len() + library_version.len()
}

/// Without its binding, which the engine counts.
fn subscription_bytes(kind: Kind, key: &[u8]) -> usize {
    let levels = if kind == Kind::Pattern { patterns::filter(key).tokens().count() } else { 0 };
    KEY_COPIES * (ENTRY_BYTES + key.len()) + levels * PATTERN_LEVEL_BYTES
}
