//! Wills (section 3.1.2.5). Each is stored, so that a crash of the broker counts as the loss of its
//! client's connection.

use waybill_model::service::Desk;
use waybill_model::{Envelope, Error, IfUnroutable, Message, Time};

use super::session::ENTRY_BYTES;
use super::stored::{Key, Value};
use super::{MqttService, SessionId, Timer};
use crate::format::Head;

const RETRY_MILLIS: u64 = 1000;

/// A client starts counting after it has closed its socket, and a delay may be long but not short.
const GRACE_MILLIS: u64 = 250;

pub struct Will {
    pub message: Message,
    pub delay_seconds: u32,
    /// `None` while its client is connected.
    pub due: Option<Time>,
}

impl Will {
    pub fn weight(&self) -> usize {
        ENTRY_BYTES + 2 * self.message.size_bytes()
    }

    pub fn delay_millis(&self) -> u64 {
        match u64::from(self.delay_seconds) {
            0 => 0,
            seconds => 1000 * seconds + GRACE_MILLIS,
        }
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.due.is_some_and(|due| due <= now)
    }

    /// Its expiry and any delay count from now (section 3.1.3.2.4).
    fn message_at(&self, now: Time) -> Message {
        let envelope = self.message.envelope();
        let later = |at: Time| now.plus_millis(at.millis_since(envelope.arrived));
        let (expires, due) = (envelope.expires.map(later), envelope.due.map(later));
        self.message.with_envelope(Envelope { arrived: now, expires, due, ..envelope })
    }
}

impl MqttService {
    pub(super) fn keep_will(
        &mut self,
        id: SessionId,
        message: Message,
        delay_seconds: u32,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        let will = Will { message, delay_seconds, due: None };
        desk.reserve(will.weight())?;
        let value = Value::Will { message: will.message.encoded().to_vec(), delay_seconds };
        desk.put(Key::Will(id).encode(), value.encode());
        self.wills.insert(id, will);
        Ok(())
    }

    pub(super) fn set_will_timer(&mut self, id: SessionId, due: impl FnOnce(&Will) -> Time) {
        let Some(will) = self.wills.get_mut(&id) else { return };
        let at = due(will);
        self.timers.cancel(will.due.replace(at), Timer::Will(id));
        self.timers.set(at, Timer::Will(id));
    }

    /// Nobody can be told of a refusal. A full queue counts it, and a full disk is waited out.
    pub(super) fn publish_will(&mut self, id: SessionId, desk: &mut dyn Desk) {
        let Some(message) = self.wills.get(&id).map(|will| will.message_at(desk.now())) else {
            return;
        };
        let is_waiting = (Head::of(&message).retain
            && desk.retain(&message) == Err(Error::DiskFull))
            || desk.publish(None, message, IfUnroutable::CreateQueue, None, true)
                == Err(Error::DiskFull);
        if is_waiting {
            self.set_will_timer(id, |_| desk.now().plus_millis(RETRY_MILLIS));
        } else {
            self.drop_will(id, desk);
        }
    }

    pub(super) fn drop_will(&mut self, id: SessionId, desk: &mut dyn Desk) {
        let Some(will) = self.wills.remove(&id) else { return };
        self.timers.cancel(will.due, Timer::Will(id));
        desk.delete(Key::Will(id).encode());
        desk.release(will.weight());
    }
}
