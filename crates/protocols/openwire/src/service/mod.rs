//! All that JMS keeps beyond one connection: who has which client id, temporary destinations,
//! durable subscriptions, and what a client that fails over has sent already.

mod durable;
mod resends;
mod stored;
mod temporary;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use waybill_model::service::{self, Caller, Desk, Entries, Service, ServiceId};
use waybill_model::{ConnectionId, Error, Limits, Message, Time, fingerprint};

use self::durable::Durables;
use self::resends::Resends;
use self::stored::{Key, SenderId};
use crate::calls::{Call, Notice, Temporary};

#[derive(Default)]
struct JmsService {
    /// Tells this virtual host from any other. The first client brings it.
    nonce: Option<u64>,
    clients: BTreeMap<ConnectionId, Client>,
    by_client_id: BTreeMap<String, ConnectionId>,
    by_connection_id: BTreeMap<String, ConnectionId>,
    watchers: BTreeSet<Caller>,
    durables: Durables,
    resends: Resends,
}

struct Client {
    caller: Caller,
    client_id: String,
    /// The client's own, which stays the same when it reconnects.
    connection_id: String,
    sender: SenderId,
    temporaries: BTreeSet<Temporary>,
}

pub fn new_service(_: Arc<Limits>) -> Box<dyn Service> {
    Box::<JmsService>::default()
}

impl JmsService {
    fn handle(
        &mut self,
        caller: Caller,
        call: Call,
        message: Option<Message>,
        desk: &mut dyn Desk,
    ) -> Result<Notice, Error> {
        let sender = self
            .clients
            .get(&caller.connection)
            .map(|client| client.sender)
            .ok_or(Error::Abandoned);
        match call {
            Call::Attach { connection_id, client_id, nonce } => {
                return Ok(self.attach(caller, connection_id, client_id, nonce, desk));
            }
            Call::Detach => {
                self.leave(caller.connection, desk);
                self.resends.forget(sender?, desk);
            }
            Call::Send { producer, sequence, is_awaited } => {
                let message = message.ok_or(Error::Abandoned)?;
                self.resends.send_once(
                    caller,
                    (sender?, producer, sequence),
                    message,
                    is_awaited,
                    desk,
                )?;
            }
            Call::Begun(command) => self.resends.note_begun(sender?, command, desk),
            Call::AddTemporary(temporary) => self.add_temporary(caller, temporary, desk)?,
            Call::RemoveTemporary(temporary) => self.remove_temporary(caller, &temporary, desk)?,
            Call::Watch => self.watch(caller, desk),
            Call::Subscribe(durable) => self.durables.subscribe(caller, *durable, desk)?,
            Call::Unsubscribe { queue } => self.durables.unsubscribe(caller, &queue, desk)?,
        }
        Ok(Notice::Done)
    }

    fn attach(
        &mut self,
        caller: Caller,
        connection_id: String,
        client_id: String,
        nonce: u64,
        desk: &mut dyn Desk,
    ) -> Notice {
        let user = desk.user_of(caller).to_owned();
        let sender = SenderId::of(&user, &connection_id);
        // A client may fail over before its old connection is known to be dead.
        if let Some(earlier) = self.by_connection_id.get(&connection_id).map(|id| &self.clients[id])
            && earlier.sender == sender
        {
            let earlier = earlier.caller;
            self.leave(earlier.connection, desk);
            desk.dismiss(earlier, service::encode(&Notice::TakenOver));
        }
        if self.by_client_id.contains_key(&client_id)
            || self.by_connection_id.contains_key(&connection_id)
        {
            return Notice::ClientIdInUse;
        }
        self.by_client_id.insert(client_id.clone(), caller.connection);
        self.by_connection_id.insert(connection_id.clone(), caller.connection);
        let client =
            Client { caller, client_id, connection_id, sender, temporaries: BTreeSet::new() };
        self.clients.insert(caller.connection, client);
        Notice::Attached {
            resource_manager: *self.nonce.get_or_insert(nonce) ^ fingerprint(user.as_bytes()),
            last_begun: self.resends.resume(sender),
        }
    }

    fn leave(&mut self, connection: ConnectionId, desk: &mut dyn Desk) {
        let Some(client) = self.clients.remove(&connection) else { return };
        self.by_client_id.remove(&client.client_id);
        self.by_connection_id.remove(&client.connection_id);
        client.temporaries.iter().for_each(|temporary| self.end_temporary(temporary, desk));
        self.resends.suspend(client.sender, desk.now());
    }
}

impl Service for JmsService {
    fn id(&self) -> ServiceId {
        ServiceId::OPENWIRE
    }

    fn start(&mut self, entries: Entries, desk: &mut dyn Desk) {
        for (key, value) in entries {
            match service::decode(&key) {
                Some(Key::Durable(queue)) => self.durables.restore(queue, &value, desk),
                Some(Key::Sent(sender, producer)) => {
                    self.resends.restore_sent(sender, producer, &value, desk)
                }
                Some(Key::Begun(sender)) => self.resends.restore_begun(sender, &value, desk),
                None => {}
            }
        }
    }

    fn handle_call(
        &mut self,
        caller: Caller,
        call: service::Call,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        let asked = service::decode_call(&call.body, "OpenWire")?;
        let notice = self.handle(caller, asked, call.message, desk)?;
        desk.tell(caller, &notice);
        Ok(())
    }

    fn handle_departure(&mut self, caller: Caller, desk: &mut dyn Desk) {
        self.watchers.remove(&caller);
        if self.clients.get(&caller.connection).is_some_and(|client| client.caller == caller) {
            self.leave(caller.connection, desk);
        }
    }

    fn next_alarm(&self) -> Option<Time> {
        self.resends.next_expiry()
    }

    fn handle_time(&mut self, desk: &mut dyn Desk) {
        self.resends.expire(desk);
    }
}
