//! A queue's arguments as plain fields. A seed combines them freely.

use fastrand::Rng;
use waybill_model::{QueueSpec, Table, Value};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules {
    pub durable: bool,
    pub time_to_live_millis: Option<u64>,
    pub unused_millis: Option<u64>,
    pub max_length: Option<u64>,
    pub max_bytes: Option<u64>,
    pub overflow: Overflow,
    /// An exchange, and a key in place of the message's own.
    pub dead_letters: Option<(&'static str, Option<&'static str>)>,
    /// For room in a full target, in place of going to the fallback queue.
    pub dead_letters_wait: bool,
    pub delivery_limit: Option<u64>,
    /// The first rest. Each further one is three times as long, up to ten times the first.
    pub retry_millis: Option<u64>,
    pub group_max_in_flight: Option<u64>,
    /// In milliseconds and in ids. Few ids are forgotten one by one, and so exactly on time.
    pub duplicate_window: Option<(u64, u64)>,
    pub max_priority: u8,
    pub single_active_consumer: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Overflow {
    #[default]
    DropHead,
    Refuse,
    RefuseAndDeadLetter,
}

impl Rules {
    /// Durable, and without dead letters or an end of its own. Limits grow with `scale`.
    pub fn choose(random: &mut Rng, scale: u64, typical_bytes: u64) -> Self {
        use Overflow::*;
        let rarity = random.u8(2..6);
        let mut perhaps = |choices: &[u64]| {
            (random.u8(..rarity) == 0).then(|| choices[random.usize(..choices.len())])
        };
        Self {
            durable: true,
            time_to_live_millis: perhaps(&[0, 40, 700, 5000, 60_000]),
            max_length: perhaps(&[0, 1, 3, 5, 12]).map(|length| length * scale),
            max_bytes: perhaps(&[1, 0, 0])
                .filter(|&chosen| chosen > 0)
                .map(|_| 4 * scale * typical_bytes),
            delivery_limit: perhaps(&[0, 1, 2, 4]),
            retry_millis: perhaps(&[10, 300, 2000]),
            group_max_in_flight: perhaps(&[1, 1, 2]),
            duplicate_window: perhaps(&[100, 5000, 1 << 30]).map(|millis| (millis, 3)),
            max_priority: perhaps(&[1, 3]).unwrap_or(0) as u8,
            single_active_consumer: perhaps(&[0, 1]) == Some(1),
            overflow: [DropHead, DropHead, Refuse, RefuseAndDeadLetter][random.usize(..4)],
            ..Self::default()
        }
    }

    pub fn has_limit(&self) -> bool {
        self.max_length.is_some() || self.max_bytes.is_some()
    }

    pub fn rest_millis(&self, returns: u32) -> Option<u64> {
        self.retry_millis.map(|first| first * 3_u64.saturating_pow(returns - 1).min(10))
    }

    pub fn to_spec(&self, name: &str, paused: Option<bool>) -> QueueSpec {
        let numbers = [
            ("x-message-ttl", self.time_to_live_millis),
            ("x-expires", self.unused_millis),
            ("x-max-length", self.max_length),
            ("x-max-length-bytes", self.max_bytes),
            ("x-delivery-limit", self.delivery_limit),
            ("x-retry-delay", self.retry_millis),
            ("x-retry-multiplier", self.retry_millis.map(|_| 3)),
            ("x-retry-max-delay", self.retry_millis.map(|first| 10 * first)),
            ("x-group-max-in-flight", self.group_max_in_flight),
            ("x-dedup-window", self.duplicate_window.map(|window| window.0)),
            ("x-dedup-max-ids", self.duplicate_window.map(|window| window.1)),
            ("x-max-priority", (self.max_priority > 0).then_some(self.max_priority.into())),
        ];
        let overflow = match self.overflow {
            Overflow::DropHead => None,
            Overflow::Refuse => Some("reject-publish"),
            Overflow::RefuseAndDeadLetter => Some("reject-publish-dlx"),
        };
        let others = [
            ("x-overflow", overflow.map(Value::from)),
            ("x-dead-letter-exchange", self.dead_letters.map(|to| to.0.into())),
            ("x-dead-letter-routing-key", self.dead_letters.and_then(|to| to.1).map(Value::from)),
            ("x-dead-letter-strategy", self.dead_letters_wait.then(|| "at-least-once".into())),
            ("x-single-active-consumer", self.single_active_consumer.then_some(Value::Bool(true))),
            ("x-paused", paused.map(Value::Bool)),
        ];
        let all = numbers
            .map(|(name, n)| (name, n.map(|n| Value::I64(n as i64))))
            .into_iter()
            .chain(others);
        let arguments =
            Table(all.filter_map(|(name, value)| Some((name.into(), value?))).collect());
        QueueSpec { name: name.into(), durable: self.durable, arguments, ..QueueSpec::default() }
    }
}
