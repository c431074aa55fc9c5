//! A topic's configs, and the stream's arguments that they stand for.
//!
//! A config that has been set is also kept as an argument under its own name, which the engine passes
//! over. So it is described as it was given, and `retention.ms` outlasts a spell without `delete`.

use std::collections::BTreeMap;

use waybill_model::stream::{age_millis, arguments};
use waybill_model::{Excerpt, Limits, QueueSpec, Sites, Table, Value};

use super::configs::{Described, Kind, SET_FOR_TOPIC, UNSET};
use crate::code::{Code, Outcome};

pub const CLEANUP: &str = "cleanup.policy";
const RETENTION_MILLIS: &str = "retention.ms";
const MAX_BATCH_BYTES: &str = "max.message.bytes";
const TIMESTAMP_TYPE: &str = "message.timestamp.type";
const MIN_REPLICAS: &str = "min.insync.replicas";
const STAMPED_BY_BROKER: &str = "LogAppendTime";
const NO_LIMIT: &str = "-1";
const NEVER: &str = "9223372036854775807";

struct Config {
    name: &'static str,
    values: Values,
    /// Empty if a setting decides it, or if it has none.
    default: &'static str,
    /// With the cleanup policy that it needs.
    argument: Option<(&'static str, Option<&'static str>)>,
}

enum Values {
    Int { min: i64 },
    Long { min: i64 },
    Ratio,
    OneOf(&'static [&'static str]),
    Policies,
    Name,
}

const fn config(name: &'static str, values: Values, default: &'static str) -> Config {
    Config { name, values, default, argument: None }
}

impl Config {
    const fn is(self, argument: &'static str, policy: Option<&'static str>) -> Self {
        Self { argument: Some((argument, policy)), ..self }
    }
}

const DELETE: Option<&str> = Some("delete");
const COMPACT: Option<&str> = Some("compact");

const CONFIGS: [Config; 18] = [
    config(CLEANUP, Values::Policies, "delete"),
    config("compression.type", Values::OneOf(&["producer"]), "producer"),
    config("delete.retention.ms", Values::Long { min: 0 }, "86400000")
        .is(arguments::TOMBSTONE_AGE, COMPACT),
    // Every record is synced, which meets any value of these two.
    config("flush.messages", Values::Long { min: 1 }, "1"),
    config("flush.ms", Values::Long { min: 0 }, "0"),
    config("max.compaction.lag.ms", Values::Long { min: 1 }, NEVER).is(arguments::MAX_LAG, COMPACT),
    config(MAX_BATCH_BYTES, Values::Int { min: 0 }, ""),
    config(TIMESTAMP_TYPE, Values::OneOf(&["CreateTime", STAMPED_BY_BROKER]), "CreateTime"),
    config("min.cleanable.dirty.ratio", Values::Ratio, "0.5").is(arguments::DIRTY_RATIO, COMPACT),
    config("min.compaction.lag.ms", Values::Long { min: 0 }, "0").is(arguments::MIN_LAG, COMPACT),
    config(MIN_REPLICAS, Values::Int { min: 1 }, "1"),
    config("retention.bytes", Values::Long { min: -1 }, NO_LIMIT).is(arguments::MAX_BYTES, DELETE),
    config(RETENTION_MILLIS, Values::Long { min: -1 }, "").is(arguments::MAX_AGE, DELETE),
    config("segment.bytes", Values::Int { min: 1 }, "1048576").is(arguments::CHUNK_BYTES, None),
    config("segment.ms", Values::Long { min: 1 }, "3600000").is(arguments::CHUNK_AGE, None),
    config("unclean.leader.election.enable", Values::OneOf(&["false"]), "false"),
    config("waybill.exchange", Values::Name, "").is(arguments::FORWARD_EXCHANGE, None),
    config("waybill.routing.key", Values::Name, "").is(arguments::FORWARD_KEY, None),
];

/// The configs that are not left to their defaults.
#[derive(Default)]
pub struct Settings(BTreeMap<&'static str, String>);

impl Settings {
    /// Also of a stream that another protocol has declared.
    pub fn of(spec: &QueueSpec, limits: &Limits) -> Self {
        let given = |name| {
            spec.arguments.get(name).filter(|it| !matches!(it, Value::Null | Value::Bool(false)))
        };
        let deletes = given(arguments::MAX_AGE).or(given(arguments::MAX_BYTES)).is_some();
        let cleanup =
            given(arguments::COMPACT).map(|_| if deletes { "compact,delete" } else { "compact" });
        let mut settings =
            Self(cleanup.map(|policy| (CLEANUP, policy.to_owned())).into_iter().collect());
        for config in &CONFIGS {
            let by_argument = config
                .argument
                .and_then(|(name, _)| given(name))
                .map(|value| config.text_of(value));
            let is_unlimited = config.name == RETENTION_MILLIS && settings.deletes();
            let by_argument = by_argument.or(is_unlimited.then(|| NO_LIMIT.to_owned()));
            let note = spec
                .arguments
                .get(config.name)
                .map(Value::to_string)
                .filter(|text| config.values.allow(text));
            let value =
                note.or(by_argument.filter(|value| Some(value) != config.default(limits).as_ref()));
            settings.0.extend(value.map(|value| (config.name, value)));
        }
        settings
    }

    /// `None` leaves it to its default.
    pub fn set(
        &mut self,
        name: &str,
        value: Option<&str>,
        sites: &Sites,
        limits: &Limits,
    ) -> Outcome {
        let shown = Excerpt::of(name);
        let config = CONFIGS.iter().find(|config| config.name == name);
        let config = config.ok_or_else(|| {
            Code::INVALID_CONFIG.because(format_args!("topic config {shown} is not supported"))
        })?;
        let Some(value) = value.map(str::trim) else {
            self.0.remove(name);
            return Ok(());
        };
        let (number, majority) =
            (value.parse::<u64>().unwrap_or(0), sites.nodes.len() as u64 / 2 + 1);
        let problem = match name {
            _ if !config.values.allow(value) => config.values.expectation(),
            MIN_REPLICAS if number > majority => {
                format!("a record is confirmed by a majority, which is {majority}")
            }
            MAX_BATCH_BYTES if !limits.max_message_bytes.allows(number) => {
                limits.max_message_bytes.to_string()
            }
            _ => {
                self.0.insert(config.name, value.into());
                return Ok(());
            }
        };
        let value = Excerpt::of(value);
        Err(Code::INVALID_CONFIG
            .because(format_args!("invalid value {value} for topic config {shown}: {problem}")))
    }

    pub fn policies(&self) -> impl Iterator<Item = &str> {
        self.0.get(CLEANUP).map_or("delete", String::as_str).split(',').map(str::trim)
    }

    pub fn deletes(&self) -> bool {
        self.policies().any(|policy| Some(policy) == DELETE)
    }

    pub fn describe(&self, limits: &Limits) -> Vec<Described> {
        let describe = |config: &Config| {
            let (own, default) = (self.0.get(config.name).cloned(), config.default(limits));
            let source = if own.is_some() { SET_FOR_TOPIC } else { UNSET };
            Described {
                name: config.name,
                value: own.or(default),
                source,
                kind: config.values.kind(),
                is_read_only: false,
            }
        };
        CONFIGS.iter().map(describe).collect()
    }

    pub fn new_topic(&self, name: &str, partitions: u32, limits: &Limits) -> QueueSpec {
        let arguments = Table::from([
            (arguments::TYPE, arguments::STREAM.into()),
            (arguments::PARTITIONS, Value::I32(partitions as i32)),
        ]);
        self.applied_to(
            QueueSpec { name: name.into(), durable: true, arguments, ..QueueSpec::default() },
            limits,
        )
    }

    /// An argument that means the same keeps its spelling, so that its declarations still match.
    pub fn applied_to(&self, mut spec: QueueSpec, limits: &Limits) -> QueueSpec {
        let mut put = |name: &str, value: Option<Value>, config: &Config| {
            let text_of = |value| config.text_of(value);
            if spec.arguments.get(name).map(text_of) != value.as_ref().map(text_of) {
                spec.arguments.remove(name);
                spec.arguments.0.extend(value.map(|value| (name.to_owned(), value)));
            }
        };
        let has = |wanted| self.policies().any(|policy| policy == wanted);
        put(arguments::COMPACT, has("compact").then_some(Value::Bool(true)), &CONFIGS[0]);
        for config in &CONFIGS {
            let own = self.0.get(config.name).cloned();
            put(config.name, own.clone().map(Value::Text), config);
            if let Some((name, policy)) = config.argument {
                let text = own
                    .or_else(|| config.default(limits).filter(|_| config.name == RETENTION_MILLIS));
                put(
                    name,
                    text.filter(|_| policy.is_none_or(has))
                        .and_then(|text| config.values.argument(&text)),
                    config,
                );
            }
        }
        spec
    }
}

/// What a producer has to keep to.
pub struct Intake {
    pub max_batch_bytes: Option<usize>,
    pub stamps: bool,
    pub needs_keys: bool,
}

impl Intake {
    pub fn of(spec: &QueueSpec) -> Self {
        let text = |name| spec.arguments.get(name)?.as_text();
        Self {
            max_batch_bytes: text(MAX_BATCH_BYTES).and_then(|digits| digits.parse().ok()),
            stamps: text(TIMESTAMP_TYPE) == Some(STAMPED_BY_BROKER),
            needs_keys: spec.arguments.get(arguments::COMPACT) == Some(&Value::Bool(true)),
        }
    }
}

impl Config {
    fn default(&self, limits: &Limits) -> Option<String> {
        match (self.name, limits.kafka_retention_seconds.value) {
            (RETENTION_MILLIS, 0) => Some(NO_LIMIT.into()),
            (RETENTION_MILLIS, seconds) => Some((1000 * seconds).to_string()),
            (MAX_BATCH_BYTES, _) => Some(limits.max_message_bytes.value.to_string()),
            _ => Some(self.default.to_owned()).filter(|text| !text.is_empty()),
        }
    }

    fn text_of(&self, argument: &Value) -> String {
        let number = age_millis(argument)
            .filter(|_| matches!(self.values, Values::Int { .. } | Values::Long { .. }));
        number.map_or_else(|| argument.to_string(), |number| number.to_string())
    }
}

impl Values {
    fn allow(&self, text: &str) -> bool {
        match *self {
            Self::Int { min } => text.parse().is_ok_and(|number: i32| i64::from(number) >= min),
            Self::Long { min } => text.parse().is_ok_and(|number: i64| number >= min),
            Self::Ratio => text.parse().is_ok_and(|ratio: f64| (0.0..=1.0).contains(&ratio)),
            Self::OneOf(choices) => choices.contains(&text),
            Self::Policies => {
                text.len() < 64
                    && text.split(',').all(|it| matches!(it.trim(), "delete" | "compact"))
            }
            Self::Name => text.len() <= 255,
        }
    }

    fn expectation(&self) -> String {
        match self {
            Self::Int { min } | Self::Long { min } => {
                format!("expected a whole number of at least {min}")
            }
            Self::Ratio => "expected a number from 0 to 1".into(),
            Self::OneOf(choices) => format!("expected {}", choices.join(" or ")),
            Self::Policies => "expected delete, compact or both".into(),
            Self::Name => "expected at most 255 bytes".into(),
        }
    }

    /// `None` for no limit.
    fn argument(&self, text: &str) -> Option<Value> {
        match self {
            Self::Int { .. } | Self::Long { .. } => {
                text.parse().ok().filter(|it| (0..i64::MAX).contains(it)).map(Value::I64)
            }
            Self::Ratio => text.parse().ok().map(Value::F64),
            Self::OneOf(_) | Self::Policies | Self::Name => Some(text.into()),
        }
    }

    fn kind(&self) -> Kind {
        match self {
            Self::Int { .. } => Kind::Int,
            Self::Long { .. } => Kind::Long,
            Self::Ratio => Kind::Double,
            Self::OneOf(["false"]) => Kind::Boolean,
            Self::OneOf(_) | Self::Name => Kind::String,
            Self::Policies => Kind::List,
        }
    }
}
