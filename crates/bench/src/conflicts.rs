//! Options that contradict each other, or that a protocol cannot honour. [`Options`] declares the
//! conflicts that depend on no value.

use waybill_mqtt::codec::{Qos, Version};

use crate::mqtt::{MAX_BODY_BYTES, MAX_IN_FLIGHT};
use crate::url::Protocol;
use crate::workload::{Mode, Route, Workload};
use crate::{AckMode, Options};

/// Leaves room for a fanout queue's suffix in the 255 bytes that brokers allow.
const MAX_NAME_BYTES: usize = 249;

type Conflict = Option<&'static str>;

pub fn find_conflict(options: &Options, workload: &Workload) -> Conflict {
    in_mqtt(options, workload)
        .or_else(|| in_stomp(options, workload))
        .or_else(|| in_any_protocol(options, workload))
}

fn first<const N: usize>(conflicts: [(bool, &'static str); N]) -> Conflict {
    conflicts.into_iter().find_map(|(found, conflict)| found.then_some(conflict))
}

/// Whether the producers speak it, and whether the consumers do.
fn speakers(protocol: Protocol, workload: &Workload) -> (bool, bool) {
    (workload.producer_url.protocol == protocol, workload.consumer_url.protocol == protocol)
}

fn in_any_protocol(options: &Options, workload: &Workload) -> Conflict {
    let (amqp_publishes, amqp_consumes) = speakers(Protocol::Amqp, workload);
    let fills = options.consumers == 0;
    let tunes_consumers =
        options.prefetch.is_some() || options.ack_every.is_some() || options.max_ahead.is_some();
    let in_flight = workload.producers as u64 * workload.confirms_in_flight.unwrap_or(1);
    let name = &workload.destination;
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    first([
        (fills && options.drain, "--drain needs at least one consumer"),
        (
            workload.mode != Mode::EndToEnd && !amqp_consumes,
            "--consumers 0 and --drain count what a queue holds, so they need an amqp:// --consumer-url",
        ),
        (
            fills && (options.queue.is_none() || options.count.is_none()),
            "--consumers 0 keeps its messages for --drain, so it needs --queue and --count",
        ),
        (
            fills && tunes_consumers,
            "--prefetch, --ack-every and --max-ahead have no effect with --consumers 0",
        ),
        (
            options.groups.is_some() && options.consumers > 1,
            "--groups needs one consumer: with more, groups overtake each other, which is checked for",
        ),
        (
            workload.ack_every > workload.prefetch.into(),
            "--ack-every cannot be more than --prefetch",
        ),
        (
            workload.mode == Mode::EndToEnd && workload.max_ahead < in_flight,
            "--max-ahead (20000 by default, or 1000 in MQTT) must be at least --producers times --confirms",
        ),
        (!(1..=MAX_NAME_BYTES).contains(&name.len()), "--queue must be 1 to 249 bytes long"),
        (
            !(is_plain || (amqp_publishes && amqp_consumes)),
            "with MQTT or STOMP, --queue may have only letters, digits, '-' and '_'",
        ),
    ])
}

fn in_mqtt(options: &Options, workload: &Workload) -> Conflict {
    let (publishes, consumes) = speakers(Protocol::Mqtt, workload);
    let is_spoken = publishes || consumes;
    let (is_v5, is_qos_0) = (workload.mqtt_version == Version::V5, workload.qos == Qos::AtMostOnce);
    first([
        (
            !is_spoken && (options.qos.is_some() || options.mqtt_version.is_some()),
            "--qos and --mqtt-version need an mqtt:// URL",
        ),
        (!publishes && options.topics.is_some(), "--topics needs an mqtt:// --url"),
        (is_spoken && is_qos_0 && options.persistent, "--persistent needs --qos 1 or 2 in MQTT"),
        (
            publishes && is_qos_0 && options.confirms.is_some(),
            "--confirms needs --qos 1 or 2 in MQTT",
        ),
        (
            publishes && workload.confirms_in_flight > Some(MAX_IN_FLIGHT),
            "--confirms can be at most 32767 in MQTT",
        ),
        (
            publishes && !is_v5 && (options.groups.is_some() || options.dedup),
            "--groups and --dedup are user properties, so they need --mqtt-version 5",
        ),
        (
            is_spoken && workload.body_bytes > MAX_BODY_BYTES,
            "--size can be at most 255 MiB in MQTT",
        ),
        (
            consumes && options.prefetch.is_some() && (is_qos_0 || !is_v5),
            "--prefetch is the Receive Maximum, so it needs --mqtt-version 5 and --qos 1 or 2",
        ),
        (
            consumes && options.ack_every.is_some(),
            "--ack-every has no effect in MQTT, which acknowledges each message",
        ),
        (consumes && options.queue_type.is_some(), "--queue-type has no effect on MQTT consumers"),
    ])
}

fn in_stomp(options: &Options, workload: &Workload) -> Conflict {
    let (_, consumes) = speakers(Protocol::Stomp, workload);
    let consumes_topic = consumes && workload.route == Route::Topic;
    first([
        (!consumes && options.ack.is_some(), "--ack needs consumers with a stomp:// URL"),
        (
            workload.ack_mode != AckMode::Client && options.ack_every.is_some(),
            "--ack-every needs --ack client",
        ),
        (
            workload.ack_mode == AckMode::Auto && options.prefetch.is_some(),
            "--prefetch has no effect with --ack auto",
        ),
        (
            consumes_topic && options.consumers > 1,
            "--consumers must be 1 for a STOMP topic, whose subscriptions cannot be shared",
        ),
        (
            consumes_topic && options.queue_type.is_some(),
            "--queue-type has no effect on a STOMP topic",
        ),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_refused(url: &str, cases: &[(&str, &str)]) {
        for (flags, complaint) in cases {
            let error = Workload::from_flags(&format!("--url {url} {flags}")).unwrap_err();
            assert!(error.contains(complaint), "{flags}: {error}");
        }
    }

    #[test]
    fn options_that_would_have_no_effect_are_refused() {
        let cases = [
            ("--seconds 1 --count 5", "cannot be used with"),
            ("--seconds NaN", "a number of seconds"),
            ("--size 19", "not in 20.."),
            ("--drain --count 5", "--queue"),
            ("--drain --queue q --count 5 --persistent", "cannot be used with"),
            ("--drain --queue q --count 5 --consumers 0", "at least one consumer"),
            ("--consumers 0 --count 5", "needs --queue and --count"),
            ("--consumers 0 --queue q --count 5 --prefetch 9", "no effect"),
            ("--ack-every 2001", "more than --prefetch"),
            ("--producers 64 --confirms 1000", "--max-ahead"),
            ("--queue=", "1 to 249 bytes"),
            ("--qos 1", "need an mqtt:// URL"),
            ("--topics 5 --consumer-url mqtt://broker", "--topics needs"),
            ("--ack auto", "--ack needs"),
            ("--consumer-url broker", "--consumer-url is not valid"),
        ];
        assert_refused("amqp://broker", &cases);
    }

    #[test]
    fn what_mqtt_cannot_do_is_refused_by_name() {
        let cases = [
            ("--qos 0 --persistent", "--persistent needs"),
            ("--qos 0 --confirms 5", "--confirms needs"),
            ("--confirms 40000 --max-ahead 40000", "at most 32767"),
            ("--dedup", "need --mqtt-version 5"),
            ("--qos 1 --prefetch 5", "Receive Maximum"),
            ("--ack-every 5", "--ack-every has no effect"),
            ("--queue-type quorum", "--queue-type has no effect"),
            ("--size 300000000", "255 MiB"),
            ("--queue a/#", "only letters"),
            ("--consumers 0 --queue q --count 5", "amqp:// --consumer-url"),
        ];
        assert_refused("mqtt://broker", &cases);
    }

    #[test]
    fn what_stomp_cannot_do_is_refused_by_name() {
        let cases = [
            ("--ack client-individual --ack-every 5", "needs --ack client"),
            ("--ack auto --prefetch 5", "--prefetch has no effect"),
            ("--fanout 2 --consumers 2", "--consumers must be 1"),
            ("--fanout 2 --queue-type quorum", "--queue-type has no effect"),
            ("--drain --queue q --count 5", "amqp:// --consumer-url"),
        ];
        assert_refused("stomp://broker", &cases);
    }
}
