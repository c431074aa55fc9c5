//! Whether a command may run now, and what it then does.

use waybill_model::topic::{Filter, respelled};
use waybill_model::{Effects, Message};

use super::{Awaited, RespConnection, catalog, client, submit};
use crate::calls::{Call, Condition, Kind};
use crate::codec::{Arguments, Request, Version};
use crate::commands::{Verb, is_word};
use crate::error::{CommandError, ProtocolError, quoted};
use crate::patterns;

impl RespConnection {
    /// Runs it, or holds it until its turn.
    #[inline]
    pub(super) fn offer(&mut self, mut request: Request, effects: &mut Effects) {
        self.speaks_redis |= request.verb.is_some();
        let admitted = self.admit(&request);
        let is_pipelined = admitted.is_ok() && request.message.is_some();
        if matches!(self.awaited, Awaited::Publishes(_)) && !is_pipelined {
            self.held = Some(request.into());
            return;
        }
        if self.identity.can_open() && admitted.as_ref().is_ok_and(|verb| verb.needs_virtual_host())
        {
            self.held = Some(request.into());
            return self.open(effects);
        }
        let result = admitted.and_then(|verb| match request.message.take() {
            Some(message) => self.publish(message, effects),
            None => self.run(verb, &mut request.arguments, effects),
        });
        if let Err(error) = result {
            self.refuse(&request, &error, effects);
        }
        self.reader.recycle(request.arguments);
    }

    /// The checks come in Redis's order, which decides the error where several apply.
    #[inline]
    fn admit(&self, request: &Request) -> Result<Verb, CommandError> {
        let is_restricted = self.is_restricted();
        let Some(verb) = request.verb else {
            let name = request.arguments.at(0);
            return Err(match is_restricted {
                true => CommandError::Subscribed(quoted(&name.to_ascii_lowercase())),
                false => CommandError::UnknownCommand(quoted(name)),
            });
        };
        let verb = verb.resolve(&request.arguments)?;
        if !self.identity.is_logged_in() && !verb.is_allowed_before_login() {
            return Err(CommandError::NotLoggedIn);
        }
        if is_restricted && !verb.is_allowed_while_subscribed() {
            return Err(CommandError::Subscribed(quoted(verb.spec().name.as_bytes())));
        }
        let steers =
            matches!(verb, Verb::Multi | Verb::Exec | Verb::Discard | Verb::Quit | Verb::Reset);
        if self.transaction.is_some() && !verb.publishes() && !steers {
            return Err(CommandError::NotInTransaction(verb.spec().name));
        }
        Ok(verb)
    }

    #[inline]
    fn is_restricted(&self) -> bool {
        self.profile.version == Version::Resp2 && !self.subscriptions.is_empty()
    }

    #[cold]
    fn refuse(&mut self, request: &Request, error: &CommandError, effects: &mut Effects) {
        // A web page can make a browser send a request here, with commands in its body.
        if ["post", "host:"].iter().any(|word| is_word(request.arguments.at(0), word)) {
            let cause = "an HTTP request came to the Redis port".into();
            return self.drop_client(cause, Vec::new(), effects);
        }
        // Nor may any other protocol be read on, until some line in it happens to be a command.
        if request.is_inline && !self.speaks_redis {
            let error = ProtocolError::Foreign(quoted(request.arguments.at(0)));
            return self.fail(format!("Protocol error: {error}"), effects);
        }
        // As in Redis, a second MULTI is the one mistake that leaves the transaction usable.
        let is_nested = request.verb == Some(Verb::Multi) && request.arguments.len() == 1;
        if let Some(transaction) = self.transaction.as_mut().filter(|_| !is_nested) {
            transaction.spoil();
        }
        self.reply(effects).error(error);
    }

    #[inline]
    fn publish(&mut self, message: Message, effects: &mut Effects) -> Result<(), CommandError> {
        if let Some(transaction) = &mut self.transaction {
            transaction.add(message, &self.limits, effects)?;
            self.reply(effects).simple("QUEUED");
            return Ok(());
        }
        submit(Vec::new(), Some(message), effects);
        self.awaited = match self.awaited {
            Awaited::Publishes(count) => Awaited::Publishes(count + 1),
            _ => Awaited::Publishes(1),
        };
        Ok(())
    }

    fn run(
        &mut self,
        verb: Verb,
        words: &mut Arguments,
        effects: &mut Effects,
    ) -> Result<(), CommandError> {
        self.tell(&Call::Note(verb), effects);
        match verb {
            // Any other publish has a message.
            Verb::Publish | Verb::Spublish => {
                return Err(CommandError::ChannelTooLong(words.at(1).len()));
            }
            Verb::Subscribe | Verb::Unsubscribe => {
                self.change(verb, Kind::Channel, words, effects)?
            }
            Verb::Psubscribe | Verb::Punsubscribe => {
                self.change(verb, Kind::Pattern, words, effects)?
            }
            Verb::Ssubscribe | Verb::Sunsubscribe => {
                self.change(verb, Kind::Shard, words, effects)?
            }
            Verb::PubsubChannels => self.ask(&channels(Kind::Channel, words)?, effects),
            Verb::PubsubShardChannels => self.ask(&channels(Kind::Shard, words)?, effects),
            Verb::PubsubNumSub => self.ask(&subscribers(Kind::Channel, words), effects),
            Verb::PubsubShardNumSub => self.ask(&subscribers(Kind::Shard, words), effects),
            Verb::PubsubNumPat => self.ask(&Call::CountPatterns, effects),

            Verb::Multi => self.multi(effects)?,
            Verb::Exec => self.exec(effects)?,
            Verb::Discard => self.discard(effects)?,

            Verb::Hello => self.hello(words, effects)?,
            Verb::Auth => self.auth(words, effects)?,
            Verb::Reset => self.reset(effects),
            Verb::Quit => self.close(b"+OK\r\n".into(), effects),
            Verb::Ping => self.ping(words, effects)?,
            Verb::Echo => _ = self.reply(effects).bulk(words.at(1)),
            Verb::FlushDb | Verb::FlushAll => self.flush(words, effects)?,
            Verb::Info => {
                let sections = words.starting_at(1).map(<[u8]>::to_vec).collect();
                self.ask(&Call::Info { sections }, effects);
            }

            Verb::Select => self.select(words.at(1), effects)?,
            Verb::ClientId => _ = self.reply(effects).integer(self.id),
            Verb::ClientSetName => self.set_name(words.at(2), effects)?,
            Verb::ClientGetName => self.get_name(effects),
            Verb::ClientSetInfo => self.set_info(words.at(2), words.at(3), effects)?,
            Verb::ClientInfo => {
                self.ask(&Call::ListClients(vec![Condition::IdAmong(vec![self.id])]), effects);
            }
            Verb::ClientList => self.ask(&client::list(words)?, effects),
            Verb::ClientKill => self.ask(&client::kill(words)?, effects),

            Verb::Command | Verb::CommandInfo => catalog::info(words, &mut self.reply(effects)),
            Verb::CommandCount => catalog::count(&mut self.reply(effects)),
            Verb::CommandDocs => catalog::docs(words, &mut self.reply(effects)),
            Verb::CommandList => catalog::list(words, &mut self.reply(effects))?,
            Verb::CommandGetKeys | Verb::CommandGetKeysAndFlags => {
                return Err(catalog::keys(words));
            }
            Verb::Pubsub
            | Verb::PubsubHelp
            | Verb::Client
            | Verb::ClientHelp
            | Verb::CommandHelp => {
                catalog::help(verb, &mut self.reply(effects));
            }
        }
        Ok(())
    }

    fn ping(&self, words: &Arguments, effects: &mut Effects) -> Result<(), CommandError> {
        let mut reply = self.reply(effects);
        match words.get(1) {
            _ if words.len() > 2 => return Err(CommandError::Arity(Verb::Ping.spec().name)),
            text if self.is_restricted() => {
                reply.array(2).bulk("pong").bulk(text.unwrap_or_default())
            }
            Some(text) => reply.bulk(text),
            None => reply.simple("PONG"),
        };
        Ok(())
    }

    /// There are no keys to remove, and a queue is not one.
    fn flush(&self, words: &Arguments, effects: &mut Effects) -> Result<(), CommandError> {
        let is_mode = |word| is_word(word, "async") || is_word(word, "sync");
        if words.len() > 2 || !words.get(1).is_none_or(is_mode) {
            return Err(CommandError::Syntax);
        }
        self.reply(effects).ok();
        Ok(())
    }
}

fn channels(kind: Kind, words: &Arguments) -> Result<Call, CommandError> {
    if words.len() > 3 {
        return Err(CommandError::Other(format!(
            "unknown subcommand or wrong number of arguments for {}. Try PUBSUB HELP.",
            quoted(words.at(1))
        )));
    }
    let pattern = words.get(2).map(respelled);
    if let Some(pattern) = &pattern {
        // It is matched on the engine's thread, so it may cost no more than a subscription's.
        let binding = patterns::filter(pattern).binding_to("");
        Filter::of_binding(&binding.key, &binding.arguments)?;
    }
    Ok(Call::Channels { kind, pattern })
}

fn subscribers(kind: Kind, words: &Arguments) -> Call {
    Call::CountSubscribers { kind, keys: words.starting_at(2).map(respelled).collect() }
}
