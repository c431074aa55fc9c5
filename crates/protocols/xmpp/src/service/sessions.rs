//! Sessions beginning, losing their connections, and ending.

use waybill_model::arguments::{PREFETCH, PRIORITY};
use waybill_model::service::Caller;
use waybill_model::{Consume, ConsumerId, Error, QueueSpec, Request, Table, Value};

use super::Router;
use super::backlog::Hold;
use super::state::{Name, Session, SessionId, Subscriber};
use super::stored::{Key, SessionRecord};
use crate::calls::{INBOX, OWN, WINDOW};
use crate::fault::{Condition, Fault, StreamError};
use crate::names;

pub fn consume(consumer: ConsumerId, queue: &str, tag: &str, window: u32, priority: i8) -> Request {
    let arguments = Table::from([(PREFETCH, Value::U32(window)), (PRIORITY, Value::I8(priority))]);
    Request::Consume(Consume {
        consumer,
        tag: tag.into(),
        queue: queue.into(),
        arguments,
        ..Consume::default()
    })
}

pub fn durable(name: &str) -> QueueSpec {
    QueueSpec { name: name.into(), durable: true, ..QueueSpec::default() }
}

impl Router<'_> {
    /// The newer of two sessions gets the resource (RFC 6120, section 7.7.2.2). After an error the
    /// caller's channel closes, and it leaves like any other.
    pub(super) fn bind(
        &mut self,
        caller: Caller,
        resource: &str,
    ) -> Result<Result<String, Fault>, Error> {
        let name = Name::from(self.desk.user_of(caller));
        let address = format!("{}/{resource}", self.state.bare_address(&name));
        if let Some(&earlier) = self.state.by_address.get(&address[..]) {
            self.take_connection_from(
                earlier,
                StreamError::new("conflict", "another connection has bound this resource"),
            );
            self.end(earlier);
        }
        match self.begin(&name, &address) {
            Ok(id) => self.attach(id, caller).map(|()| Ok(address)),
            Err(fault) => Ok(Err(fault)),
        }
    }

    fn begin(&mut self, name: &Name, address: &str) -> Result<SessionId, Fault> {
        self.ensure_account(name)?;
        let limit = self.limits.xmpp_max_resources;
        if !limit.allows(self.state.accounts[name].sessions.len() as u64 + 1) {
            let detached = self.state.sessions_of(name, |session| session.caller.is_none());
            let oldest = detached.into_iter().min_by_key(|id| self.state.sessions[id].ends_at);
            self.end(oldest.ok_or_else(|| {
                Condition::ResourceConstraint.because(format_args!("too many resources: {limit}"))
            })?);
        }

        let (id, record) = (
            self.state.last_session + 1,
            SessionRecord {
                address: address.into(),
                last_consumer: INBOX,
                ..SessionRecord::default()
            },
        );
        self.keep(name, &Key::Session(id), None, Some(&record))?;
        self.add_session(id, name.clone(), record);
        self.state.session(id).may_hold_messages = false;
        Ok(id)
    }

    pub(super) fn ensure_account(&mut self, name: &str) -> Result<(), Fault> {
        if self.state.accounts.contains_key(name) {
            return Ok(());
        }
        self.state.accounts.insert(name.into(), Box::default());
        self.add_key(name, &Key::Account(name))
            .inspect_err(|_| drop(self.state.accounts.remove(name)))
    }

    pub(super) fn add_session(&mut self, id: SessionId, name: Name, record: SessionRecord) {
        if record.has_ended {
            let leaving = &mut self.state.account(&name).leaving;
            leaving.insert(leaving.partition_point(|&other| other < id), id);
        } else {
            self.state.account(&name).sessions.push(id);
            self.state.by_address.insert(record.address.clone(), id);
        }
        self.state.last_session = self.state.last_session.max(id);
        self.state.sessions.insert(id, Session::new(id, name, record));
    }

    pub(super) fn attach(&mut self, id: SessionId, caller: Caller) -> Result<(), Error> {
        self.state.by_caller.insert(caller, id);
        self.cancel_ending(id);
        let (name, session) = (self.state.name_of(id), self.state.session(id));
        (session.caller, session.hold) = (Some(caller), Some(Hold::new(self.desk.now())));
        self.restore_queue(id)?;
        self.desk.ensure_own_queue(durable(&names::inbox(&name)))?;
        self.renew_subscriptions(caller, &Subscriber::Account(name.clone()));
        self.renew_subscriptions(caller, &Subscriber::Session(id));
        self.take_again(id);
        self.elect_reader(&name);
        self.go_on_if_caught_up(id)
    }

    /// Makes its queue if there is none. If an operator has deleted that, the stream has a gap.
    pub(super) fn restore_queue(&mut self, id: SessionId) -> Result<(), Error> {
        // A policy's limit would drop from the middle of a stream.
        let arguments = Table::from([("x-ignore-policies", Value::Bool(true))]);
        let session = &self.state.sessions[&id];
        if self.desk.ensure_own_queue(QueueSpec { arguments, ..durable(&session.queue) })?
            && session.record.resumption.is_some()
        {
            self.change_session(id, |record| record.resumption = None).expect("it does not grow");
        }
        Ok(())
    }

    /// What it had not acknowledged is back in its queues when this returns.
    pub(super) fn take_connection_from(&mut self, id: SessionId, why: StreamError) {
        if let Some(caller) = self.state.sessions[&id].caller {
            self.dismiss(caller, why);
            self.forget_connection(id);
        }
    }

    fn forget_connection(&mut self, id: SessionId) {
        let session = self.state.session(id);
        let (name, caller) = (session.name.clone(), session.caller.take());
        (session.put_off, session.owed_counts, session.hold) = (None, 0, None);
        caller.and_then(|caller| self.state.by_caller.remove(&caller));
        self.state.account(&name).reader.take_if(|reader| *reader == id);
    }

    /// Its connection has ended, or the broker has started.
    pub(super) fn detach(&mut self, id: SessionId) {
        self.forget_connection(id);
        let (now, most) = (self.desk.now(), self.limits.xmpp_resume_seconds.value);
        let session = self.state.session(id);
        let seconds = session.record.resumption.map_or(0, |it| most.min(it.seconds.into()));
        let (name, ends_at) = (session.name.clone(), now.plus_millis(1000 * seconds));
        if session.record.has_ended {
            self.state.add_chore(id);
        } else if seconds == 0 {
            self.end(id);
        } else {
            session.ends_at = Some(ends_at);
            self.state.endings.insert((ends_at, id));
            self.elect_reader(&name);
        }
    }

    fn cancel_ending(&mut self, id: SessionId) {
        self.state.session(id).ends_at.take().map(|at| self.state.endings.remove(&(at, id)));
    }

    /// It must have no connection. Its own entry stays until its queue has been handed down.
    pub(super) fn end(&mut self, id: SessionId) {
        let (name, address) = (self.state.name_of(id), self.state.address_of(id));
        self.cancel_ending(id);
        self.state.by_address.remove(&address);
        let account = self.state.account(&name);
        account.sessions.retain(|&other| other != id);
        account.leaving.push(id);

        self.become_unavailable(id, "");
        self.drop_subscriptions_of(&Subscriber::Session(id));
        self.forget_counts(id);
        self.change_session(id, |record| (record.resumption, record.has_ended) = (None, true))
            .expect("it does not grow");
        self.hand_down(id, &mut { super::STEPS_AT_ONCE });
        self.put_inbox_first(&name);
    }

    pub(super) fn handle_deleted_queue(&mut self, id: SessionId, consumer: ConsumerId) {
        let (name, session) = (self.state.name_of(id), self.state.session(id));
        let shared = session.queues.iter().find(|(_, taking)| taking.consumer == consumer);
        if let Some(queue) = shared.map(|(queue, _)| queue.clone()) {
            return self.stop_taking(id, &queue);
        }
        if consumer == INBOX {
            self.state.account(&name).reader.take_if(|reader| *reader == id);
            self.elect_reader(&name);
        }
    }

    /// A connection to another server is ready for what has been queued for it, and has set its own window.
    pub(super) fn carry(&mut self, caller: Caller, peer: String) -> Result<(), Error> {
        let queue = names::peer_queue(&peer);
        self.desk.ensure_own_queue(durable(&queue))?;
        self.desk.request(
            caller,
            Request::Consume(Consume {
                consumer: OWN,
                tag: peer.clone(),
                queue,
                ..Consume::default()
            }),
        )?;
        self.state.links.insert(peer, caller);
        Ok(())
    }

    pub(super) fn read_inbox(&mut self, id: SessionId, caller: Caller) -> Result<(), Error> {
        let (name, inbox) = (self.state.name_of(id), names::inbox(&self.state.name_of(id)));
        self.desk.ensure_own_queue(durable(&inbox))?;
        self.renew_subscriptions(caller, &Subscriber::Account(name));
        self.desk
            .request(caller, consume(INBOX, &inbox, &self.state.address_of(id), WINDOW, 0))
            .map(drop)
    }
}
