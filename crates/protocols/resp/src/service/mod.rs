//! What spans Redis connections: who they are and what they listen to. Nothing of it is stored,
//! because all of it ends with its connection.

mod audience;
mod backlogs;
mod client;
mod info;

use std::collections::BTreeMap;
use std::sync::Arc;

use waybill_model::service::{self, Caller, Desk, Entries, Service, ServiceId};
use waybill_model::{Error, IfUnroutable, Limits, Message, MessageBuilder, Time};

use self::audience::Audience;
use self::backlogs::Backlogs;
use self::client::{Client, filter};
use crate::calls::{Call, Changed, Condition, Destination, Kind, client_id};
use crate::codec::{Version, Writer};
use crate::commands::Verb;
use crate::error::CommandError;
use crate::format;

pub fn new_service(limits: Arc<Limits>) -> Box<dyn Service> {
    Box::new(RedisService {
        clients: BTreeMap::new(),
        audience: Audience::default(),
        backlogs: Backlogs::new(limits.redis_max_backlog_bytes),
        started: Time::default(),
        connections_received: 0,
        commands_processed: 0,
    })
}

struct RedisService {
    /// By [`client_id`].
    clients: BTreeMap<u64, Client>,
    audience: Audience,
    backlogs: Backlogs,
    started: Time,
    connections_received: u64,
    commands_processed: u64,
}

impl Service for RedisService {
    fn id(&self) -> ServiceId {
        ServiceId::REDIS
    }

    fn start(&mut self, _: Entries, desk: &mut dyn Desk) {
        self.started = desk.now();
    }

    fn handle_call(
        &mut self,
        caller: Caller,
        call: service::Call,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        match call.message {
            Some(message) => self.publish(caller, message, desk),
            None => self.answer(caller, service::decode_call(&call.body, "Redis")?, desk),
        }
    }

    /// The engine removes its queue, and the bindings with that.
    fn handle_departure(&mut self, caller: Caller, desk: &mut dyn Desk) {
        if let Some(client) = self.clients.remove(&client_id(caller.connection)) {
            client.depart(&mut self.audience, desk);
        }
    }

    fn next_alarm(&self) -> Option<Time> {
        self.backlogs.next_alarm()
    }

    fn handle_time(&mut self, desk: &mut dyn Desk) {
        self.backlogs.handle_time(&self.clients, desk);
    }
}

impl RedisService {
    #[inline]
    fn publish(
        &mut self,
        caller: Caller,
        message: Message,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        let is_sharded = format::is_sharded(&message);
        self.note(caller, if is_sharded { Verb::Spublish } else { Verb::Publish }, desk)?;
        let bystanders = self.audience.bystanders(message.routing_key(), is_sharded);
        let published = desk.publish(Some(caller), message, IfUnroutable::Discard, None, true);
        // Numbers and errors are the same in both versions.
        let reply = encoded(Version::Resp2, |reply| match published {
            Ok(published) if published.is_refused => reply.error(CommandError::QueueFull),
            Ok(published) => _ = reply.integer(published.bindings.saturating_sub(bystanders)),
            Err(error) => reply.error(CommandError::Engine(error)),
        });
        desk.notify(caller, reply);
        Ok(())
    }

    fn answer(&mut self, caller: Caller, call: Call, desk: &mut dyn Desk) -> Result<(), Error> {
        let answer = match call {
            Call::Join { peer, local, profile } => {
                self.clients.insert(
                    client_id(caller.connection),
                    Client::new(caller, peer, local, profile, desk),
                );
                self.connections_received += 1;
                return Ok(());
            }
            Call::Describe(detail) => {
                return self.client(caller).map(|it| it.describe(detail, desk));
            }
            Call::Note(verb) => return self.note(caller, verb, desk),
            Call::Subscribe { kind, keys } => {
                self.backlogs.watch(desk.now());
                return self.change(caller, kind, &keys, Client::subscribe, desk);
            }
            Call::Unsubscribe { kind, keys } => {
                return self.change(caller, kind, &keys, Client::unsubscribe, desk);
            }
            Call::KillClients { selection, is_old_form } => {
                self.kill(caller, &selection, is_old_form, desk);
                return Ok(());
            }
            Call::CountReceivers(destinations) => {
                let counts = destinations.iter().map(|to| self.count_receivers(to, desk));
                service::encode(&counts.collect::<Vec<_>>())
            }
            Call::Channels { kind, pattern } => self.reply(caller, |reply| {
                let mut keys = self.audience.channels(kind, pattern.as_deref());
                keys.retain(|key| may_know_of(caller, kind, key, desk));
                reply.array(keys.len());
                keys.iter().for_each(|key| _ = reply.channel(key));
            }),
            Call::CountSubscribers { kind, keys } => self.reply(caller, |reply| {
                reply.array(2 * keys.len());
                for key in &keys {
                    let count = self.audience.subscribers(kind, key);
                    reply.channel(key).integer(if may_know_of(caller, kind, key, desk) {
                        count
                    } else {
                        0
                    });
                }
            }),
            Call::CountPatterns => {
                self.reply(caller, |reply| _ = reply.integer(self.audience.count(Kind::Pattern)))
            }
            Call::Info { sections } => {
                let port = self.client(caller)?.local.port();
                self.reply(caller, |reply| _ = reply.text(&self.info(&sections, port, desk.now())))
            }
            Call::ListClients(selection) => {
                let lines =
                    self.select(caller, &selection, desk).into_iter().map(|it| it.line(desk));
                self.reply(caller, |reply| _ = reply.text(&lines.collect::<String>()))
            }
        };
        desk.notify(caller, answer);
        Ok(())
    }

    #[inline]
    fn note(&mut self, caller: Caller, verb: Verb, desk: &dyn Desk) -> Result<(), Error> {
        self.commands_processed += 1;
        self.client(caller).map(|client| client.note(verb, desk.now()))
    }

    /// Stops at the first key that fails.
    fn change(
        &mut self,
        caller: Caller,
        kind: Kind,
        keys: &[Vec<u8>],
        step: impl Fn(&mut Client, Kind, &[u8], &mut Audience, &mut dyn Desk) -> Result<(), Error>,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        let client =
            self.clients.get_mut(&client_id(caller.connection)).ok_or_else(unknown_call)?;
        let mut done = 0;
        let result = keys.iter().try_for_each(|key| {
            step(client, kind, key, &mut self.audience, desk).map(|()| done += 1)
        });
        let refusal = result.err().map(|error| CommandError::Engine(error).to_string());
        let answer = service::encode(&Changed { done, refusal });
        let fence = format::fence(&answer, desk.now());
        if client.queue().is_none_or(|queue| desk.post(None, queue, fence).is_err()) {
            desk.notify(caller, answer);
        }
        Ok(())
    }

    fn count_receivers(
        &self,
        Destination { key, is_sharded }: &Destination,
        desk: &mut dyn Desk,
    ) -> u64 {
        let mut probe = MessageBuilder::default();
        format::begin(&mut probe, key, *is_sharded, desk.now());
        let bindings = desk.count_bindings(&probe.finish());
        bindings.saturating_sub(self.audience.bystanders(key, *is_sharded))
    }

    fn kill(
        &self,
        caller: Caller,
        selection: &[Condition],
        is_old_form: bool,
        desk: &mut dyn Desk,
    ) {
        let victims = self.select(caller, selection, desk);
        let reply = self.reply(caller, |reply| match (is_old_form, victims.len()) {
            (true, 0) => reply.error(CommandError::other("No such client")),
            (true, _) => reply.ok(),
            (false, count) => _ = reply.integer(count as u64),
        });
        // First, because the caller may be among them.
        desk.notify(caller, reply);
        victims.iter().for_each(|victim| desk.dismiss(victim.caller, Vec::new()));
    }

    /// A user sees only its own connections.
    fn select(&self, caller: Caller, selection: &[Condition], desk: &dyn Desk) -> Vec<&Client> {
        let mut clients: Vec<_> = match selection.first() {
            Some(Condition::IdAmong(ids)) => {
                ids.iter().filter_map(|id| self.clients.get(id)).collect()
            }
            _ => self.clients.values().collect(),
        };
        clients.retain(|client| {
            desk.user_of(client.caller) == desk.user_of(caller)
                && selection.iter().all(|condition| client.meets(condition, caller, desk))
        });
        clients
    }

    #[inline]
    fn client(&mut self, caller: Caller) -> Result<&mut Client, Error> {
        self.clients.get_mut(&client_id(caller.connection)).ok_or_else(unknown_call)
    }

    fn reply(&self, caller: Caller, write: impl FnOnce(&mut Writer<'_>)) -> Vec<u8> {
        encoded(
            self.clients
                .get(&client_id(caller.connection))
                .map(Client::version)
                .unwrap_or_default(),
            write,
        )
    }
}

/// A channel's name may itself be a secret, so a client hears only of those that it could listen to.
fn may_know_of(caller: Caller, kind: Kind, key: &[u8], desk: &dyn Desk) -> bool {
    desk.check_may_subscribe(caller, &filter(kind, key)).is_ok()
}

#[inline]
fn encoded(version: Version, write: impl FnOnce(&mut Writer<'_>)) -> Vec<u8> {
    let mut reply = Vec::new();
    write(&mut Writer::new(&mut reply, version));
    reply
}

/// Only a connection of another version of Waybill could make one.
fn unknown_call() -> Error {
    Error::Unsupported { what: "a call to service", name: "redis".into() }
}
