//! Every setting, declared once: its key, type, default and description.

mod cluster;
mod file;
mod logins;
mod outbox;
mod ports;
#[cfg(test)]
mod reference;
mod serving;
mod sources;
mod values;
mod xmpp;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use tracing::level_filters::LevelFilter;
use waybill_admin::{Origins, QueueSeries, WebhookUrl};
use waybill_model::Limits;
use waybill_model::cluster::Node;
use waybill_outbox::{Address, Columns, TableName};
use waybill_server::{BridgeSpec, DialbackFrom, Proxies, XmppDomain, XmppPeer};

use self::cluster::Peers;
use self::ports::Choice;
pub use self::ports::Endpoint;
pub use self::sources::Flag;
use self::values::{Count, Interval, OrAuto, Size, Switch, Value};
use self::xmpp::NameServers;
use crate::log::LogFormat;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const YEAR_MILLIS: u64 = 365 * 86_400_000;

/// A setting under `limits` is the field of [`Limits`] with its name, and has its default there.
/// The ports' settings come from the table of protocols.
macro_rules! settings {
    (
        $($(#[doc = $doc:literal])+ $key:ident: $type:ty = $default:literal;)*
        limits { $($(#[doc = $limit_doc:literal])+ $limit:ident: $limit_type:ty;)* }
    ) => {
        pub struct Settings {
            $(pub $key: $type,)*
            limits: Limits,
            /// Only those that have been set.
            ports: BTreeMap<&'static str, Choice>,
        }

        fn keys() -> impl Iterator<Item = &'static str> {
            [$(stringify!($key),)* $(stringify!($limit),)*].into_iter().chain(ports::keys())
        }

        impl Default for Settings {
            fn default() -> Self {
                Self {
                    $($key: Value::parse($default).expect("defaults are valid"),)*
                    limits: Limits::DEFAULT,
                    ports: BTreeMap::new(),
                }
            }
        }

        impl Settings {
            /// `None` if there is no such key. The error says what was expected.
            fn set(&mut self, key: &str, text: &str) -> Option<Result<(), String>> {
                Some(match key {
                    $(stringify!($key) => Value::parse(text).map(|value| self.$key = value),)*
                    $(stringify!($limit) => <$limit_type>::parse(text)
                        .map(|value| self.limits.$limit.value = value.0),)*
                    _ => return self.set_port(key, text),
                })
            }
        }

        /// Each setting's key, default and description.
        #[cfg(test)]
        fn describe() -> Vec<(&'static str, String, &'static str)> {
            use values::Bounded;
            vec![
                $((stringify!($key), $default.to_owned(), concat!($($doc),+)),)*
                $((
                    stringify!($limit),
                    <$limit_type>::show(Limits::DEFAULT.$limit.value),
                    concat!($($limit_doc),+),
                ),)*
            ]
        }
    };
}

settings! {
    /// Where messages are stored. It is created if it is missing.
    data_dir: PathBuf = "waybill-data";
    /// The address to listen on. Any but a loopback address needs a [way to log in](access.md#logins)
    /// other than `guest`. `::` takes both IPv6 and IPv4.
    bind: IpAddr = "127.0.0.1";
    /// Added to every port other than 0.
    port_offset: u16 = "0";
    /// Every node of a [cluster](cluster.md), this one too, as `host:port` of its peer port, with commas
    /// between them. With none, the broker is a single node.
    peers: Peers = "";
    /// What the nodes of a cluster know one another by. It is the same on all, and should be long and random.
    cluster_secret: String = "";
    /// Which of `peers` this is. Without it, that is the one with this machine's address and its peer port.
    node: Option<Node> = "";
    /// The port for other nodes. `auto` is the port of `node` if that is set, and otherwise 25672.
    peer_port: OrAuto<u16> = "auto";
    /// The name under which clients are referred to this node: by other nodes, and in Kafka's metadata.
    /// Without it, that is its host in `peers`, or else the address that the client has connected to.
    advertised_host: String = "";
    /// The port that Kafka's clients are referred to, if they reach `kafka_port` under another.
    kafka_advertised_port: OrAuto<u16> = "auto";
    /// The same for `kafka_tls_port`.
    kafka_advertised_tls_port: OrAuto<u16> = "auto";
    /// A PEM file with the broker's certificate, and after it the rest of its chain. With one, the
    /// [TLS](transports.md#tls) ports open.
    tls_cert: Option<PathBuf> = "";
    /// A PEM file with that certificate's private key, unless the key is in `tls_cert`.
    tls_key: Option<PathBuf> = "";
    /// A PEM file of authorities. A client certificate that one of them signed is a login.
    tls_client_ca: Option<PathBuf> = "";
    /// Whether the TLS ports refuse a client that has no such certificate.
    tls_require_client_cert: bool = "false";
    /// Who sends a [PROXY header](transports.md#behind-a-load-balancer): `off`, `on` for everybody,
    /// or addresses and networks with commas between them.
    proxy_protocol: Proxies = "off";
    /// [Web pages](transports.md#web-pages) that may log in as `guest` or by certificate, with commas
    /// between them, such as `https://app.example.com`.
    allowed_origins: Origins = "";
    /// An administrator who may log in from anywhere, and do everything in every virtual host.
    user: String = "";
    /// That user's password.
    password: String = "";
    /// Whether `guest` may log in with the password `guest`. That never works from another machine.
    allow_guest: bool = "true";
    /// Whether a client certificate whose name is no user's may log in. It may then do everything in
    /// the virtual host `/`.
    allow_unknown_certificates: bool = "true";
    /// A JWKS file, or a PEM file of public keys. A [token](access.md#tokens) that one of them signed is
    /// a login. It is read again when it changes.
    jwt_keys: Option<PathBuf> = "";
    /// A secret of at least 32 bytes, for tokens signed with HS256.
    jwt_secret: String = "";
    /// If it is set, a token's `iss` must be this.
    jwt_issuer: String = "";
    /// A token's `aud` must have this.
    jwt_audience: String = "waybill";
    /// Only the scopes that begin with this count. If it is empty, that is `jwt_audience` and a dot.
    jwt_scope_prefix: String = "";
    /// The claim of a token that names its user.
    jwt_name_claim: String = "sub";
    /// How long a login to the console lasts.
    session_lifetime: Interval<1000, { 30 * 86_400_000 }> = "12h";
    /// Disk space for the [audit log](access.md#the-audit-log). The oldest lines make room.
    audit_log_bytes: Size<{ 256 * KIB }, { 64 * GIB }> = "64MiB";
    /// Stored users.
    max_users: Count<1, 1_000_000> = "100000";
    /// Virtual hosts, counting `/`. Each takes three threads and eight file handles.
    max_virtual_hosts: Count<1, 10_000> = "256";
    /// How long a client has from connecting until it has logged in, or sent an HTTP request. A
    /// PROXY header and the TLS handshake count against it.
    login_timeout: Interval<1, 3_600_000> = "10s";
    /// The heartbeat interval that is proposed to AMQP clients, in whole seconds. The client
    /// decides, and 0 proposes none. In AMQP 1.0 it is the broker's idle time-out.
    heartbeat: Interval<0, 65_535_000> = "60s";
    /// Free disk space that messages may not use, so that acknowledgements can always be written.
    /// Room for a checkpoint and a compaction is kept on top of it.
    disk_reserve_bytes: Size<{ 4 * MIB }, { u64::MAX }> = "32MiB";
    /// How many threads serve connections. With 0, one fewer than there are cores, and at least 1.
    threads: Count<0, 1024> = "0";
    /// While inputs come less than this far apart, a thread polls for the next instead of sleeping.
    /// That trades CPU time for latency, and 0 turns it off.
    busy_poll: Interval<0, 1000> = "250us";
    /// One of `error`, `warn`, `info`, `debug` and `off`. The log goes to standard error.
    log_level: LevelFilter = "info";
    /// `text`, or `json` for [one object on each line](monitoring.md#the-log).
    log_format: LogFormat = "text";
    /// Which queues have [metrics](monitoring.md#metrics) of their own: `all`, `none`, or `declared`
    /// for all but those of subscriptions.
    metrics_queues: QueueSeries = "declared";
    /// Whether a dead-letter queue that is not empty raises an [alert](monitoring.md#alerts).
    alert_dead_letters: bool = "true";
    /// The age of a queue's oldest message that raises an alert. 0 turns it off.
    alert_age: Interval<0, YEAR_MILLIS> = "15m";
    /// The number of messages in a queue that raises an alert. 0 turns it off.
    alert_depth: Count<0, { u64::MAX }> = "100000";
    /// How long messages may wait with no consumer before that raises an alert. 0 turns it off.
    alert_no_consumers: Interval<0, YEAR_MILLIS> = "5m";
    /// How long an XA branch may stay prepared and undecided before that raises an alert. 0 turns it off.
    alert_in_doubt: Interval<0, YEAR_MILLIS> = "5m";
    /// Less room for messages on the disk raises an alert. `auto` is 1GiB or a tenth of the disk,
    /// whichever is less, and 0 turns it off.
    alert_disk_bytes: OrAuto<Size<0, { u64::MAX }>> = "auto";
    /// How long a node must be missing, or a journal short of copies, to raise an alert. 0 turns these off.
    alert_cluster: Interval<0, YEAR_MILLIS> = "30s";
    /// How long the outbox relay must be down or behind, or a row parked, to raise an alert. 0 turns these off.
    alert_outbox: Interval<0, YEAR_MILLIS> = "1m";
    /// Where to [post alerts](monitoring.md#the-webhook) as they begin and end.
    alert_webhook_url: Option<WebhookUrl> = "";
    /// Queues to push to other brokers or to pull from them, one [bridge](bridges.md) on each line or with commas between them.
    bridges: Vec<BridgeSpec> = "";
    /// The PostgreSQL database whose [outbox](outbox.md) to relay, as `postgres://user:password@host/database`.
    /// Without it, there is no relay.
    outbox_url: Option<Address> = "";
    /// Its table, as `table` or `schema.table`. Case matters.
    outbox_table: TableName = "waybill_outbox";
    /// The [columns](outbox.md#an-existing-table) that are not found by their names, such as `body=data, key=account`.
    outbox_columns: Columns = "";
    /// The virtual host that its rows are published in.
    outbox_vhost: String = "/";
    /// The exchange for a row that names none. Without it, the routing key is a queue's name.
    outbox_exchange: String = "";
    /// How often the relay looks for rows that it has not been notified of.
    outbox_poll: Interval<1, 1000> = "250ms";
    /// What follows the `@` in the address of an [XMPP](xmpp.md) account.
    xmpp_domain: XmppDomain = "localhost";
    /// The domains to [federate](xmpp-federation.md) with, with commas between them. `example.org=10.0.0.1:5269` also
    /// says where one is, in place of DNS. With none, federation is off.
    xmpp_peers: Vec<XmppPeer> = "";
    /// The port for those servers. It is open only if there are any.
    xmpp_server_port: u16 = "5269";
    /// A PEM file of the authorities that sign their certificates. Without it, those are the system's.
    xmpp_peer_ca: Option<PathBuf> = "";
    /// Which of them may do without a certificate for their domain, and use dialback: `on` for all, `loopback`
    /// for those on this machine, or `off`.
    xmpp_dialback: DialbackFrom = "loopback";
    /// Whom to ask for their SRV records, as addresses with commas between them. Without it, the name servers in `/etc/resolv.conf`.
    xmpp_name_servers: NameServers = "";

    limits {
        /// Memory for cached messages and buffers. Beyond it, messages wait on disk.
        memory_budget_bytes: Size<{ 8 * MIB }, { 1024 * GIB }>;
        /// Disk space for the [history](trace.md#the-history) of finished messages, in all virtual hosts
        /// together, and at most a 16th of the disk. With 0, none is recorded or kept.
        history_bytes: Size<0, { u64::MAX }>;
        /// The largest message body, up to 1 GiB.
        max_message_bytes: Size<1, GIB>;
        /// The largest frame before a client has logged in.
        max_login_frame_bytes: Size<{ 4 * KIB }, MIB>;
        /// The headers of a STOMP frame, the properties of an MQTT or JMS message, and any MQTT packet,
        /// OpenWire command or Redis command that carries no message.
        max_header_bytes: Size<{ 4 * KIB }, { 16 * MIB }>;
        /// How deep tables and arrays may be nested in headers and arguments, up to 256.
        max_nesting_depth: Count<2, 256>;
        /// Open connections of one user. The open-file limit is usually reached first: 64 handles
        /// are kept for the journal, and further clients wait to be accepted.
        max_connections_per_user: Count<1, { u32::MAX as u64 }>;
        /// Open channels on one connection. In AMQP 1.0, its sessions, and also its links.
        max_channels_per_connection: Count<1, 65_535>;
        /// Open channels of one user. Also the resumable AMQP 1.0 links that it keeps.
        max_channels_per_user: Count<1, { u32::MAX as u64 }>;
        /// Consumers of one user.
        max_consumers_per_user: Count<1, { u32::MAX as u64 }>;
        /// Queues that one user has declared.
        max_queues_per_user: Count<1, { u32::MAX as u64 }>;
        /// Exchanges, besides the built-in ones.
        max_exchanges: Count<1, { u32::MAX as u64 }>;
        /// Bindings.
        max_bindings: Count<1, { u32::MAX as u64 }>;
        /// Memory for the names and arguments of queues, exchanges and bindings, for selectors
        /// and browsers, and for MQTT sessions, wills and retained topics.
        /// Each level of a topic binding counts as 350 bytes.
        max_topology_bytes: Size<{ 64 * KIB }, { 1024 * GIB }>;
        /// Unacknowledged deliveries on one channel. Its consumers then wait, as at a prefetch
        /// limit, and a `basic.get` is refused.
        max_unacknowledged_per_channel: Count<1, { u32::MAX as u64 }>;
        /// Duplicate ids that all queues together remember, at about 50 bytes each.
        max_duplicate_ids: Count<1, { u32::MAX as u64 }>;
        /// The bodies and properties that one transaction may send.
        max_transaction_bytes: Size<1, { 1024 * GIB }>;
        /// The messages of one transaction, counted once for each queue, and its settlements.
        max_transaction_entries: Count<1, 10_000_000>;
        /// Open transactions on one channel, or on one OpenWire or AMQP 1.0 connection. AMQP 0-9-1 needs one.
        max_transactions_per_channel: Count<1, { u32::MAX as u64 }>;
        /// Transactions that are prepared and not yet decided.
        max_prepared_transactions: Count<1, { u32::MAX as u64 }>;
        /// How long an [XA](transactions.md#xa) branch may stay unprepared before it is rolled back.
        xa_timeout_seconds: Count<1, { u32::MAX as u64 }>;
        /// Topics with a retained message, at about 200 bytes each. The messages stay on disk.
        max_retained_messages: Count<0, { u32::MAX as u64 }>;
        /// The longest that a [resumable](amqp-1-0.md#exactly-once) AMQP 1.0 link is kept while it is detached.
        amqp_max_link_seconds: Count<1, { u32::MAX as u64 }>;
        /// QoS 1 and 2 messages that an MQTT client is sent ahead of its acknowledgements. Its own
        /// Receive Maximum holds if that is lower.
        mqtt_max_in_flight: Count<1, 30_000>;
        /// QoS 1 and 2 messages that an MQTT 5 client may send ahead of the broker's answers.
        mqtt_receive_maximum: Count<1, 65_535>;
        /// Subscriptions of one MQTT session.
        mqtt_max_subscriptions: Count<1, 1_000_000>;
        /// Topic aliases of an MQTT 5 connection, in each direction. The topics that a client has given
        /// one may add up to `max_header_bytes`.
        mqtt_max_topic_aliases: Count<0, 65_535>;
        /// How long an MQTT session may outlast its connection. The default means for ever.
        mqtt_max_session_seconds: Count<0, { u32::MAX as u64 }>;
        /// The messages that wait for one Redis subscriber, mostly on disk. Beyond it, the subscriber
        /// is closed.
        redis_max_backlog_bytes: Size<{ 64 * KIB }, { u64::MAX }>;
        /// The partitions of one stream.
        max_partitions: Count<1, 100_000>;
        /// Whether a Kafka topic is made on its first use.
        kafka_creates_topics: Switch;
        /// The partitions of a Kafka topic whose client names no number.
        kafka_partitions: Count<1, 100_000>;
        /// How long a Kafka topic keeps its records, unless it is given a `retention.ms`. 0 is for ever.
        kafka_retention_seconds: Count<0, { u32::MAX as u64 }>;
        /// The records of one compressed Kafka batch, once inflated.
        kafka_max_inflated_bytes: Size<KIB, GIB>;
        /// The longest `transaction.timeout.ms` that a Kafka producer may ask for.
        kafka_max_transaction_seconds: Count<1, { 24 * 86_400 }>;
        /// How long Kafka's transactional ids, and the offsets of a group without members, are kept
        /// unused. A producer's sequence numbers are kept for a seventh of it.
        kafka_max_idle_seconds: Count<1, { u32::MAX as u64 }>;
        /// The largest stanza from an XMPP client, or `max_message_bytes` if that is less. A peer may send twice as much.
        xmpp_max_stanza_bytes: Size<10_000, { 64 * MIB }>;
        /// The stanzas that one XMPP connection may send in a second. Past that, it is not read until the next.
        xmpp_max_stanzas_per_second: Count<1, { u32::MAX as u64 }>;
        /// The stanzas that wait for one XMPP account, session or peer, mostly on disk. Further ones are refused.
        xmpp_max_backlog_bytes: Size<{ 64 * KIB }, { u64::MAX }>;
        /// Memory for one XMPP account's roster, blocklist, vCard, nodes, subscriptions and sessions.
        xmpp_max_account_bytes: Size<{ 64 * KIB }, GIB>;
        /// The sessions of one XMPP account. The work for its presence grows with their square.
        xmpp_max_resources: Count<1, 100_000>;
        /// How long an XMPP session can be resumed after its connection has ended. With 0, none can.
        xmpp_resume_seconds: Count<0, { u32::MAX as u64 }>;
        /// How long an XMPP client or peer may take to acknowledge a message, before its connection counts as dead.
        xmpp_ack_seconds: Count<1, { u32::MAX as u64 }>;
    }
}
