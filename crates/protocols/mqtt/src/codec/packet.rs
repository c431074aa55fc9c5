//! The fixed header, and the packets that a client sends (section 3).

use super::PropertyId::*;
use super::wire::varint;
use super::{Fault, PacketId, Properties, Qos, Reader, Reason, Version, Writer, varint_bytes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Connect = 1,
    Connack,
    Publish,
    Puback,
    Pubrec,
    Pubrel,
    Pubcomp,
    Subscribe,
    Suback,
    Unsubscribe,
    Unsuback,
    Pingreq,
    Pingresp,
    Disconnect,
    Auth,
}

impl Kind {
    #[rustfmt::skip]
    const ALL: [Self; 15] = [
        Self::Connect, Self::Connack, Self::Publish, Self::Puback, Self::Pubrec, Self::Pubrel,
        Self::Pubcomp, Self::Subscribe, Self::Suback, Self::Unsubscribe, Self::Unsuback,
        Self::Pingreq, Self::Pingresp, Self::Disconnect, Self::Auth,
    ];

    /// The first byte of such a packet. A PUBLISH adds flags of its own.
    #[inline]
    pub fn first_byte(self) -> u8 {
        let has_flag = matches!(self, Self::Pubrel | Self::Subscribe | Self::Unsubscribe);
        (self as u8) << 4 | u8::from(has_flag) << 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FixedHeader {
    pub kind: Kind,
    pub flags: u8,
    pub size_bytes: usize,
    /// What follows it.
    pub remaining_bytes: usize,
}

impl FixedHeader {
    pub const MAX_REMAINING_BYTES: usize = (1 << 28) - 1;
    pub const DUP: u8 = 0b1000;
    pub const RETAIN: u8 = 0b0001;

    /// `None` if more has to arrive.
    #[inline(always)]
    pub fn decode(input: &[u8], version: Version) -> Result<Option<Self>, Fault> {
        let [first, rest @ ..] = input else { return Ok(None) };
        let kind = usize::from(first >> 4).checked_sub(1).map(|position| Kind::ALL[position]);
        let kind = kind.ok_or_else(|| Fault::malformed("there is no packet type 0"))?;
        // MQTT 3.1 sets DUP on whatever it sends again.
        let heeded = if version == Version::V3_1 { first & !Self::DUP } else { *first };
        if kind != Kind::Publish && heeded != kind.first_byte() {
            return Err(Fault::malformed(format_args!("{kind:?} has wrong flags"))); // [MQTT-2.1.3-1]
        }
        let Some((remaining, length_bytes)) = varint(rest)? else { return Ok(None) };
        let remaining_bytes = remaining as usize;
        if version == Version::V5 && length_bytes != varint_bytes(remaining_bytes) {
            return Err(Fault::malformed("its length is padded")); // [MQTT-1.5.5-1]
        }
        Ok(Some(Self { kind, flags: first & 0x0F, size_bytes: 1 + length_bytes, remaining_bytes }))
    }

    #[inline]
    pub fn packet_bytes(self) -> usize {
        self.size_bytes + self.remaining_bytes
    }
}

/// Appends a packet whose contents `write` gives.
#[inline]
pub fn write_packet(out: &mut Vec<u8>, kind: Kind, write: impl FnOnce(&mut Writer<'_>)) {
    let start = out.len();
    out.extend_from_slice(&[kind.first_byte(), 0]);
    write(&mut Writer(out));
    match out.len() - start - 2 {
        length @ ..0x80 => out[start + 1] = length as u8,
        length => {
            let mut encoded = Vec::new();
            Writer(&mut encoded).varint(length);
            out.splice(start + 1..start + 2, encoded);
        }
    }
}

/// A PUBLISH up to its payload, which may not have arrived.
#[derive(Debug, PartialEq)]
pub struct Publish<'a> {
    pub qos: Qos,
    pub retain: bool,
    pub topic: &'a str,
    /// 0 at QoS 0.
    pub id: PacketId,
    pub properties: Properties<'a>,
}

impl<'a> Publish<'a> {
    /// Where its properties begin and where its payload does, if `body` is enough to tell.
    #[inline]
    pub fn measure(
        flags: u8,
        body: &[u8],
        version: Version,
    ) -> Result<Option<(usize, usize)>, Fault> {
        let Some(&length) = body.first_chunk() else { return Ok(None) };
        let start =
            2 + usize::from(u16::from_be_bytes(length)) + if flags & 0b110 == 0 { 0 } else { 2 };
        if version != Version::V5 {
            return Ok(Some((start, start)));
        }
        let length = varint(body.get(start..).unwrap_or_default())?;
        Ok(length.map(|(length, size)| (start, start + size + length as usize)))
    }

    /// Leaves the reader at the payload.
    #[inline]
    pub fn decode(flags: u8, reader: &mut Reader<'a>, version: Version) -> Result<Self, Fault> {
        let qos = Qos::from_bits(flags >> 1)?;
        if qos == Qos::AtMostOnce && flags & FixedHeader::DUP != 0 {
            return Err(Fault::malformed("DUP is set at QoS 0")); // [MQTT-3.3.1-2]
        }
        let allowed = [
            PayloadFormatIndicator,
            MessageExpiryInterval,
            ContentType,
            ResponseTopic,
            CorrelationData,
            SubscriptionIdentifier,
            TopicAlias,
        ];
        Ok(Self {
            qos,
            retain: flags & FixedHeader::RETAIN != 0,
            topic: reader.string()?,
            id: if qos == Qos::AtMostOnce { 0 } else { packet_id(reader)? },
            properties: properties(reader, version, &allowed)?,
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct Connect<'a> {
    pub clean_start: bool,
    pub keep_alive_seconds: u16,
    pub properties: Properties<'a>,
    pub client: &'a str,
    pub will: Option<Will<'a>>,
    pub user: Option<&'a str>,
    pub password: Option<&'a [u8]>,
}

#[derive(Debug, PartialEq)]
pub struct Will<'a> {
    pub publish: Publish<'a>,
    pub payload: &'a [u8],
}

impl<'a> Connect<'a> {
    /// The most that the protocol's name and level take.
    pub const VERSION_BYTES: usize = 9;

    pub fn version(reader: &mut Reader<'_>) -> Result<Version, Fault> {
        let name = reader.binary().ok().filter(|name| matches!(*name, b"MQTT" | b"MQIsdp"));
        let name = name.ok_or_else(|| Fault::malformed("the protocol's name is not MQTT"))?;
        match (name, reader.byte()?) {
            (b"MQIsdp", 3) => Ok(Version::V3_1),
            (b"MQTT", 4) => Ok(Version::V3_1_1),
            (b"MQTT", 5) => Ok(Version::V5),
            (_, level) => Err(Reason::UnsupportedProtocolVersion
                .because(format_args!("protocol level {level} is not supported"))),
        }
    }

    pub fn decode(body: &'a [u8]) -> Result<Self, Fault> {
        let reader = &mut Reader(body);
        let version = Self::version(reader)?;
        let flags = reader.byte()?;
        let [reserved, clean_start, has_will, _, _, will_retain, has_password, has_user] =
            std::array::from_fn(|bit| flags >> bit & 1 == 1);
        let will_qos = Qos::from_bits(flags >> 3)?;
        if reserved || (!has_will && (will_retain || will_qos != Qos::AtMostOnce)) {
            return Err(Fault::malformed(
                "CONNECT has a reserved flag, or a will's without a will",
            ));
        }
        if has_password && !has_user && version != Version::V5 {
            return Err(Fault::malformed("a password needs a user name"));
        }
        let allowed = [
            SessionExpiryInterval,
            ReceiveMaximum,
            MaximumPacketSize,
            TopicAliasMaximum,
            RequestResponseInformation,
            RequestProblemInformation,
            AuthenticationMethod,
            AuthenticationData,
        ];
        let connect = Self {
            clean_start,
            keep_alive_seconds: reader.u16()?,
            properties: properties(reader, version, &allowed)?,
            client: reader.string()?,
            will: has_will
                .then(|| Will::decode(reader, version, will_qos, will_retain))
                .transpose()?,
            user: has_user.then(|| reader.string()).transpose()?,
            password: has_password.then(|| reader.binary()).transpose()?,
        };
        reader.finish().map(|()| connect)
    }
}

impl<'a> Will<'a> {
    fn decode(
        reader: &mut Reader<'a>,
        version: Version,
        qos: Qos,
        retain: bool,
    ) -> Result<Self, Fault> {
        let allowed = [
            WillDelayInterval,
            PayloadFormatIndicator,
            MessageExpiryInterval,
            ContentType,
            ResponseTopic,
            CorrelationData,
        ];
        let properties = properties(reader, version, &allowed)?;
        let publish = Publish { qos, retain, topic: reader.string()?, id: 0, properties };
        Ok(Self { publish, payload: reader.binary()? })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Acknowledgement {
    pub id: PacketId,
    pub is_refusal: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options {
    pub qos: Qos,
    pub no_local: bool,
    pub retain_as_published: bool,
    pub retain_handling: RetainHandling,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum RetainHandling {
    Always,
    IfNew,
    Never,
}

impl Options {
    fn decode(byte: u8, version: Version) -> Result<Self, Fault> {
        if byte >> if version == Version::V5 { 6 } else { 2 } != 0 {
            return Err(Fault::malformed("a subscription has reserved bits set")); // [MQTT-3.8.3-5]
        }
        let retain_handling = match byte >> 4 {
            0 => RetainHandling::Always,
            1 => RetainHandling::IfNew,
            2 => RetainHandling::Never,
            _ => return Err(Fault::protocol_error("there is no Retain Handling 3")),
        };
        let qos = Qos::from_bits(byte).map_err(|_| Fault::protocol_error("there is no QoS 3"))?;
        Ok(Self {
            qos,
            no_local: byte & 4 != 0,
            retain_as_published: byte & 8 != 0,
            retain_handling,
        })
    }
}

/// What a client may send after its CONNECT, other than PUBLISH.
#[derive(Debug, PartialEq)]
pub enum Packet<'a> {
    Puback(Acknowledgement),
    Pubrec(Acknowledgement),
    Pubrel(PacketId),
    Pubcomp(PacketId),
    Subscribe { id: PacketId, identifier: Option<u32>, filters: Vec<(&'a str, Options)> },
    Unsubscribe { id: PacketId, filters: Vec<&'a str> },
    Pingreq,
    Disconnect { is_normal: bool, expiry_seconds: Option<u32> },
}

const PUBLISH_REASONS: &[u8] = &[0x00, 0x10, 0x80, 0x83, 0x87, 0x90, 0x91, 0x97, 0x99];
const RELEASE_REASONS: &[u8] = &[0x00, 0x92];
const DISCONNECT_REASONS: &[u8] =
    &[0x00, 0x04, 0x80, 0x81, 0x82, 0x83, 0x90, 0x93, 0x94, 0x95, 0x96, 0x97, 0x98, 0x99];

impl<'a> Packet<'a> {
    #[inline]
    pub fn decode(kind: Kind, body: &'a [u8], version: Version) -> Result<Self, Fault> {
        let reader = &mut Reader(body);
        let packet = match kind {
            Kind::Puback => Self::Puback(acknowledgement(reader, version, PUBLISH_REASONS)?),
            Kind::Pubrec => Self::Pubrec(acknowledgement(reader, version, PUBLISH_REASONS)?),
            Kind::Pubrel => Self::Pubrel(acknowledgement(reader, version, RELEASE_REASONS)?.id),
            Kind::Pubcomp => Self::Pubcomp(acknowledgement(reader, version, RELEASE_REASONS)?.id),
            Kind::Subscribe => {
                let id = packet_id(reader)?;
                let properties = properties(reader, version, &[SubscriptionIdentifier])?;
                let filters = one_or_more(reader, |reader| {
                    Ok((reader.string()?, Options::decode(reader.byte()?, version)?))
                })?;
                Self::Subscribe {
                    id,
                    identifier: properties.number(SubscriptionIdentifier),
                    filters,
                }
            }
            Kind::Unsubscribe => {
                let id = packet_id(reader)?;
                properties(reader, version, &[])?;
                Self::Unsubscribe { id, filters: one_or_more(reader, Reader::string)? }
            }
            Kind::Pingreq => Self::Pingreq,
            Kind::Disconnect => {
                let allowed = [SessionExpiryInterval, ReasonString, ServerReference];
                let (reason, properties) = ending(reader, version, DISCONNECT_REASONS, &allowed)?;
                let expiry_seconds = properties.number(SessionExpiryInterval);
                Self::Disconnect { is_normal: reason == 0, expiry_seconds }
            }
            _ => {
                return Err(Fault::protocol_error(format_args!(
                    "a client cannot send {kind:?} now"
                )));
            }
        };
        reader.finish().map(|()| packet)
    }
}

#[inline]
fn packet_id(reader: &mut Reader<'_>) -> Result<PacketId, Fault> {
    Some(reader.u16()?).filter(|id| *id != 0).ok_or_else(|| Fault::protocol_error("packet id 0"))
}

#[inline]
fn properties<'a>(
    reader: &mut Reader<'a>,
    version: Version,
    allowed: &[super::PropertyId],
) -> Result<Properties<'a>, Fault> {
    if version == Version::V5 {
        Properties::read(reader, allowed)
    } else {
        Ok(Properties::default())
    }
}

#[inline]
fn acknowledgement(
    reader: &mut Reader<'_>,
    version: Version,
    reasons: &[u8],
) -> Result<Acknowledgement, Fault> {
    let id = packet_id(reader)?;
    let (reason, _) = ending(reader, version, reasons, &[ReasonString])?;
    Ok(Acknowledgement { id, is_refusal: reason >= 0x80 })
}

/// A reason code and properties, either of which may be left out.
#[inline]
fn ending<'a>(
    reader: &mut Reader<'a>,
    version: Version,
    reasons: &[u8],
    allowed: &[super::PropertyId],
) -> Result<(u8, Properties<'a>), Fault> {
    if version != Version::V5 || reader.0.is_empty() {
        return Ok((0, Properties::default()));
    }
    let reason = reader.byte()?;
    if !reasons.contains(&reason) {
        return Err(Fault::protocol_error(format_args!(
            "a client has no reason code {reason:#04x} here"
        )));
    }
    Ok((
        reason,
        if reader.0.is_empty() {
            Properties::default()
        } else {
            Properties::read(reader, allowed)?
        },
    ))
}

/// [MQTT-3.8.3-2], [MQTT-3.10.3-2]
fn one_or_more<'a, T>(
    reader: &mut Reader<'a>,
    read: impl Fn(&mut Reader<'a>) -> Result<T, Fault>,
) -> Result<Vec<T>, Fault> {
    if reader.0.is_empty() {
        return Err(Fault::protocol_error("it has no topic filter"));
    }
    std::iter::from_fn(|| (!reader.0.is_empty()).then(|| read(reader))).collect()
}
