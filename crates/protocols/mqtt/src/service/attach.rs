//! Connections coming to their sessions and leaving them, and sessions ending (section 3.1.4).

use std::collections::BTreeMap;

use waybill_model::service::{self, Caller, Desk};
use waybill_model::{Error, Message, Prefetch, Request, Time};

use super::session::Session;
use super::stored::Key;
use super::{MqttService, SessionId, Timer};
use crate::address::{Source, session_queue};
use crate::calls::{Attach, Attached, Notice, SESSION, Sent};
use crate::codec::Qos;

impl MqttService {
    /// After an error the caller's channel closes, and it leaves like any other.
    pub(super) fn attach(
        &mut self,
        caller: Caller,
        attach: Attach,
        will: Option<Message>,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        if let Err(fault) = self.check_may_attach(caller, &attach.client, will.as_ref(), desk) {
            desk.tell(caller, &Notice::Refused(fault));
            return Ok(());
        }
        let resumed = self.vacate(&attach.client, attach.clean_start, desk);
        let id = match resumed {
            Some(id) => id,
            None => self.begin_session(&attach, desk)?,
        };
        let session = self.sessions.get_mut(&id).expect("it has just been found or made");
        self.timers.cancel(session.ends_at(), Timer::Expiry(id));
        (session.caller, session.left_at) = (Some(caller), None);
        (session.user, session.expiry_seconds) =
            (desk.user_of(caller).into(), attach.expiry_seconds);
        session.can_be_refused = attach.can_be_refused;
        session.store(desk);
        drop_lost_flights(session, desk);
        self.by_caller.insert(caller, id);
        self.figures.most_connected = self.figures.most_connected.max(self.by_caller.len());

        desk.request(caller, Request::SetPrefetch(Prefetch::EachConsumer(attach.window.into())))?;
        if !attach.can_be_refused {
            desk.request(caller, Request::FailOnRefusal)?;
        }
        self.drop_forbidden_subscriptions(caller, id, desk);
        self.reopen_subscriptions(caller, id, desk)?;
        will.map_or(Ok(()), |will| self.keep_will(id, will, attach.will_delay_seconds, desk))?;

        let session = &self.sessions[&id];
        let mut flights: Vec<_> = session.flights.iter().collect();
        flights.sort_unstable_by_key(|(_, (place, _))| place);
        let attached = Attached {
            is_resumed: resumed.is_some(),
            is_lasting: session.is_lasting,
            subscriptions: session.subscriptions().collect(),
            remembered: session.remembered.iter().copied().collect(),
            flights: flights.into_iter().map(|(&packet, &(_, sent))| (packet, sent)).collect(),
        };
        desk.tell(caller, &Notice::Attached(attached.into()));
        Ok(())
    }

    /// Frees a client id for a new connection. Returns the session that it is to go on with.
    fn vacate(
        &mut self,
        client: &str,
        clean_start: bool,
        desk: &mut dyn Desk,
    ) -> Option<SessionId> {
        let id = *self.by_client.get(client)?;
        if let Some(earlier) = self.sessions[&id].caller {
            desk.dismiss(earlier, service::encode(&Notice::TakenOver)); // [MQTT-3.1.4-3]
            self.leave(id, desk);
        }
        // The timers may be behind.
        if clean_start || self.sessions.get(&id)?.ends_at().is_some_and(|at| at <= desk.now()) {
            self.end_session(id, desk);
            return None;
        }
        if self.wills.get(&id).is_some_and(|will| will.is_due(desk.now())) {
            self.publish_will(id, desk);
        }
        self.drop_will(id, desk); // [MQTT-3.1.3-9]
        Some(id)
    }

    fn begin_session(&mut self, attach: &Attach, desk: &mut dyn Desk) -> Result<SessionId, Error> {
        desk.reserve(Session::weight(&attach.client))?;
        self.last_session += 1;
        let (id, is_lasting) = (self.last_session, attach.expiry_seconds > 0);
        self.add_session(Session {
            id,
            client: attach.client[..].into(),
            is_lasting,
            ..Session::default()
        });
        Ok(id)
    }

    pub(super) fn add_session(&mut self, session: Session) {
        self.by_client.insert(session.client.clone(), session.id);
        self.sessions.insert(session.id, Box::new(session));
    }

    /// The session's connection has ended.
    pub(super) fn leave(&mut self, id: SessionId, desk: &mut dyn Desk) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        if let Some(caller) = session.caller.take() {
            self.by_caller.remove(&caller);
        }
        self.figures.watchers.remove(&id);
        session.dormant.clear();
        self.timers.cancel(session.reopen_at.take(), Timer::Reopen(id));
        if session.expiry_seconds == 0 || !session.is_lasting {
            return self.end_session(id, desk);
        }
        (session.left_at, session.is_consuming) = (Some(desk.now()), false);
        session.store(desk);
        self.start_timers(id, desk.now());
        if self.wills.get(&id).is_some_and(|will| will.is_due(desk.now())) {
            self.publish_will(id, desk);
        }
    }

    pub(super) fn start_timers(&mut self, id: SessionId, left_at: Time) {
        self.sessions[&id].ends_at().inspect(|&at| self.timers.set(at, Timer::Expiry(id)));
        self.set_will_timer(id, |will| left_at.plus_millis(will.delay_millis()));
    }

    /// The session's own entry goes last, so that a crash leaves nothing that has no owner.
    pub(super) fn end_session(&mut self, id: SessionId, desk: &mut dyn Desk) {
        let Some(mut session) = self.sessions.remove(&id) else { return };
        self.by_client.remove(&session.client);
        self.timers.cancel(session.ends_at(), Timer::Expiry(id));
        for (filter, (number, _)) in std::mem::take(&mut session.subscriptions) {
            self.drop_subscription(&session, &filter, number, desk);
        }
        desk.delete_queue(&session_queue(&session.client));
        while let Some(&packet) = session.remembered.first() {
            session.forget(packet, desk);
        }
        session.flights.keys().for_each(|&packet| session.delete(Key::Flight(id, packet), desk));
        session.delete(Key::Session(id), desk);
        desk.release(Session::weight(&session.client));
        self.publish_will(id, desk); // [MQTT-3.1.2-8]
    }
}

/// A message may have been purged since it was sent, or taken by another of its queue's consumers.
fn drop_lost_flights(session: &mut Session, desk: &mut dyn Desk) {
    if session.flights.is_empty() {
        return;
    }
    let mut queues = BTreeMap::from([(SESSION, session_queue(&session.client))]);
    for (filter, &(number, _)) in &session.subscriptions {
        if let Ok(Source::Group { queue, .. } | Source::Queue(queue)) = Source::of(filter) {
            queues.insert(number, queue);
        }
    }
    for (packet, (_, sent)) in session.flights.clone() {
        let Some(Sent { consumer, message, qos }) = sent else { continue };
        match queues.get(&consumer) {
            Some(queue) if desk.is_waiting(queue, message) => {}
            // The client may be remembering the id, and only a PUBREL makes it stop.
            _ if qos == Qos::ExactlyOnce => session.note_flight(packet, None, desk),
            _ => session.end_flight(packet, desk),
        }
    }
}
