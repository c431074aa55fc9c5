//! The command line.

use clap::value_parser;

use crate::stamp::Stamp;

/// Send load to any AMQP 0-9-1, MQTT or STOMP broker, and check every message.
#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// The broker, as amqp://USER:PASSWORD@HOST:PORT/VHOST, or the same with mqtt:// or stomp://;
    /// only the host is required
    #[arg(long, default_value = "amqp://guest:guest@127.0.0.1:5672")]
    pub url: String,

    /// Where the consumers connect, in any of the protocols [default: --url]
    #[arg(long, value_name = "URL")]
    pub consumer_url: Option<String>,

    /// Publish for this long [default: 10]
    #[arg(long, short, value_parser = parse_seconds, conflicts_with = "count")]
    pub seconds: Option<f64>,

    /// Publish this many messages in all, shared among the producers
    #[arg(long, short = 'n', value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub count: Option<u64>,

    /// Give up when the broker makes no progress for this long
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = parse_seconds)]
    pub timeout: f64,

    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,

    /// Connections that publish
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Producers")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    pub producers: u16,

    /// The size of each body
    #[arg(long, value_name = "BYTES", default_value_t = 100, help_heading = "Producers")]
    #[arg(value_parser = value_parser!(u32).range(Stamp::BYTES as i64..=1 << 30))]
    pub size: u32,

    /// Mark the messages as persistent. In MQTT, use sessions that outlive their connections
    #[arg(long, help_heading = "Producers")]
    pub persistent: bool,

    /// Deal the messages to this many groups in turn, by the header x-group-id
    #[arg(long, value_name = "N", help_heading = "Producers")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub groups: Option<u32>,

    /// Give each message its own x-dedup-id
    #[arg(long, help_heading = "Producers")]
    pub dedup: bool,

    /// Ask for confirms, and let each producer have this many messages unconfirmed. In STOMP
    /// they are receipts. MQTT has them at QoS 1 and 2, and keeps within the broker's Receive
    /// Maximum [default: none; in MQTT, 20]
    #[arg(long, value_name = "IN_FLIGHT", help_heading = "Producers")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub confirms: Option<u32>,

    /// Publish this many evenly spaced messages a second in all, and measure their latency
    /// [default: as many as the broker takes]
    #[arg(long, value_name = "PER_SECOND", help_heading = "Producers")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub rate: Option<u32>,

    /// Let the producers get at most this many messages ahead of the slowest queue's consumers
    /// [default: 20000; for MQTT consumers 1000, past which Mosquitto drops messages]
    #[arg(long, value_name = "N", help_heading = "Producers")]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    pub max_ahead: Option<u64>,

    /// Connections that consume each queue; 0 fills --queue with --count messages and keeps it.
    /// In MQTT, more than one share a subscription
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Consumers")]
    pub consumers: u16,

    /// Let each consumer have this many messages unacknowledged. In MQTT 5 this is its Receive
    /// Maximum [default: 2000]
    #[arg(long, value_name = "N", help_heading = "Consumers")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    pub prefetch: Option<u16>,

    /// Acknowledge this many messages at once, or fewer when deliveries pause
    /// [default: a quarter of --prefetch]
    #[arg(long, value_name = "N", help_heading = "Consumers")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    pub ack_every: Option<u16>,

    /// Publish nothing: consume, verify and remove a --queue that was filled earlier. Repeat that
    /// run's --count, --producers, --size and --fanout
    #[arg(long, requires_all = ["queue", "count"], help_heading = "Consumers")]
    #[arg(conflicts_with_all = ["seconds", "persistent", "groups", "dedup", "confirms", "rate", "max_ahead", "queue_type"])]
    pub drain: bool,

    /// The name of the durable queue to create, which must not exist yet, and of the topic if there
    /// is one. STOMP cannot remove a queue, and leaves it empty [default: a random one]
    #[arg(long, value_name = "NAME", help_heading = "Queues")]
    pub queue: Option<String>,

    /// The queues' x-queue-type [default: the broker's]
    #[arg(long, value_name = "TYPE", help_heading = "Queues")]
    pub queue_type: Option<QueueType>,

    /// Publish to a fanout exchange NAME with this many queues: NAME.0, NAME.1 and so on. With
    /// MQTT or STOMP, publish to the topic NAME with this many subscriptions
    #[arg(long, value_name = "QUEUES", help_heading = "Queues")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    pub fanout: Option<u16>,

    /// Publish and subscribe at this QoS [default: 1 with --confirms or --persistent, otherwise 0]
    #[arg(long, value_name = "0|1|2", help_heading = "MQTT")]
    #[arg(value_parser = value_parser!(u8).range(..=2))]
    pub qos: Option<u8>,

    /// The version to speak [default: 3.1.1]
    #[arg(long, value_name = "VERSION", help_heading = "MQTT")]
    pub mqtt_version: Option<MqttVersion>,

    /// Publish to this many topics under NAME in turn, and subscribe with a wildcard
    #[arg(long, value_name = "N", help_heading = "MQTT")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub topics: Option<u32>,

    /// How the consumers acknowledge [default: client]
    #[arg(long, value_name = "MODE", help_heading = "STOMP")]
    pub ack: Option<AckMode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum MqttVersion {
    #[value(name = "3.1.1")]
    V3_1_1,
    #[value(name = "5")]
    V5,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum AckMode {
    Auto,
    Client,
    ClientIndividual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum QueueType {
    Classic,
    Quorum,
}

impl QueueType {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Quorum => "quorum",
        }
    }
}

fn parse_seconds(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|seconds| (0.001..=1e9).contains(seconds))
        .ok_or("expected a number of seconds from 0.001 to 1000000000")
}
