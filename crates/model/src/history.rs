//! Where a dead letter has been. It is kept beside the publisher's bytes, and shown as headers.

use serde::{Deserialize, Serialize};

use crate::{Table, Time, Value};

/// Stored by variant number: add variants at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reason {
    Rejected,
    Expired,
    Overflow,
    DeliveryLimit,
}

impl Reason {
    /// Whether a consumer had a part in it. A cycle without one would never end.
    pub fn involves_consumer(self) -> bool {
        matches!(self, Self::Rejected | Self::DeliveryLimit)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::Overflow => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
        }
    }
}

/// The deaths in one queue for one reason. All but `count` describes the first of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Death {
    pub queue: String,
    pub reason: Reason,
    pub count: u64,
    pub at: Time,
    pub exchange: Vec<u8>,
    pub routing_keys: Vec<Vec<u8>>,
    pub time_to_live_millis: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The queue, the reason and the exchange of the very first death.
    first: (String, Reason, Vec<u8>),
    /// The latest first.
    pub deaths: Vec<Death>,
    /// How many of the oldest deaths came before an operator moved it. Unless it is 0, it is
    /// stored after the rest.
    #[serde(skip)]
    attended: usize,
    /// What a consumer has said about the latest death. If there is one, it is stored last.
    #[serde(skip)]
    pub cause: Option<String>,
}

impl History {
    /// With a message's other options, it has to fit their 16-bit length.
    const MAX_BYTES: usize = 40 << 10;
    pub const MAX_CAUSE_BYTES: usize = 2 << 10;

    pub fn new(death: Death) -> Self {
        let first = (death.queue.clone(), death.reason, death.exchange.clone());
        Self { first, deaths: vec![death], attended: 0, cause: None }
    }

    pub fn add(&mut self, mut death: Death) {
        let is_same = |d: &Death| d.queue == death.queue && d.reason == death.reason;
        if let Some(position) = self.deaths.iter().position(is_same) {
            self.attended -= usize::from(position >= self.deaths.len() - self.attended);
            death = self.deaths.remove(position);
            death.count += 1;
        }
        self.deaths.insert(0, death);
    }

    /// An operator has moved it, so its deaths so far are no part of a cycle.
    pub fn attend(&mut self) {
        self.attended = self.deaths.len();
    }

    /// Drops the oldest deaths until it can be stored. Returns whether any had to go.
    pub fn trim(&mut self) -> bool {
        let before = self.deaths.len();
        while self.encode().len() > Self::MAX_BYTES {
            match &mut self.deaths[..] {
                [only] => only.routing_keys.clear(),
                _ => {
                    self.deaths.pop();
                    self.attended = self.attended.saturating_sub(1);
                }
            }
        }
        self.deaths.len() < before
    }

    /// The latest deaths, back to the last that a consumer or an operator had a part in.
    pub fn unattended(&self) -> impl Iterator<Item = &Death> {
        let latest = &self.deaths[..self.deaths.len() - self.attended];
        latest.iter().take_while(|death| !death.reason.involves_consumer())
    }

    /// RabbitMQ's headers, which replace any of the publisher's with their names.
    pub fn to_headers(&self) -> Table {
        let mut headers = Table::from([(
            "x-death",
            Value::List(self.deaths.iter().map(Death::to_value).collect()),
        )]);
        let last = self.deaths.first().map(|d| ("last", (&d.queue, &d.reason, &d.exchange)));
        let first = ("first", (&self.first.0, &self.first.1, &self.first.2));
        for (which, (queue, reason, exchange)) in [first].into_iter().chain(last) {
            headers.0.extend([
                (format!("x-{which}-death-exchange"), Value::from_bytes(exchange)),
                (format!("x-{which}-death-queue"), queue.as_str().into()),
                (format!("x-{which}-death-reason"), reason.name().into()),
            ]);
        }
        headers.0.extend(self.cause.as_deref().map(|it| ("x-last-death-cause".into(), it.into())));
        headers
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        match (self.attended, &self.cause) {
            (0, None) => postcard::to_stdvec(self),
            (attended, None) => postcard::to_stdvec(&(self, attended)),
            (attended, Some(cause)) => postcard::to_stdvec(&(self, attended, cause)),
        }
        .expect("a vector grows")
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let (history, rest): (Self, _) = postcard::take_from_bytes(bytes).ok()?;
        let (attended, rest) = postcard::take_from_bytes(rest).unwrap_or((0, &[]));
        let (attended, cause) =
            (history.deaths.len().min(attended), postcard::from_bytes(rest).ok());
        Some(Self { attended, cause, ..history })
    }
}

impl Death {
    fn to_value(&self) -> Value {
        let keys = self.routing_keys.iter().map(|key| Value::from_bytes(key)).collect();
        let mut table = Table::from([
            ("count", Value::I64(self.count as i64)),
            ("reason", self.reason.name().into()),
            ("queue", self.queue.as_str().into()),
            ("time", Value::Timestamp(self.at.0 as i64)),
            ("exchange", Value::from_bytes(&self.exchange)),
            ("routing-keys", Value::List(keys)),
        ]);
        let expiration = self.time_to_live_millis.map(|millis| Value::Text(millis.to_string()));
        table.0.splice(..0, expiration.map(|value| ("original-expiration".to_owned(), value)));
        Value::Table(table)
    }
}
