//! Every metric: its name after `waybill_`, its meaning, and where its figure comes from.
//! The names are public, and docs/monitoring.md lists them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use waybill_model::Removal;
use waybill_model::survey::{QueueSurvey, Totals};
use waybill_server::{ClusterHandle, NodeReport, Running};

use super::page::{Page, alone};
use super::process;
use crate::alerts::{Alerts, Webhook};
use crate::bridges::direction_of;
use crate::census::Census;
use crate::cluster::JournalView;
use crate::desk::is_dead_letter_queue;
use crate::streams::Progress;

type Family<T> = (&'static str, &'static str, fn(&T) -> u64);

const HOST_GAUGES: [Family<Totals>; 8] = [
    ("channels", "Open channels.", |host| host.channels),
    ("consumers", "Consumers.", |host| host.consumers),
    ("queues", "Queues, with those of subscriptions.", |host| host.queues),
    ("exchanges", "Exchanges, without the default one.", |host| host.exchanges),
    ("messages_ready", "Messages that a consumer could take now.", |host| host.ready),
    ("messages_waiting", "Messages that are ready, delayed or resting.", |host| host.waiting),
    ("messages_in_flight", "Deliveries that are not yet settled.", |host| host.in_flight),
    ("cached_bytes", "Memory that holds messages.", |host| host.cached_bytes),
];

const HOST_COUNTERS: [Family<Totals>; 7] = [
    ("messages_published", "Messages that clients sent.", |host| host.traffic.published),
    ("messages_confirmed", "Messages that were confirmed.", |host| host.traffic.confirmed),
    ("messages_unroutable", "Messages that no queue was for.", |host| host.traffic.unroutable),
    ("messages_refused", "Messages refused by a full queue or disk.", |host| host.traffic.refused),
    ("messages_delivered", "Deliveries.", |host| host.traffic.delivered),
    ("messages_redelivered", "Repeated deliveries.", |host| host.traffic.redelivered),
    ("messages_acknowledged", "Deliveries that were done with.", |host| host.traffic.acknowledged),
];

const QUEUE_GAUGES: [Family<QueueSurvey>; 4] = [
    ("queue_messages_waiting", "Ready, delayed or resting messages.", |it| it.status.waiting),
    ("queue_messages_in_flight", "Deliveries that are not yet settled.", |it| it.status.in_flight),
    ("queue_consumers", "Consumers.", |it| it.status.consumers),
    ("queue_body_bytes", "The bodies that are waiting or in flight.", |it| {
        it.status.waiting_bytes + it.status.in_flight_bytes
    }),
];

pub fn of_process(page: &mut Page<'_>, census: &Census) -> fmt::Result {
    let version = [("version", env!("CARGO_PKG_VERSION"))];
    page.gauge(("build_info", "Always 1, with the version as a label."), [(version, 1)])?;
    let started = Some(seconds(census.broker.started_at().0));
    page.gauge(("process_start_time_seconds", "When the broker started."), alone(started))?;
    page.counter(("process_cpu_seconds", "CPU time used."), alone(process::cpu_seconds()))?;
    let disk = census.disk();
    let disk = disk.as_ref();
    let budget = census.broker.limits().memory_budget_bytes.value;
    let gauges = [
        ("process_resident_memory_bytes", "Resident memory.", process::resident_bytes()),
        ("process_open_fds", "Open files and sockets.", process::open_files()),
        ("process_max_fds", "The limit on open files and sockets.", process::max_open_files()),
        ("memory_budget_bytes", "The setting of that name.", Some(budget)),
        ("disk_size_bytes", "The size of the data's disk.", disk.map(|it| it.total_bytes)),
        ("disk_free_bytes", "Free space on that disk.", disk.map(|it| it.free_bytes)),
        ("disk_room_bytes", "Free space that messages may use.", disk.map(|it| it.room_bytes)),
    ];
    gauges.into_iter().try_for_each(|(name, help, value)| page.gauge((name, help), alone(value)))
}

pub fn of_clients(page: &mut Page<'_>, broker: &Running) -> fmt::Result {
    let (connections, mut counts) = (broker.own_connections(), BTreeMap::<_, u64>::new());
    for connection in &connections {
        let labels = [("vhost", connection.vhost()), ("protocol", connection.client.protocol)];
        *counts.entry(labels).or_default() += 1;
    }
    page.gauge(("connections", "Clients that have logged in."), counts)?;
    page.counter(("login_failures", "Refused logins."), alone(Some(broker.login_failures())))
}

pub fn of_hosts(page: &mut Page<'_>, census: &Census) -> fmt::Result {
    let samples = |figure: fn(&Totals) -> u64| {
        census.totals().map(move |(vhost, totals)| ([("vhost", vhost)], figure(totals)))
    };
    for (name, help, figure) in HOST_GAUGES {
        page.gauge((name, help), samples(figure))?;
    }
    for (name, help, figure) in HOST_COUNTERS {
        page.counter((name, help), samples(figure))?;
    }
    Ok(())
}

/// The directory's journal has an empty `vhost`. What only a leader knows comes from it alone.
pub fn of_cluster(page: &mut Page<'_>, cluster: &ClusterHandle, own: &NodeReport) -> fmt::Result {
    let (roster, node) = (cluster.roster(), cluster.node());
    let copies = own.journals.iter().filter_map(|it| Some((&it.vhost, it.status.as_ref()?)));
    let has_quorum =
        own.journals.iter().all(|it| it.status.as_ref().is_some_and(|it| it.leader.is_some()));
    let is_drained = roster.seat(node).is_some_and(|seat| seat.is_drained);
    let gauges = [
        ("cluster_nodes", "The cluster's nodes.", roster.seats.len() as u64),
        (
            "cluster_nodes_reachable",
            "Those in touch, with this one.",
            cluster.nodes_in_touch().len() as u64,
        ),
        (
            "cluster_has_quorum",
            "1 if this node knows a leader of every journal.",
            has_quorum.into(),
        ),
        ("cluster_ready", "1 if this node is ready.", own.why_unready.is_none().into()),
        ("cluster_drained", "1 if this node is drained.", is_drained.into()),
    ];
    for (name, help, value) in gauges {
        page.gauge((name, help), alone(Some(value)))?;
    }

    let each = || {
        copies.clone().map(|(vhost, it)| ([("vhost", vhost.as_deref().unwrap_or_default())], it))
    };
    page.gauge(
        ("journal_is_leader", "1 if this node leads the journal."),
        each().map(|(labels, it)| (labels, u64::from(it.leader.as_ref() == Some(node)))),
    )?;
    page.gauge(
        ("journal_has_leader", "1 if this node knows the journal's leader."),
        each().map(|(labels, it)| (labels, u64::from(it.leader.is_some()))),
    )?;
    page.gauge(
        ("journal_term", "Raft's term, which rises with each election."),
        each().map(|(labels, it)| (labels, it.term)),
    )?;

    let views = each().map(|([vhost], status)| (vhost, JournalView::of(None, &[status], &roster)));
    let led: Vec<_> = views.filter(|(_, view)| view.leader.is_some()).collect();
    page.gauge(
        ("journal_spare_copies", "Voters that are caught up, beyond a majority."),
        led.iter()
            .map(|(vhost, it)| ([*vhost], it.current().count().saturating_sub(it.quorum()) as u64)),
    )?;
    // While a node's lost copy is replaced, it is a member twice.
    let mut lags = BTreeMap::<_, u64>::new();
    for (vhost, view) in &led {
        for member in view.members.iter().filter(|member| member.node != *node) {
            let lag = lags.entry([*vhost, ("follower", &*member.node)]).or_default();
            *lag = member.lag.unwrap_or_default().max(*lag);
        }
    }
    page.gauge(("journal_follower_lag_batches", "The batches that a follower lacks."), lags)
}

pub fn of_bridges(page: &mut Page<'_>, broker: &Running) -> fmt::Result {
    let mut bridges = broker.own_bridges();
    bridges.retain(|bridge| !bridge.is_standing_by);
    if bridges.is_empty() {
        return Ok(());
    }
    let labelled = bridges.iter().map(|it| {
        (
            [
                ("vhost", &*it.vhost),
                ("queue", &it.queue),
                ("direction", direction_of(it)),
                ("url", &it.url),
            ],
            it,
        )
    });
    page.gauge(
        ("bridge_up", "1 if a bridge is connected, and neither end is refusing messages."),
        labelled
            .clone()
            .map(|(labels, it)| (labels, i64::from(it.is_attached && it.problem.is_none()))),
    )?;
    page.counter(
        ("bridge_messages", "Messages that have crossed a bridge."),
        labelled.map(|(labels, it)| (labels, it.messages)),
    )
}

pub fn of_outbox(page: &mut Page<'_>, broker: &Running) -> fmt::Result {
    let Some(report) = broker.own_outbox().filter(|it| !it.is_standing_by) else { return Ok(()) };
    let labels = [("vhost", &*report.vhost), ("table", &report.table)];
    let is_up = u64::from(report.down_since.is_none());
    page.gauge(("outbox_up", "1 while the outbox relay is at work"), [(labels, is_up)])?;
    let relayed = ("outbox_rows_relayed", "Rows that have become messages");
    page.counter(relayed, [(labels, report.relayed)])?;
    let errors = ("outbox_errors", "Attempts to relay that have failed");
    page.counter(errors, [(labels, report.errors)])?;

    let Some(backlog) = &report.backlog else { return Ok(()) };
    let waiting = ("outbox_rows_waiting", "Rows that have not been sent, up to 100,000");
    page.gauge(waiting, [(labels, backlog.waiting)])?;
    let parked = ("outbox_rows_parked", "Rows that cannot be sent for now");
    page.gauge(parked, [(labels, backlog.parked)])?;
    let lag = ("outbox_lag_seconds", "The age of the lowest unsent row");
    page.gauge(lag, [(labels, backlog.lag_millis as f64 / 1000.0)])
}

pub fn of_alerts(page: &mut Page<'_>, alerts: &Alerts) -> fmt::Result {
    let firing = alerts.count_by_kind().map(|(kind, count)| ([("kind", kind.name())], count));
    page.gauge(("alerts_firing", "Alerts that have not ended."), firing)?;
    let mut counter = |name, help, figure: fn(&Webhook) -> &AtomicU64| {
        let count = alerts.webhook.as_deref().map_or(0, |webhook| figure(webhook).load(Relaxed));
        page.counter((name, help), alone(Some(count)))
    };
    counter("webhook_failures", "Posts to the webhook that failed.", |it| &it.failures)?;
    counter("webhook_alerts_delivered", "Alerts that the webhook took.", |it| &it.delivered)?;
    counter("webhook_alerts_dropped", "Alerts that it was never told of.", |it| &it.dropped)
}

/// What holds for few queues has a series only for those, which halves the size of a scrape.
pub fn of_queues(page: &mut Page<'_>, queues: &[(&str, &QueueSurvey)]) -> fmt::Result {
    let each =
        || queues.iter().map(|&(vhost, it)| ([("vhost", vhost), ("queue", &*it.spec.name)], it));
    for (name, help, figure) in QUEUE_GAUGES {
        page.gauge((name, help), each().map(|(labels, it)| (labels, figure(it))))?;
    }
    page.gauge(
        ("queue_oldest_message_age_seconds", "The oldest message's age, or 0 without one."),
        each().map(|(labels, it)| (labels, seconds(it.status.oldest_age_millis.unwrap_or(0)))),
    )?;
    page.gauge(
        ("queue_paused", "1 for each queue that is paused."),
        each().filter(|(_, it)| it.status.paused).map(|(labels, _)| (labels, 1)),
    )?;
    page.gauge(
        ("queue_dead_letters", "The messages in each dead-letter queue."),
        each().filter(|(_, it)| is_dead_letter_queue(it)).map(|([vhost, queue], it)| {
            let owner = ("owner", it.owner.as_deref().unwrap_or_default());
            ([vhost, queue, owner], it.status.waiting + it.status.in_flight)
        }),
    )?;
    page.counter(
        ("queue_messages_entered", "Messages that have entered the queue, by its ledger."),
        each().map(|(labels, it)| (labels, it.status.ledger.entered)),
    )?;
    let reasons = Removal::COUNTED.map(|(why, name)| (why, name.replace('-', "_")));
    let removals = each().flat_map(|([vhost, queue], it)| {
        reasons.iter().map(move |(why, reason)| {
            ([vhost, queue, ("reason", reason.as_str())], it.status.ledger.removed(*why))
        })
    });
    page.counter(
        (
            "queue_messages_removed",
            "Messages that have left it, for each reason that has occurred.",
        ),
        removals.filter(|&(_, count)| count > 0),
    )
}

/// No series is for one partition, of which a stream may have thousands.
pub fn of_streams(page: &mut Page<'_>, hosts: &[Progress<'_>]) -> fmt::Result {
    let streams: Vec<_> = hosts.iter().flat_map(Progress::streams).collect();
    let each = || streams.iter().map(|it| ([("vhost", &*it.vhost), ("queue", &*it.name)], it));
    page.gauge(
        ("stream_records", "The records that a stream retains."),
        each().map(|(labels, it)| (labels, it.records)),
    )?;
    page.gauge(
        ("stream_bytes", "The size of those records."),
        each().map(|(labels, it)| (labels, it.size_bytes)),
    )?;
    page.gauge(
        ("stream_forward_lag_records", "What a stream has yet to pass on to its exchange."),
        each().filter_map(|(labels, it)| Some((labels, it.forward_lag?))),
    )?;

    let groups: Vec<_> = hosts.iter().flat_map(Progress::groups).collect();
    let each = || groups.iter().map(|it| ([("vhost", &*it.vhost), ("group", &*it.name)], it));
    page.gauge(
        ("group_members", "A consumer group's members."),
        each().map(|(labels, it)| (labels, it.members)),
    )?;
    let lags = each().flat_map(|([vhost, group], it)| {
        it.lag_by_stream.iter().map(move |(name, &lag)| ([vhost, group, ("queue", &**name)], lag))
    });
    page.gauge(("group_lag_records", "How far a group is behind the end of a stream."), lags)
}

fn seconds(millis: u64) -> f64 {
    millis as f64 / 1000.0
}
