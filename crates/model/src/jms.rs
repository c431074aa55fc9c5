//! JMS's property names and ActiveMQ's rules for destinations, which several protocols follow.

pub const APP_ID: &str = "JMSXAppID";
pub const USER_ID: &str = "JMSXUserID";
pub const GROUP_ID: &str = "JMSXGroupID";
pub const GROUP_SEQUENCE: &str = "JMSXGroupSeq";

pub const ADVISORY_PREFIX: &str = "ActiveMQ.Advisory.";
pub const DEAD_LETTER_QUEUE: &str = "ActiveMQ.DLQ";

/// The queue that a client means by this name.
#[inline]
pub fn real_queue_name(name: &str) -> &str {
    if name == DEAD_LETTER_QUEUE { "DLQ" } else { name }
}

pub fn has_wildcard(name: &str) -> bool {
    name.split('.').any(|level| matches!(level, "*" | ">"))
}

/// A level `>` stands for all that follows, whatever the pattern goes on to say.
pub fn binding_key(pattern: &str) -> Vec<u8> {
    let mut levels: Vec<_> = pattern.split('.').collect();
    if let Some(rest) = levels.iter().position(|level| *level == ">") {
        levels.splice(rest.., ["#"]);
    }
    levels.join(".").into()
}

/// The queue `Consumer.A.VirtualTopic.B` gets what is sent to the topic `VirtualTopic.B`.
pub fn virtual_topic(queue: &str) -> Option<&str> {
    let (consumer, topic) = queue.strip_prefix("Consumer.")?.split_once('.')?;
    (topic.starts_with("VirtualTopic.") && !has_wildcard(consumer)).then_some(topic)
}
