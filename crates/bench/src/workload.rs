//! What a run does, with the defaults filled in.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use waybill_mqtt::codec::{Qos, Version};

use crate::conflicts::find_conflict;
use crate::url::{BrokerUrl, Protocol};
use crate::{AckMode, BenchError, MqttVersion, Options, QueueType};

const DEFAULT_SECONDS: f64 = 10.0;
const DEFAULT_MAX_AHEAD: u64 = 20_000;
const DEFAULT_PREFETCH: u16 = 2_000;
/// What Mosquitto holds for a client, and what it takes from one, unless it is told otherwise.
const DEFAULT_MQTT_MAX_AHEAD: u64 = 1_000;
const DEFAULT_MQTT_IN_FLIGHT: u64 = 20;

#[derive(Debug)]
pub struct Workload {
    pub producer_url: BrokerUrl,
    pub consumer_url: BrokerUrl,
    pub mode: Mode,
    pub length: Length,
    pub timeout: Duration,
    pub producers: usize,
    pub body_bytes: usize,
    pub persistent: bool,
    pub groups: Option<u64>,
    pub has_duplicate_ids: bool,
    pub confirms_in_flight: Option<u64>,
    pub rate_per_second: Option<u64>,
    pub max_ahead: u64,
    pub consumers_per_queue: usize,
    pub prefetch: u16,
    pub ack_every: u64,
    /// What producers publish to: the only queue, or else what fans out to all of them.
    pub destination: String,
    pub route: Route,
    /// How many topics under the destination take turns, if it is not the topic itself.
    pub topics: Option<u64>,
    /// For a topic in MQTT or STOMP, these only name its subscriptions.
    pub queues: Vec<String>,
    pub queue_type: Option<QueueType>,
    pub qos: Qos,
    pub mqtt_version: Version,
    pub ack_mode: AckMode,
}

/// What kind of thing the destination is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Queue,
    /// Only from AMQP to AMQP.
    FanoutExchange,
    Topic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    EndToEnd,
    Fill,
    Drain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    Time(Duration),
    Messages(u64),
}

impl Workload {
    pub fn new(options: &Options) -> Result<Self, BenchError> {
        let workload = Self::with_defaults(options)?;
        match find_conflict(options, &workload) {
            Some(conflict) => Err(BenchError::Options(conflict)),
            None => Ok(workload),
        }
    }

    fn with_defaults(options: &Options) -> Result<Self, BenchError> {
        let producer_url = BrokerUrl::parse(&options.url, "--url")?;
        let consumer_url = match &options.consumer_url {
            Some(url) => BrokerUrl::parse(url, "--consumer-url")?,
            None => producer_url.clone(),
        };
        let (inlet, outlet) = (producer_url.protocol, consumer_url.protocol);
        let qos = options.qos.unwrap_or(u8::from(options.persistent || options.confirms.is_some()));
        let mqtt_in_flight = (inlet == Protocol::Mqtt && qos > 0).then_some(DEFAULT_MQTT_IN_FLIGHT);
        let prefetch = options.prefetch.unwrap_or(DEFAULT_PREFETCH);
        let duration = Duration::from_secs_f64(options.seconds.unwrap_or(DEFAULT_SECONDS));
        let destination = options.queue.clone().unwrap_or_else(random_name);
        Ok(Self {
            producer_url,
            consumer_url,
            mode: match (options.drain, options.consumers) {
                (true, _) => Mode::Drain,
                (false, 0) => Mode::Fill,
                (false, _) => Mode::EndToEnd,
            },
            length: options.count.map_or(Length::Time(duration), Length::Messages),
            timeout: Duration::from_secs_f64(options.timeout),
            producers: options.producers.into(),
            body_bytes: options.size as usize,
            persistent: options.persistent,
            groups: options.groups.map(u64::from),
            has_duplicate_ids: options.dedup,
            confirms_in_flight: options.confirms.map(u64::from).or(mqtt_in_flight),
            rate_per_second: options.rate.map(u64::from),
            max_ahead: options.max_ahead.unwrap_or(match outlet {
                Protocol::Mqtt => DEFAULT_MQTT_MAX_AHEAD,
                Protocol::Amqp | Protocol::Stomp => DEFAULT_MAX_AHEAD,
            }),
            consumers_per_queue: options.consumers.into(),
            prefetch,
            ack_every: options.ack_every.unwrap_or(prefetch.div_ceil(4)).into(),
            route: match (inlet, outlet, options.fanout) {
                (Protocol::Amqp, Protocol::Amqp, Some(_)) => Route::FanoutExchange,
                (Protocol::Mqtt, ..) | (_, Protocol::Mqtt, _) | (.., Some(_)) => Route::Topic,
                (.., None) => Route::Queue,
            },
            topics: options.topics.map(u64::from),
            queues: match options.fanout {
                Some(count) => (0..count).map(|index| format!("{destination}.{index}")).collect(),
                None => vec![destination.clone()],
            },
            destination,
            queue_type: options.queue_type,
            qos: Qos::from_bits(qos).expect("--qos is at most 2"),
            mqtt_version: match options.mqtt_version {
                Some(MqttVersion::V5) => Version::V5,
                Some(MqttVersion::V3_1_1) | None => Version::V3_1_1,
            },
            ack_mode: options.ack.unwrap_or(AckMode::Client),
        })
    }

    /// One producer's part of `total` messages that are dealt to the producers in turn.
    pub fn share(&self, total: u64, producer: usize) -> u64 {
        total.saturating_sub(producer as u64).div_ceil(self.producers as u64)
    }
}

/// Short, because it travels with every message.
pub fn random_name() -> String {
    format!("bench{:06x}", RandomState::new().hash_one(()) >> 40)
}

#[cfg(test)]
impl Workload {
    pub fn from_flags(flags: &str) -> Result<Self, String> {
        use clap::{Args, Command, FromArgMatches};

        let matches = Options::augment_args(Command::new("bench").no_binary_name(true))
            .try_get_matches_from(flags.split_whitespace())
            .map_err(|error| error.to_string())?;
        Self::new(&Options::from_arg_matches(&matches).unwrap()).map_err(|error| error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flags_mean_ten_seconds_through_one_queue() {
        let workload = Workload::from_flags("").unwrap();
        assert_eq!(workload.mode, Mode::EndToEnd);
        assert_eq!(workload.length, Length::Time(Duration::from_secs(10)));
        assert_eq!((workload.prefetch, workload.ack_every), (2_000, 500));
        assert_eq!(workload.queues, [workload.destination]);
    }

    #[test]
    fn fanout_queues_are_numbered() {
        let workload = Workload::from_flags("--queue news --fanout 2").unwrap();
        assert_eq!(workload.queues, ["news.0", "news.1"]);
    }

    #[test]
    fn the_route_is_one_that_both_protocols_have() {
        for (flags, route) in [
            ("--fanout 2", Route::FanoutExchange),
            ("--url stomp://broker", Route::Queue),
            ("--url stomp://broker --fanout 2", Route::Topic),
            ("--url mqtt://broker --consumer-url amqp://broker", Route::Topic),
            ("--consumer-url mqtt://broker", Route::Topic),
        ] {
            assert_eq!(Workload::from_flags(flags).unwrap().route, route, "{flags}");
        }
    }

    #[test]
    fn confirms_and_qos_imply_each_other_in_mqtt() {
        let implied = |flags| {
            let workload = Workload::from_flags(&format!("--url mqtt://broker {flags}")).unwrap();
            (workload.qos, workload.confirms_in_flight)
        };
        assert_eq!(implied(""), (Qos::AtMostOnce, None));
        assert_eq!(implied("--confirms 5"), (Qos::AtLeastOnce, Some(5)));
        assert_eq!(implied("--qos 2"), (Qos::ExactlyOnce, Some(20)));
    }

    #[test]
    fn acknowledgements_keep_within_a_small_prefetch() {
        assert_eq!(Workload::from_flags("--prefetch 1").unwrap().ack_every, 1);
    }

    #[test]
    fn shares_add_up_to_the_total() {
        let workload = Workload::from_flags("--producers 3").unwrap();
        assert_eq!([0, 1, 2].map(|producer| workload.share(7, producer)), [3, 2, 2]);
        assert_eq!([0, 1, 2].map(|producer| workload.share(1, producer)), [1, 0, 0]);
    }
}
