//! Who is where, who may see whom, and so which queues a stanza goes into.

mod backlog;
mod blocking;
mod carbons;
mod discovery;
mod erase;
mod inbox;
mod post;
mod presence;
mod pubsub;
mod queries;
mod queues;
mod resume;
mod roster;
mod route;
mod sessions;
mod state;
mod stored;
mod subscriptions;

use std::sync::Arc;

use waybill_model::service::{self, Caller, Desk, Entries, Service, ServiceId};
use waybill_model::{Error, Limits, Message, Time};

pub use self::pubsub::may_wait;
use self::state::{SessionId, State};
use self::stored::Key;
use crate::calls::{Call, Notice};
use crate::fault::{Fault, StreamError};
use crate::stanza::{Kind, Stanza};

/// So much is done at one alarm. The rest goes on after other input.
const STEPS_AT_ONCE: usize = 256;

/// For a chore that waits for room, or for a client. One that waits for a read is woken by it.
const RETRY_MILLIS: u64 = 10;

struct XmppService {
    limits: Arc<Limits>,
    state: State,
}

/// The service for the length of one call.
struct Router<'a> {
    state: &'a mut State,
    limits: &'a Limits,
    desk: &'a mut dyn Desk,
    /// Whose stanza it is, for the trace and the guarantees report.
    sender: Option<Sender>,
    room: Room,
}

/// How much of `xmpp_max_backlog_bytes` a stanza may find used, in percent.
#[derive(Clone, Copy)]
enum Room {
    /// Its sender has no permission, and must not crowd out those who have.
    Scarce = 25,
    Usual = 100,
    /// The answer to what has taken effect must not fail.
    Ample = 200,
}

#[derive(Clone, Copy)]
struct Sender {
    caller: Caller,
    is_acknowledged: bool,
    /// If it can be resumed, and so never sends a stanza twice.
    session: Option<SessionId>,
}

pub fn new_service(limits: Arc<Limits>) -> Box<dyn Service> {
    Box::new(XmppService { limits, state: State::default() })
}

impl XmppService {
    fn router<'a>(&'a mut self, desk: &'a mut dyn Desk) -> Router<'a> {
        Router {
            state: &mut self.state,
            limits: &self.limits,
            desk,
            sender: None,
            room: Room::Usual,
        }
    }
}

impl Router<'_> {
    fn handle(
        &mut self,
        caller: Caller,
        call: Call,
        message: Option<Message>,
    ) -> Result<(), Error> {
        match (call, self.state.by_caller.get(&caller).copied()) {
            (Call::Hello(domains), _) if domains == self.state.domains => {}
            (Call::Hello(domains), _) => {
                self.desk.put(Key::Domains.encode(), service::encode(&domains));
                self.state.domains = domains;
            }
            (Call::Bind { resource }, None) => {
                let bound = self.bind(caller, &resource)?;
                self.notify(caller, &Notice::Bound(bound));
            }
            (Call::Resume { token, received }, None) => self.resume(caller, &token, received)?,
            (Call::Carry { peer }, None) => self.carry(caller, peer)?,
            (Call::Erase(name), None) => self.erase(&name),
            (Call::End, None) => {}
            (call, None) => self.take_from_peer(caller, call, &message.ok_or(Error::Abandoned)?)?,
            (Call::Enable(resumption), Some(id)) => self.enable(id, resumption),
            (Call::Ask, Some(id)) => {
                self.state.session(id).owed_counts += 1;
                self.report_handled(id);
            }
            (Call::Sending(stanzas), Some(id)) => self.note_sending(id, stanzas),
            (Call::Confirmed(received), Some(id)) => self.note_confirmed(id, received),
            (Call::Cancelled(consumer), Some(id)) => self.handle_deleted_queue(id, consumer),
            (Call::End, Some(id)) => self.give_up_resuming(id),
            (Call::Count, Some(id)) => self.count_handled(id),
            (call, Some(id)) => {
                self.take_from_client(id, call, message.ok_or(Error::Abandoned)?)?
            }
        }
        Ok(())
    }

    fn take_from_client(
        &mut self,
        id: SessionId,
        call: Call,
        message: Message,
    ) -> Result<(), Error> {
        let session = &self.state.sessions[&id];
        let (caller, stanza) = session.caller.zip(Stanza::of(&message)).ok_or(Error::Abandoned)?;
        let is_awaited =
            matches!(call, Call::Route { .. }) && may_wait(&stanza, &self.state.domains.own);
        self.sender = Some(Sender {
            caller,
            is_acknowledged: session.is_counted,
            session: session.record.resumption.map(|_| id),
        });
        if is_awaited && self.is_loading_for(&stanza) {
            self.state.session(id).put_off = Some(Box::new((call, message)));
            self.state.add_chore(id);
            return Ok(());
        }
        let result = match call {
            Call::Route { recipient } => self.accept(id, &stanza, recipient),
            Call::Enqueue => self.send_to_queue(caller, &stanza, message.clone()),
            Call::Refuse(fault) => Err(fault),
            _ => return Err(Error::Abandoned),
        };
        // Its sender must not be told that it is handled, and nothing else.
        if let Err(fault) = result.or_else(|fault| self.bounce(&stanza, &fault)) {
            self.dismiss(caller, fault.into());
            return Ok(());
        }
        self.count_handled(id);
        if stanza.kind == Kind::Iq && !stanza.is_answer() {
            // Its answer, whoever gives it, then leaves only when all before it is stored.
            self.desk.await_earlier_calls();
            self.notify(caller, if is_awaited { &Notice::Done } else { &Notice::Barrier });
        }
        Ok(())
    }

    fn take_from_peer(
        &mut self,
        caller: Caller,
        call: Call,
        message: &Message,
    ) -> Result<(), Error> {
        let stanza = Stanza::of(message).ok_or(Error::Abandoned)?;
        self.sender = Some(Sender { caller, is_acknowledged: true, session: None });
        let result = match call {
            Call::Route { recipient } => self.arrive(None, &stanza, recipient),
            Call::Refuse(fault) => Err(fault),
            _ => return Err(Error::Abandoned),
        };
        // Unacknowledged, it stays with the peer.
        result.or_else(|fault: Fault| self.bounce(&stanza, &fault)).map_err(|_| Error::Refused)
    }

    fn notify(&mut self, caller: Caller, notice: &Notice) {
        self.desk.tell(caller, notice);
    }

    fn dismiss(&mut self, caller: Caller, error: StreamError) {
        self.desk.dismiss(caller, service::encode(&Notice::Dismissed(error)));
    }

    /// Each takes its turn, and goes to the back if it is not done.
    fn do_chores(&mut self) {
        let mut steps = STEPS_AT_ONCE;
        for _ in 0..self.state.chores.len() {
            let Some(id) = self.state.chores.pop_front_if(|_| steps > 0) else { break };
            steps -= 1;
            let Some(session) = self.state.sessions.get_mut(&id) else { continue };
            session.has_chore = false;
            if session.record.has_ended {
                self.hand_down(id, &mut steps);
                continue;
            }
            if let Some((call, message)) = session.put_off.take().map(|it| *it) {
                // Only what is malformed is an error, and it has been here before.
                let _ = self.take_from_client(id, call, message);
                self.sender = None;
            }
            self.go_on_or_dismiss(id);
            self.report_handled(id);
        }
        self.state.chores_at =
            self.desk.now().plus_millis(if steps == 0 { 0 } else { RETRY_MILLIS });
    }
}

impl Service for XmppService {
    fn id(&self) -> ServiceId {
        ServiceId::XMPP
    }

    fn start(&mut self, entries: Entries, desk: &mut dyn Desk) {
        let mut router = self.router(desk);
        router.restore(entries);
        for id in Vec::from_iter(router.state.sessions.keys().copied()) {
            router.detach(id);
        }
    }

    fn handle_call(
        &mut self,
        caller: Caller,
        call: service::Call,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        let asked = service::decode_call(&call.body, "XMPP")?;
        self.router(desk).handle(caller, asked, call.message)
    }

    fn handle_departure(&mut self, caller: Caller, desk: &mut dyn Desk) {
        self.state.links.retain(|_, link| *link != caller);
        if let Some(&id) = self.state.by_caller.get(&caller) {
            self.router(desk).detach(id);
        }
    }

    fn next_alarm(&self) -> Option<Time> {
        let chores = (!self.state.chores.is_empty()).then_some(self.state.chores_at);
        self.state.endings.first().map(|ending| ending.0).into_iter().chain(chores).min()
    }

    fn handle_time(&mut self, desk: &mut dyn Desk) {
        let (now, mut router) = (desk.now(), self.router(desk));
        for _ in 0..STEPS_AT_ONCE {
            let Some(&(_, id)) = router.state.endings.first().filter(|ending| ending.0 <= now)
            else {
                break;
            };
            router.end(id);
        }
        router.do_chores();
    }
}
