//! The service's table, and a start from it.
//!
//! Keys and values are stored by variant number and field by field: add variants at the end, and
//! never change one. The order of the keys' variants is the order in which they are restored.

use serde::{Deserialize, Serialize};
use waybill_model::service::{self, Desk, Entries};
use waybill_model::{Message, Time};

use super::session::Session;
use super::subscribe::weight_of;
use super::will::Will;
use super::{MqttService, SessionId};
use crate::address::{Source, session_queue};
use crate::calls::{SESSION, Sent, Subscription};
use crate::codec::PacketId;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Key {
    Session(SessionId),
    Subscription(SessionId, u32),
    /// Has no value.
    Remembered(SessionId, PacketId),
    Flight(SessionId, PacketId),
    /// Also of a session that is not stored.
    Will(SessionId),
    /// The name of its queue. Has no value.
    Group(String),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    Session {
        client: String,
        user: String,
        expiry_seconds: u32,
        left_at: Option<Time>,
        last_subscription: u32,
        last_fed: u32,
    },
    Subscription(Subscription),
    Flight {
        place: u64,
        sent: Option<Sent>,
    },
    Will {
        message: Vec<u8>,
        delay_seconds: u32,
    },
}

impl Key {
    pub fn encode(&self) -> Vec<u8> {
        service::encode(self)
    }
}

impl Value {
    pub fn encode(&self) -> Vec<u8> {
        service::encode(self)
    }
}

impl MqttService {
    pub(super) fn restore(&mut self, entries: Entries, desk: &mut dyn Desk) {
        for (key, value) in entries {
            // Only a salvage leaves an entry without its session.
            if service::decode(&key).and_then(|key| self.restore_entry(key, &value, desk)).is_none()
            {
                desk.delete(key);
            }
        }
        // Wills wait for the first timer, by when it is known how much room the disk has.
        let now = desk.now();
        for id in self.wills.keys().copied().collect::<Vec<_>>() {
            self.set_will_timer(id, |_| now);
        }
        for id in self.sessions.keys().copied().collect::<Vec<_>>() {
            let session = self.sessions.get_mut(&id).expect("it was just listed");
            if session.left_at.is_none() {
                session.left_at = Some(now);
                session.store(desk);
            }
            let left_at = session.left_at.unwrap_or(now);
            self.start_timers(id, left_at);
        }
    }

    fn restore_entry(&mut self, key: Key, value: &[u8], desk: &mut dyn Desk) -> Option<()> {
        match (key, service::decode(value)) {
            (
                Key::Session(id),
                Some(Value::Session {
                    client,
                    user,
                    expiry_seconds,
                    left_at,
                    last_subscription,
                    last_fed,
                }),
            ) => {
                (!self.by_client.contains_key(&client[..])).then_some(())?;
                desk.reserve_regardless(Session::weight(&client));
                self.last_session = self.last_session.max(id);
                let client = client.into();
                self.add_session(Session {
                    id,
                    client,
                    user,
                    is_lasting: true,
                    expiry_seconds,
                    left_at,
                    last_subscription,
                    last_fed,
                    ..Session::default()
                });
            }
            (
                Key::Subscription(id, _),
                Some(Value::Subscription(Subscription { number, filter, terms })),
            ) => {
                let session = self.sessions.get_mut(&id)?;
                desk.reserve_regardless(weight_of(&filter));
                self.figures.subscriptions += 1;
                if let Ok(Source::Group { queue, .. }) = Source::of(&filter) {
                    *self.groups.entry(queue).or_default() += 1;
                }
                session.last_subscription = session.last_subscription.max(number);
                session.subscriptions.insert(filter.into(), (number, terms));
            }
            (Key::Remembered(id, packet), _) => self.sessions.get_mut(&id)?.remember(packet, desk),
            (Key::Flight(id, packet), Some(Value::Flight { place, sent })) => {
                let session = self.sessions.get_mut(&id)?;
                session.last_place = session.last_place.max(place);
                session.flights.insert(packet, (place, sent));
                // It is to be sent again even if it has expired meanwhile.
                if let Some(Sent { consumer: SESSION, message, .. }) = sent {
                    desk.note_returned(&session_queue(&session.client), message);
                }
            }
            (Key::Will(id), Some(Value::Will { message, delay_seconds })) => {
                let will = Will { message: Message::decode(&message)?, delay_seconds, due: None };
                desk.reserve_regardless(will.weight());
                self.last_session = self.last_session.max(id);
                self.wills.insert(id, will);
            }
            (Key::Group(queue), _) => self.end_group_if_empty(queue, desk),
            _ => return None,
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use waybill_model::MessageId;

    use super::*;
    use crate::calls::Terms;
    use crate::codec::Qos;

    #[test]
    fn keys_keep_their_bytes() {
        for (key, bytes) in [
            (Key::Session(300), &b"\0\xac\x02"[..]),
            (Key::Subscription(1, 2), b"\x01\x01\x02"),
            (Key::Remembered(1, 2), b"\x02\x01\x02"),
            (Key::Flight(1, 2), b"\x03\x01\x02"),
            (Key::Will(1), b"\x04\x01"),
            (Key::Group("g".into()), b"\x05\x01g"),
        ] {
            assert_eq!(key.encode(), bytes, "{key:?}");
        }
    }

    #[test]
    fn values_keep_their_bytes() {
        let (client, user, left_at) = ("c".into(), "u".into(), Some(Time(9)));
        let terms = Terms {
            qos: Qos::ExactlyOnce,
            no_local: true,
            retain_as_published: false,
            identifier: Some(7),
        };
        let sent = Some(Sent { consumer: 3, message: MessageId(4), qos: Qos::AtLeastOnce });
        for (value, bytes) in [
            (
                Value::Session {
                    client,
                    user,
                    expiry_seconds: 5,
                    left_at,
                    last_subscription: 3,
                    last_fed: 2,
                },
                &b"\0\x01c\x01u\x05\x01\x09\x03\x02"[..],
            ),
            (
                Value::Subscription(Subscription { number: 1, filter: "#".into(), terms }),
                b"\x01\x01\x01#\x02\x01\0\x01\x07",
            ),
            (Value::Flight { place: 2, sent }, b"\x02\x02\x01\x03\x04\x01"),
            (Value::Will { message: vec![8], delay_seconds: 6 }, b"\x03\x01\x08\x06"),
        ] {
            assert_eq!(value.encode(), bytes, "{value:?}");
        }
    }
}
