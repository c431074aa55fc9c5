//! A consumer's arguments as plain fields.

use fastrand::Rng;
use waybill_model::{Consume, ConsumerId, Table, Value};

use crate::COLOR;

/// The empty one stands for a message without the header.
pub const COLORS: [&str; 3] = ["", "red", "blue"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Subscription {
    pub auto_ack: bool,
    pub browses: bool,
    pub priority: i64,
    /// Whether it wants red or not red. A message without a color is neither.
    pub wants_red: Option<bool>,
}

impl Subscription {
    pub const BROWSER: Self = Self { auto_ack: true, browses: true, priority: 0, wants_red: None };

    pub fn choose(random: &mut Rng) -> Self {
        let priority = [0, 0, 0, 5, -5][random.usize(..5)];
        Self {
            priority,
            wants_red: (random.u8(..4) == 0).then(|| random.bool()),
            ..Self::default()
        }
    }

    pub fn selects(self, color: &[u8]) -> bool {
        self.wants_red.is_none_or(|wants_red| !color.is_empty() && wants_red == (color == b"red"))
    }

    pub fn to_consume(self, consumer: ConsumerId, queue: &str) -> Consume {
        let mut arguments = Table::from([
            ("x-priority", Value::I64(self.priority)),
            ("x-browse", Value::Bool(self.browses)),
        ]);
        arguments.0.extend(self.wants_red.map(|wants_red| {
            let not = if wants_red { "" } else { "NOT " };
            ("x-selector".into(), Value::Text(format!("{not}({COLOR} = 'red')")))
        }));
        let (queue, auto_ack) = (queue.into(), self.auto_ack);
        Consume { consumer, queue, auto_ack, arguments, ..Consume::default() }
    }
}
