//! All that MQTT keeps beyond one connection: sessions, wills and the groups of shared
//! subscriptions. Messages are never here, but in queues.

mod attach;
mod figures;
mod rights;
mod session;
mod stored;
mod subscribe;
mod will;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use waybill_model::service::{self, Caller, Desk, Entries, Service, ServiceId};
use waybill_model::{Error, IfUnroutable, Limits, Message, Outcome, Time};

use self::figures::Figures;
use self::session::{ENTRY_BYTES, Session};
use self::stored::Key;
use self::will::Will;
use crate::address::session_queue;
use crate::calls::{Call, Notice, SESSION, Sent};
use crate::codec::{Fault, PacketId, Qos, Reason};

/// How many timers go off before other input has its turn.
const TIMERS_AT_ONCE: usize = 256;

/// Names a session in the table, however long its client id is.
type SessionId = u64;

struct MqttService {
    limits: Arc<Limits>,
    sessions: BTreeMap<SessionId, Box<Session>>,
    by_client: BTreeMap<Arc<str>, SessionId>,
    by_caller: BTreeMap<Caller, SessionId>,
    last_session: SessionId,
    /// One may outlast its session while it waits for room on the disk.
    wills: BTreeMap<SessionId, Will>,
    /// How many members each has, by the name of its queue.
    groups: BTreeMap<String, usize>,
    timers: Timers,
    figures: Figures,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Will(SessionId),
    Expiry(SessionId),
    Reopen(SessionId),
    Figures,
}

#[derive(Default)]
struct Timers(BTreeSet<(Time, Timer)>);

impl Timers {
    fn set(&mut self, at: Time, timer: Timer) {
        self.0.insert((at, timer));
    }

    fn cancel(&mut self, set_for: Option<Time>, timer: Timer) {
        set_for.map(|at| self.0.remove(&(at, timer)));
    }

    fn next(&self) -> Option<Time> {
        self.0.first().map(|timer| timer.0)
    }

    fn take_due(&mut self, now: Time) -> Option<Timer> {
        self.next().filter(|at| *at <= now)?;
        self.0.pop_first().map(|timer| timer.1)
    }
}

pub fn new_service(limits: Arc<Limits>) -> Box<dyn Service> {
    Box::new(MqttService {
        limits,
        sessions: BTreeMap::new(),
        by_client: BTreeMap::new(),
        by_caller: BTreeMap::new(),
        last_session: 0,
        wills: BTreeMap::new(),
        groups: BTreeMap::new(),
        timers: Timers::default(),
        figures: Figures::default(),
    })
}

impl MqttService {
    fn handle(
        &mut self,
        caller: Caller,
        call: Call,
        message: Option<Message>,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        if let Call::Attach(attach) = call {
            return self.attach(caller, attach, message, desk);
        }
        let id = *self.by_caller.get(&caller).ok_or(Error::Abandoned)?;
        let session = self.sessions.get_mut(&id).expect("a caller has its session");
        let notice = match (call, message) {
            (Call::Detach { expiry_seconds, drops_will }, _) => {
                session.expiry_seconds = expiry_seconds.unwrap_or(session.expiry_seconds);
                if drops_will {
                    self.drop_will(id, desk); // [MQTT-3.1.2-10]
                }
                self.leave(id, desk);
                return Ok(());
            }
            (Call::Revoked, _) => {
                self.drop_forbidden_will(caller, id, desk);
                return Ok(());
            }
            (Call::Publish { retain, remember }, Some(message)) => {
                match publish(caller, session, message, retain, remember, desk) {
                    Err(error) if !session.can_be_refused => return Err(error),
                    result => Notice::Answer(result.map_err(Fault::from)),
                }
            }
            (Call::Forget(packet), _) => {
                session.forget(packet, desk);
                Notice::Answer(Ok(Reason::Success))
            }
            (Call::Barrier, _) => Notice::Answer(Ok(Reason::Success)),
            (Call::Subscribe(wanted), _) => {
                self.subscribe(caller, id, wanted, desk);
                return Ok(());
            }
            (Call::Unsubscribe(filters), _) => self.unsubscribe(caller, id, &filters, desk)?,
            (Call::Sending(packet, sent), _) => {
                session.note_flight(packet, Some(sent), desk);
                Notice::MaySend
            }
            (Call::Received(packet, tag), _) => {
                session.note_flight(packet, None, desk);
                tag.map_or(Ok(()), |tag| desk.settle(caller, tag, Outcome::Acknowledge))?;
                Notice::MayRelease(packet)
            }
            (Call::Finished(packet, settlement), _) => {
                session.end_flight(packet, desk);
                return settlement
                    .map_or(Ok(()), |(tag, outcome)| desk.settle(caller, tag, outcome));
            }
            (Call::Adopt(packet, tag), Some(copy)) => {
                let message = desk.transfer(caller, tag, &session_queue(&session.client), copy)?;
                let sent = Sent { consumer: SESSION, message, qos: Qos::ExactlyOnce };
                session.note_flight(packet, Some(sent), desk);
                Notice::MaySend
            }
            (Call::CaughtUp, _) => {
                self.reopen_dormant(id, desk);
                return Ok(());
            }
            (Call::Fed, _) => {
                session.note_fed(desk);
                return Ok(());
            }
            (Call::Attach(_) | Call::Publish { .. } | Call::Adopt(..), _) => {
                return Err(Error::Abandoned);
            }
        };
        desk.tell(caller, &notice);
        Ok(())
    }
}

/// A message that is refused has reached no queue, so that sending it again doubles nothing. A
/// retained one is stored first: if a crash comes in between, the client sends it again.
fn publish(
    caller: Caller,
    session: &mut Session,
    message: Message,
    retain: bool,
    remember: Option<PacketId>,
    desk: &mut dyn Desk,
) -> Result<Reason, Error> {
    if message.is_persistent() {
        desk.check_room(caller, &message, IfUnroutable::CreateQueue)?;
    }
    if remember.is_some() {
        desk.check_may_reserve(ENTRY_BYTES)?;
    }
    if retain {
        desk.check_may_publish(caller, &message)?;
        desk.retain(&message)?;
    }
    let entry = remember.map(|packet| (Key::Remembered(session.id, packet).encode(), Vec::new()));
    let published = desk.publish(Some(caller), message, IfUnroutable::CreateQueue, entry, true)?;
    remember.inspect(|&packet| session.remember(packet, desk));
    let is_unrouted = published.bindings == 0 && !retain;
    Ok(if is_unrouted { Reason::NoMatchingSubscribers } else { Reason::Success })
}

impl Service for MqttService {
    fn id(&self) -> ServiceId {
        ServiceId::MQTT
    }

    fn start(&mut self, entries: Entries, desk: &mut dyn Desk) {
        self.figures.started = desk.now();
        self.restore(entries, desk);
    }

    fn handle_call(
        &mut self,
        caller: Caller,
        call: service::Call,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        let mut message = call.message;
        service::decode_each(&call.body)
            .try_for_each(|call| self.handle(caller, call, message.take(), desk))
    }

    /// One whose session has been taken over is not known any more, and so can touch nothing.
    fn handle_departure(&mut self, caller: Caller, desk: &mut dyn Desk) {
        if let Some(&id) = self.by_caller.get(&caller) {
            self.leave(id, desk);
        }
    }

    fn next_alarm(&self) -> Option<Time> {
        self.timers.next()
    }

    fn handle_time(&mut self, desk: &mut dyn Desk) {
        for _ in 0..TIMERS_AT_ONCE {
            let Some(timer) = self.timers.take_due(desk.now()) else { break };
            match timer {
                Timer::Will(id) => self.publish_will(id, desk),
                Timer::Expiry(id) => self.end_session(id, desk),
                Timer::Reopen(id) => self.reopen_dormant(id, desk),
                Timer::Figures => self.send_changed_figures(desk),
            }
        }
    }
}
