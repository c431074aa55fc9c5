//! The exchange of `open` frames (section 2.4.1), between which a client joins its virtual host.

use std::time::Duration;

use waybill_model::{Action, Command, Effects, Introduction, Refusal, Request, Table, Value};

use super::{Amqp10Connection, MAIN, MAX_FRAME_BYTES, Phase};
use crate::calls::{Call, Claim};
use crate::codec::frames::{AMQP_FRAME, MIN_MAX_FRAME_BYTES, Open, write_frame};
use crate::codec::values::{self, Reader};
use crate::codec::{Field, Item, Symbol, Symbols, encoded, write_list, write_map};
use crate::fault::Fault;

/// Says that links in settle mode `second` can be resumed.
pub const RESUMABLE_LINKS: &str = "waybill:resumable-links";
pub const FAILOVER_LIST: &str = "failover-server-list";
pub const VIRTUAL_HOST_PREFIX: &str = "vhost:";
const SOLE_CONNECTION: &str = "sole-connection-for-container";
const CAPABILITIES: [&str; 5] =
    ["ANONYMOUS-RELAY", "DELAYED_DELIVERY", "SHARED-SUBS", SOLE_CONNECTION, RESUMABLE_LINKS];

const MAX_CONTAINER_BYTES: usize = 255;
const MIN_KEEPALIVE: Duration = Duration::from_millis(10);

/// What the server knows before the client has spoken.
#[derive(Clone, Copy)]
pub struct Welcome {
    /// The client's certificate names a user.
    pub has_certificate: bool,
    /// 0 for none.
    pub heartbeat_seconds: u16,
}

/// What the handshake settles.
#[derive(Default)]
pub struct Peer {
    pub user: Box<str>,
    pub may_impersonate: bool,
    pub mechanism: Option<&'static str>,
    pub container: String,
    claim: Option<Claim>,
    properties: Table,
    /// Before it leaves in good order, it gives back whatever its application has seen.
    pub returns_what_was_seen: bool,
    pub max_frame_bytes: usize,
    pub channel_max: u16,
    /// The URLs of the cluster's nodes, until it has been told of them.
    pub nodes: Vec<String>,

    /// How far the broker has got.
    pub has_header: bool,
    pub has_joined: bool,
    pub is_opened: bool,
    /// The virtual host's.
    pub identity: u64,
}

impl Amqp10Connection {
    pub(super) fn take_open(
        &mut self,
        open: &Open<'_>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let peer = &mut self.peer;
        peer.max_frame_bytes = open.max_frame_size.unwrap_or(u32::MAX) as usize;
        peer.channel_max = open.channel_max.unwrap_or(u16::MAX);
        if peer.max_frame_bytes < MIN_MAX_FRAME_BYTES {
            return Err(Fault::InvalidField("max-frame-size is at least 512"));
        }
        self.keep_alive(open.idle_time_out, effects);
        if self.bridge.is_some() {
            self.begin_bridge(open, effects);
            return Ok(());
        }
        if open.container_id.len() > MAX_CONTAINER_BYTES {
            return Err(Fault::InvalidField("a container id has at most 255 bytes"));
        }

        let (peer, property) = (&mut self.peer, |name| open.properties.get(name));
        peer.container = open.container_id.into();
        peer.claim = open.desired_capabilities.has(SOLE_CONNECTION).then(|| {
            match property("sole-connection-enforcement-policy").and_then(Item::unsigned) {
                Some(1) => Claim::Replacing,
                _ => Claim::Sole,
            }
        });
        peer.returns_what_was_seen = property("product").and_then(Item::text) == Some("QpidJMS");
        if let size_bytes @ ..=Introduction::MAX_PROPERTIES_BYTES = open.properties.data.len()
            && let Some(Value::Table(properties)) =
                Reader::of_headers(size_bytes).read(open.properties)
        {
            peer.properties = properties;
        }

        // As in RabbitMQ. Most clients fill it with the name that they have dialled.
        let virtual_host = open.hostname.and_then(|name| name.strip_prefix(VIRTUAL_HOST_PREFIX));
        effects.actions.push(Action::Open { virtual_host: virtual_host.map(String::from) });
        self.phase = Phase::Admission;
        Ok(())
    }

    /// Section 2.4.5: each end names half of the silence that it puts up with.
    pub(super) fn keep_alive(&self, peer_millis: Option<u32>, effects: &mut Effects) {
        let wanted =
            peer_millis.filter(|millis| *millis > 0).map(|it| Duration::from_millis(it.into()));
        let own = Duration::from_secs(self.welcome.heartbeat_seconds.into());
        effects.actions.push(Action::Keepalive {
            send_after: wanted.map(|period| (period / 2).max(MIN_KEEPALIVE)),
            give_up_after: (!own.is_zero()).then_some(2 * own),
        });
    }

    pub(super) fn introduction(&mut self) -> Introduction {
        Introduction {
            protocol: "AMQP 1.0",
            name: Some(self.peer.container.as_str().into()),
            mechanism: self.peer.mechanism,
            heartbeat_seconds: self.welcome.heartbeat_seconds.into(),
            properties: std::mem::take(&mut self.peer.properties),
        }
    }

    pub(super) fn claim_container(&mut self, joined: Result<(), Refusal>, effects: &mut Effects) {
        if let Err(refusal) = joined {
            return self.fail(refusal.into(), effects);
        }
        self.peer.has_joined = true;
        let (container, claim) =
            (self.peer.container.clone(), self.peer.claim.unwrap_or(Claim::Shared));
        effects.commands.extend([
            Command::request(MAIN, Request::OpenChannel),
            Command::request(MAIN, Request::SurviveErrors),
            Call::Open { container, claim, nonce: self.nonce }.on(MAIN, None),
        ]);
        effects.actions.push(Action::ListNodes);
    }

    pub(super) fn admit(&mut self, identity: u64, effects: &mut Effects) {
        self.peer.identity = identity;
        match self.phase {
            Phase::Admission if self.bridge.is_some() => self.greet(effects),
            Phase::Admission => {
                self.write_open(None, false, effects);
                self.phase = Phase::Work;
            }
            _ => {}
        }
    }

    pub(super) fn write_open(
        &mut self,
        hostname: Option<&str>,
        is_refusal: bool,
        effects: &mut Effects,
    ) {
        let mut nodes = std::mem::take(&mut self.peer.nodes);
        // The list is only a hint, and must not make the frame too large.
        if nodes.len() < 2 || self.peer.max_frame_bytes < MIN_MAX_FRAME_BYTES * nodes.len() {
            nodes.clear();
        }
        let mut properties = Table::from([
            ("product", "Waybill".into()),
            ("version", env!("CARGO_PKG_VERSION").into()),
            // Qpid JMS puts it before a topic's name, and takes it off again.
            ("topic-prefix", "topic://".into()),
        ]);
        properties.0.extend(
            is_refusal.then(|| ("amqp:connection-establishment-failed".into(), Value::Bool(true))),
        );
        let properties = encoded(|out| {
            write_map(out, |out| {
                if !nodes.is_empty() {
                    Symbol(FAILOVER_LIST).write(out);
                    write_list(out, |out| {
                        let nodes = nodes.iter().filter_map(|url| describe_node(url));
                        nodes.map(|node| write_map(out, |out| write_fields(&node, out))).count()
                    });
                }
                usize::from(!nodes.is_empty()) + write_fields(&properties, out)
            })
        });

        let open = Open {
            container_id: &format!("waybill-{:016x}", self.peer.identity),
            hostname,
            max_frame_size: Some(MAX_FRAME_BYTES as u32),
            channel_max: Some(
                (self.limits.max_channels_per_connection.value - 1).try_into().unwrap_or(u16::MAX),
            ),
            idle_time_out: Some(1000 * u32::from(self.welcome.heartbeat_seconds))
                .filter(|it| *it > 0),
            offered_capabilities: Symbols(CAPABILITIES.into()),
            properties: Item::of(&properties),
            ..Open::default()
        };
        write_frame(AMQP_FRAME, 0, &open, 0, effects.output.buffer());
        self.peer.is_opened = true;
    }
}

fn describe_node(url: &str) -> Option<Table> {
    let (scheme, address) = url.split_once("://")?;
    let (host, port) = address.rsplit_once(':')?;
    Some(Table::from([
        ("scheme", scheme.into()),
        ("network-host", host.trim_matches(['[', ']']).into()),
        ("port", Value::U16(port.parse().ok()?)),
    ]))
}

/// Returns how many they are.
fn write_fields(fields: &Table, out: &mut Vec<u8>) -> usize {
    for (name, value) in fields.iter() {
        Symbol(name).write(out);
        values::write(value, out);
    }
    fields.0.len()
}
