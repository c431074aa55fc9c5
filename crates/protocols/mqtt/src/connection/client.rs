//! What a client has said about itself, and the answers whose form depends on that.

use std::sync::Arc;

use waybill_model::Excerpt;

use crate::codec::{
    Fault, FixedHeader, Kind, PacketId, PropertyId, PropertyValue, Reason, Version, Writer,
    write_packet,
};

pub struct Client {
    /// 3.1.1 until it has said.
    pub version: Version,
    /// Before that it gets no answer [MQTT-3.1.4-1].
    pub has_named_protocol: bool,
    pub id: Box<str>,
    /// The fingerprint of its id.
    pub origin: u64,
    pub asked_to_last: bool,
    /// Its session is stored.
    pub is_lasting: bool,
    pub max_packet_bytes: usize,
    pub wants_problem_information: bool,
    /// The Server Reference for its last packet (section 4.11).
    pub elsewhere: Option<Arc<str>>,
}

impl Default for Client {
    fn default() -> Self {
        Self {
            version: Version::V3_1_1,
            has_named_protocol: false,
            id: Box::default(),
            origin: 0,
            asked_to_last: false,
            is_lasting: false,
            max_packet_bytes: 5 + FixedHeader::MAX_REMAINING_BYTES,
            wants_problem_information: true,
            elsewhere: None,
        }
    }
}

impl Client {
    #[inline]
    pub fn is_v5(&self) -> bool {
        self.version == Version::V5
    }

    /// For the log.
    pub fn describe(&self, fault: &Fault) -> String {
        match &*self.id {
            "" => fault.to_string(),
            id => format!("MQTT client {}: {fault}", Excerpt::of(id)),
        }
    }

    /// A PUBACK, PUBREC, PUBREL or PUBCOMP.
    #[inline]
    pub fn write_answer(&self, kind: Kind, id: PacketId, reason: Reason, out: &mut Vec<u8>) {
        let [high, low] = id.to_be_bytes();
        if reason == Reason::Success || !self.is_v5() {
            out.extend_from_slice(&[kind.first_byte(), 2, high, low]);
        } else {
            out.extend_from_slice(&[kind.first_byte(), 3, high, low, reason as u8]);
        }
    }

    /// A PUBACK or PUBREC of MQTT 5.
    pub fn write_negative_answer(
        &self,
        kind: Kind,
        id: PacketId,
        fault: &Fault,
        out: &mut Vec<u8>,
    ) {
        self.write_explained(kind, self.problem(Some(fault)), out, |writer, properties| {
            writer.u16(id).byte(fault.reason as u8).properties(properties);
        });
    }

    /// A SUBACK or UNSUBACK.
    pub fn write_codes(
        &self,
        kind: Kind,
        id: PacketId,
        codes: &[u8],
        fault: Option<&Fault>,
        out: &mut Vec<u8>,
    ) {
        self.write_explained(kind, self.problem(fault), out, |writer, properties| {
            if self.is_v5() { writer.u16(id).properties(properties) } else { writer.u16(id) }
                .raw(codes);
        });
    }

    pub fn write_refusal(&self, fault: &Fault, out: &mut Vec<u8>) {
        if self.is_v5() {
            self.write_explained(Kind::Connack, Some(fault), out, |writer, properties| {
                writer.byte(0).byte(fault.reason as u8).properties(properties);
            });
        } else if let Some(code) = fault.reason.return_code()
            && (self.has_named_protocol || fault.reason == Reason::UnsupportedProtocolVersion)
        {
            out.extend_from_slice(&[Kind::Connack.first_byte(), 2, 0, code]);
        }
    }

    /// MQTT 3 has no way to say why.
    pub fn write_disconnect(&self, fault: &Fault, out: &mut Vec<u8>) {
        if self.is_v5() {
            self.write_explained(Kind::Disconnect, Some(fault), out, |writer, properties| {
                writer.byte(fault.reason as u8).properties(properties);
            });
        }
    }

    /// [MQTT-3.1.2-29]
    fn problem<'a>(&self, fault: Option<&'a Fault>) -> Option<&'a Fault> {
        fault.filter(|_| self.wants_problem_information)
    }

    /// With the properties that fit, and not at all if nothing does [MQTT-3.1.2-24]. The Reason
    /// String is the first to go.
    fn write_explained(
        &self,
        kind: Kind,
        fault: Option<&Fault>,
        out: &mut Vec<u8>,
        write: impl Fn(&mut Writer<'_>, &[u8]),
    ) {
        let mut explanation = Vec::new();
        if let (Kind::Connack | Kind::Disconnect, Some(address)) = (kind, &self.elsewhere) {
            Writer(&mut explanation)
                .property(PropertyId::ServerReference, PropertyValue::Text(address));
        }
        let reference_bytes = explanation.len();
        if let Some(fault) = fault {
            Writer(&mut explanation)
                .property(PropertyId::ReasonString, PropertyValue::Text(&fault.cause));
        }
        for properties in [&explanation[..], &explanation[..reference_bytes], &[]] {
            if self.write_if_it_fits(kind, out, |writer| write(writer, properties)) {
                return;
            }
        }
    }

    pub fn write_if_it_fits(
        &self,
        kind: Kind,
        out: &mut Vec<u8>,
        write: impl FnOnce(&mut Writer<'_>),
    ) -> bool {
        let start = out.len();
        write_packet(out, kind, write);
        let fits = out.len() - start <= self.max_packet_bytes;
        out.truncate(if fits { out.len() } else { start });
        fits
    }
}
