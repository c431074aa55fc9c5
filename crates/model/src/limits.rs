//! The bounds on what clients can make the broker hold.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::wire::{self, StaticText};

/// With the other properties, they fit the frame of 128 KiB that AMQP 0-9-1 clients expect.
pub const MAX_HEADERS_BYTES: usize = 124 << 10;
/// A connection gives back scratch memory beyond this after each message.
pub const KEPT_SCRATCH_BYTES: usize = 2048;

/// One bound, with the name of the setting that changes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    #[serde(deserialize_with = "wire::intern")]
    pub setting: StaticText,
    pub value: u64,
}

impl Limit {
    /// For what has been accepted once, and must be read again whatever the setting is by now.
    pub const ANY_DEPTH: Self =
        Self { value: wire::MAX_DEPTH as u64, ..Limits::DEFAULT.max_nesting_depth };

    #[inline]
    pub fn allows(self, amount: u64) -> bool {
        amount <= self.value
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the limit is {} (setting {})", self.value, self.setting)
    }
}

macro_rules! limits {
    ($($name:ident = $default:expr;)*) => {
        /// Each field is the setting of the same name; `docs/settings.md` describes them.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Limits {
            $(pub $name: Limit,)*
        }

        impl Limits {
            pub const DEFAULT: Self =
                Self { $($name: Limit { setting: stringify!($name), value: $default },)* };
        }
    };
}

limits! {
    max_message_bytes = 128 << 20;
    max_login_frame_bytes = 64 << 10;
    max_header_bytes = 128 << 10;
    max_nesting_depth = 64;
    max_connections_per_user = 100_000;
    max_channels_per_connection = 2047;
    max_channels_per_user = 200_000;
    max_consumers_per_user = 200_000;
    max_queues_per_user = 100_000;
    max_exchanges = 100_000;
    max_bindings = 1_000_000;
    max_topology_bytes = 256 << 20;
    max_unacknowledged_per_channel = 1_000_000;
    max_transaction_bytes = 256 << 20;
    max_transaction_entries = 1_000_000;
    max_transactions_per_channel = 1000;
    max_prepared_transactions = 100_000;
    xa_timeout_seconds = 3600;
    max_duplicate_ids = 20_000_000;
    max_retained_messages = 1_000_000;
    amqp_max_link_seconds = 7 * 86_400;
    mqtt_max_in_flight = 1000;
    mqtt_receive_maximum = 65_535;
    mqtt_max_subscriptions = 250_000;
    mqtt_max_topic_aliases = 64;
    mqtt_max_session_seconds = u32::MAX as u64;
    redis_max_backlog_bytes = 1 << 30;
    max_partitions = 10_000;
    kafka_partitions = 1;
    kafka_creates_topics = 1;
    kafka_retention_seconds = 7 * 86_400;
    kafka_max_inflated_bytes = 64 << 20;
    kafka_max_transaction_seconds = 900;
    kafka_max_idle_seconds = 7 * 86_400;
    xmpp_max_stanza_bytes = 256 << 10;
    xmpp_max_stanzas_per_second = 200_000;
    xmpp_max_backlog_bytes = 256 << 20;
    xmpp_max_account_bytes = 4 << 20;
    xmpp_max_resources = 64;
    xmpp_resume_seconds = 300;
    xmpp_ack_seconds = 60;
    history_bytes = 256 << 20;
    memory_budget_bytes = 128 << 20;
}

impl Limits {
    /// Of a body and its headers together.
    #[inline]
    pub fn max_whole_message_bytes(&self) -> u64 {
        self.max_message_bytes.value + self.max_header_bytes.value
    }
}
