//! The names of consumers' and queues' arguments. `docs/queues.md` describes each.

use crate::stream::arguments as stream;

pub const PRIORITY: &str = "x-priority";
/// Also a binding's.
pub const SELECTOR: &str = "x-selector";
pub const BROWSE: &str = "x-browse";
pub const CLAIM: &str = "x-claim";
pub const KEEP_GROUPS: &str = "x-keep-groups";
pub const COMPANION: &str = "x-companion";
pub const PREFETCH: &str = "x-prefetch";
/// Also a queue's.
pub const CONSUMER_TIMEOUT: &str = "x-consumer-timeout";

/// Of a subscription's queue.
pub const NO_LOCAL: &str = "x-no-local";

/// All that the engine reads when a queue or a stream is declared.
pub const OF_QUEUES: &[&str] = &[
    CONSUMER_TIMEOUT,
    NO_LOCAL,
    "x-message-ttl",
    "x-expires",
    "x-max-length",
    "x-overflow",
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-dead-letter-strategy",
    "x-delivery-limit",
    "x-retry-delay",
    "x-retry-multiplier",
    "x-retry-max-delay",
    "x-delayed-retry-type",
    "x-delayed-retry-min",
    "x-delayed-retry-max",
    "x-group-max-in-flight",
    "x-dedup-window",
    "x-dedup-max-ids",
    "x-message-deduplication",
    "x-max-priority",
    "x-single-active-consumer",
    "x-keep-returned",
    "x-deaf-to",
    "x-ignore-policies",
    "x-paused",
    "x-owner",
    "x-trace",
    "x-alert-age",
    "x-alert-depth",
    "x-alert-no-consumers",
    "x-stream-filter-size-bytes",
    stream::TYPE,
    stream::PARTITIONS,
    stream::MAX_AGE,
    stream::MAX_BYTES,
    stream::CHUNK_BYTES,
    stream::CHUNK_AGE,
    stream::COMPACT,
    stream::MIN_LAG,
    stream::MAX_LAG,
    stream::DIRTY_RATIO,
    stream::TOMBSTONE_AGE,
    stream::FORWARD_EXCHANGE,
    stream::FORWARD_KEY,
];
