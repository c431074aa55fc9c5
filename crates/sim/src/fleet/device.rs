//! An MQTT 5 client that keeps its side of a session, as section 4.3 asks of it.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use waybill_model::ConnectionId;
use waybill_mqtt::codec::{
    FixedHeader, Kind, PacketId, PropertyId, PropertyValue, Publish, Qos, Reader, Version, Writer,
    write_packet,
};

use super::post::{Fate, Post, QUEUE, Serial};
use crate::verdict::{Verdict, ensure};
use crate::{Reached, Tally};

/// A small one, so that ids are used again all the time.
const LAST_PACKET_ID: PacketId = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Job {
    Read,
    ReadAtLeastOnce,
    Share,
    Work,
    Publish,
    /// Has a new session and a will each time, and reads the retained messages.
    Visit,
}

impl Job {
    pub const ALL: [Self; 9] = {
        use Job::*;
        [Read, ReadAtLeastOnce, Share, Share, Work, Work, Publish, Publish, Visit]
    };

    fn filters(self) -> &'static [(&'static str, Qos)] {
        match self {
            Self::Read => &[("news/#", Qos::ExactlyOnce), ("wills/+", Qos::ExactlyOnce)],
            Self::ReadAtLeastOnce => &[("news/+", Qos::AtLeastOnce)],
            Self::Share => &[("$share/desk/news/#", Qos::ExactlyOnce)],
            Self::Work => &[("$queue/jobs", Qos::ExactlyOnce)],
            Self::Visit => &[("state/#", Qos::AtLeastOnce)],
            Self::Publish => &[],
        }
    }
}

#[derive(Debug)]
pub struct Device {
    number: usize,
    job: Job,
    receive_maximum: u16,
    pub link: Option<ConnectionId>,
    pub output: Vec<u8>,
    input: Vec<u8>,
    is_connected: bool,
    has_session: bool,
    is_subscribed: bool,

    /// Its own messages, oldest first. `None` once the broker has received one.
    unfinished: Vec<(PacketId, Option<Serial>)>,
    /// The broker's QoS 2 messages that have not been released.
    remembered: BTreeSet<PacketId>,
    /// Those of them that have come on this link, and so count against its Receive Maximum.
    in_flight: BTreeSet<PacketId>,
    will: Option<Serial>,
    has_said_goodbye: bool,
    /// The retained messages that it is owed, or later ones.
    owed: BTreeMap<String, Serial>,
}

impl Device {
    pub fn new(number: usize, job: Job, random: &mut Rng) -> Self {
        Self {
            number,
            job,
            receive_maximum: [1, 3, 500][random.usize(..3)],
            link: None,
            output: Vec::new(),
            input: Vec::new(),
            is_connected: false,
            has_session: false,
            is_subscribed: false,
            unfinished: Vec::new(),
            remembered: BTreeSet::new(),
            in_flight: BTreeSet::new(),
            will: None,
            has_said_goodbye: false,
            owed: BTreeMap::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.is_connected
            && (self.is_subscribed || self.job == Job::Publish)
            && self.unfinished.is_empty()
            && self.remembered.is_empty()
            && self.owed.is_empty()
    }

    pub fn connect(&mut self, link: ConnectionId, post: &mut Post) {
        let is_visitor = self.job == Job::Visit;
        self.link = Some(link);
        self.will = (is_visitor && post.is_open).then(|| post.write("wills/visitor".into()));
        let mut properties = Vec::new();
        Writer(&mut properties)
            .property(
                PropertyId::ReceiveMaximum,
                PropertyValue::Number(self.receive_maximum.into()),
            )
            .property(
                PropertyId::SessionExpiryInterval,
                PropertyValue::Number(if is_visitor { 0 } else { u32::MAX }),
            );
        let flags = u8::from(is_visitor) << 1 | self.will.map_or(0, |_| 0b1_0100);
        write_packet(&mut self.output, Kind::Connect, |writer| {
            writer.string("MQTT").byte(5).byte(flags).u16(0).properties(&properties);
            writer.string(&format!("device-{}", self.number));
            if let Some(will) = self.will {
                writer.properties(&[]).string(post.topic(will)).binary(&post.payload(will));
            }
        });
    }

    /// The broker has closed the link in good order.
    pub fn see_close(&mut self, post: &mut Post) {
        // A takeover by a late CONNECT of its own may have come before its DISCONNECT.
        if let Some(will) = self.will.filter(|_| self.has_said_goodbye && self.is_connected) {
            post.decide(will, Fate::Never);
        }
        self.lose_link(post);
    }

    pub fn lose_link(&mut self, post: &mut Post) {
        if let Some(will) = self.will.take().filter(|_| self.is_connected && !self.has_said_goodbye)
        {
            post.decide(will, Fate::Promised);
        }
        (self.link, self.is_connected, self.has_said_goodbye) = (None, false, false);
        (self.input, self.output, self.in_flight) = Default::default();
        if self.job == Job::Visit {
            (self.has_session, self.is_subscribed) = (false, false);
            self.owed.clear();
        }
    }

    pub fn work(&mut self, post: &mut Post, random: &mut Rng) {
        if !self.is_connected || self.has_said_goodbye {
            return;
        }
        if self.job == Job::Visit && self.is_idle() {
            self.has_said_goodbye = true;
            write_packet(&mut self.output, Kind::Disconnect, |_| {});
        }
        while self.job == Job::Publish
            && post.is_open
            && random.u8(..4) > 0
            && let Some(id) =
                (1..=LAST_PACKET_ID).find(|id| self.unfinished.iter().all(|own| own.0 != *id))
        {
            let serial = post.write(match random.u8(..3) {
                0 => format!("news/{}", self.number),
                1 => format!("$queue/{QUEUE}"),
                _ => format!("state/{}/{}", self.number, random.u8(..20)),
            });
            self.unfinished.push((id, Some(serial)));
            self.send_step((id, Some(serial)), post);
        }
    }

    fn send_step(&mut self, (id, serial): (PacketId, Option<Serial>), post: &Post) {
        let Some(serial) = serial else { return self.answer(Kind::Pubrel, id) };
        let (topic, start) = (post.topic(serial), self.output.len());
        write_packet(&mut self.output, Kind::Publish, |writer| {
            writer.string(topic).u16(id).properties(&[]).raw(&post.payload(serial));
        });
        self.output[start] |= (Qos::ExactlyOnce as u8) << 1 | u8::from(topic.starts_with("state/"));
    }

    fn answer(&mut self, kind: Kind, id: PacketId) {
        if !self.has_said_goodbye {
            write_packet(&mut self.output, kind, |writer| {
                writer.u16(id);
            });
        }
    }

    pub fn receive(&mut self, bytes: &[u8], post: &mut Post, tally: &mut Tally) -> Verdict {
        self.input.extend_from_slice(bytes);
        while let Some(header) =
            FixedHeader::decode(&self.input, Version::V5).map_err(|f| f.to_string())?
            && header.packet_bytes() <= self.input.len()
        {
            let packet = Vec::from_iter(self.input.drain(..header.packet_bytes()));
            self.handle(header, &packet[header.size_bytes..], post, tally)?;
        }
        Ok(())
    }

    fn handle(
        &mut self,
        header: FixedHeader,
        body: &[u8],
        post: &mut Post,
        tally: &mut Tally,
    ) -> Verdict {
        let id = body.first_chunk().copied().map_or(0, u16::from_be_bytes);
        let position = self.unfinished.iter().position(|own| own.0 == id);
        match (header.kind, body, position) {
            (Kind::Connack, &[is_present, 0, ..], _) => self.greet(is_present == 1, post)?,
            // The disk is full, or an older link of its own has taken over.
            (Kind::Connack | Kind::Disconnect, [_, 0x97 | 0x88, ..] | [0x97 | 0x8E, ..], _) => {
                self.will
                    .filter(|_| self.has_said_goodbye)
                    .inspect(|&will| post.decide(will, Fate::Unknown));
                self.will = self.will.filter(|_| !self.has_said_goodbye);
            }
            (Kind::Suback, [_, _, 0, codes @ ..], _) if codes.iter().all(|code| *code <= 2) => {
                self.is_subscribed = true
            }
            // The disk has no room for the retained messages.
            (Kind::Suback, [.., 0x97], _) if self.job == Job::Visit => {
                self.is_subscribed = true;
                self.owed.clear();
            }
            (Kind::Publish, ..) => self.read(header.flags, body, post, tally)?,
            (Kind::Pubrel, ..) => {
                self.remembered.remove(&id);
                self.in_flight.remove(&id);
                self.answer(Kind::Pubcomp, id);
            }
            (Kind::Pubrec, _, Some(position)) => {
                let serial = self.unfinished.remove(position).1.ok_or("a second PUBREC")?;
                let is_refused = body.get(2) >= Some(&0x80);
                post.decide(serial, if is_refused { Fate::Never } else { Fate::Promised });
                if is_refused {
                    tally.add(Reached::MqttRefused);
                } else {
                    self.unfinished.push((id, None));
                    self.answer(Kind::Pubrel, id);
                }
            }
            (Kind::Pubcomp, _, Some(position)) => drop(self.unfinished.remove(position)),
            _ => return Err(format!("device {} has got {header:?} {body:?}", self.number)),
        }
        Ok(())
    }

    fn greet(&mut self, is_present: bool, post: &mut Post) -> Verdict {
        ensure!(is_present || !self.has_session, "the session of device {} is lost", self.number);
        (self.is_connected, self.has_session) = (true, true);
        for step in self.unfinished.clone() {
            step.1.inspect(|&serial| post.send_again(serial));
            self.send_step(step, post);
        }
        if !self.is_subscribed && self.job != Job::Publish {
            write_packet(&mut self.output, Kind::Subscribe, |writer| {
                writer.u16(PacketId::MAX).properties(&[]);
                for &(filter, qos) in self.job.filters() {
                    writer.string(filter).byte(qos as u8);
                }
            });
        }
        if self.job == Job::Visit {
            self.owed = post.retained.clone();
        }
        Ok(())
    }

    fn read(&mut self, flags: u8, body: &[u8], post: &mut Post, tally: &mut Tally) -> Verdict {
        let mut reader = Reader(body);
        let Publish { qos, retain, topic, id, .. } =
            Publish::decode(flags, &mut reader, Version::V5).map_err(|fault| fault.to_string())?;
        let serial = post.identify(topic, reader.0)?;
        tally.extend((flags & FixedHeader::DUP != 0).then_some(Reached::MqttSentAgain));
        tally.extend(retain.then_some(Reached::MqttRetained));
        tally.extend(topic.starts_with("wills/").then_some(Reached::MqttWill));

        self.answer(if qos == Qos::ExactlyOnce { Kind::Pubrec } else { Kind::Puback }, id);
        if self.job == Job::Visit {
            // One that was refused and sent again takes the place of a later one.
            let is_late = post.may_be_late(serial);
            self.owed
                .retain(|owed_topic, least| owed_topic != topic || *least > serial && !is_late);
        } else if qos != Qos::ExactlyOnce || self.remembered.insert(id) {
            post.arrive(serial, self.number, self.job)?;
        } else {
            tally.add(Reached::MqttRepeatIgnored);
        }
        self.in_flight.extend((qos == Qos::ExactlyOnce).then_some(id));
        let limit = usize::from(self.receive_maximum);
        ensure!(
            self.in_flight.len() <= limit,
            "device {} has more than {limit} in flight",
            self.number
        );
        Ok(())
    }
}
