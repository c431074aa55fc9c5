//! The recent past of each virtual host's totals.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use waybill_model::Time;
use waybill_model::survey::Totals;
use waybill_server::VirtualHost;

use super::Reading;
use crate::survey;

const KEPT_MILLIS: u64 = 15 * 60_000;

/// For this long after somebody has asked, a reading is due every second.
const INTEREST_MILLIS: u64 = 120_000;

/// Otherwise after this long.
const UNWATCHED_STEP_MILLIS: u64 = 4500;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct HostCounts {
    pub ready: u64,
    pub waiting: u64,
    pub in_flight: u64,
    pub published: u64,
    pub confirmed: u64,
    pub unroutable: u64,
    pub delivered: u64,
    pub redelivered: u64,
    pub acknowledged: u64,
}

#[derive(Default)]
pub struct HostHistory(Mutex<Past>);

#[derive(Default)]
struct Past {
    /// When all hosts were read, the oldest first.
    times: VecDeque<Time>,
    hosts: HashMap<String, Changes>,
    asked_at: Time,
}

/// Only the readings that differ from the one before, so an idle host takes no room.
#[derive(Default)]
struct Changes {
    /// Another may be made under its name.
    host: Weak<VirtualHost>,
    readings: VecDeque<Reading<HostCounts>>,
}

impl HostCounts {
    pub fn add(&mut self, other: &Self) {
        self.ready += other.ready;
        self.waiting += other.waiting;
        self.in_flight += other.in_flight;
        self.published += other.published;
        self.confirmed += other.confirmed;
        self.unroutable += other.unroutable;
        self.delivered += other.delivered;
        self.redelivered += other.redelivered;
        self.acknowledged += other.acknowledged;
    }

    /// A new leader counts from zero.
    fn have_restarted_since(&self, earlier: &Self) -> bool {
        self.published < earlier.published || self.delivered < earlier.delivered
    }

    fn forget_traffic(&mut self) {
        let Self { ready, waiting, in_flight, .. } = *self;
        *self = Self { ready, waiting, in_flight, ..Self::default() };
    }
}

impl From<&Totals> for HostCounts {
    fn from(&Totals { ready, waiting, in_flight, traffic, .. }: &Totals) -> Self {
        Self {
            ready,
            waiting,
            in_flight,
            published: traffic.published,
            confirmed: traffic.confirmed,
            unroutable: traffic.unroutable,
            delivered: traffic.delivered,
            redelivered: traffic.redelivered,
            acknowledged: traffic.acknowledged,
        }
    }
}

impl HostHistory {
    /// Called once a second.
    pub async fn sample(&self, hosts: Vec<Arc<VirtualHost>>) {
        let at = waybill_server::now();
        if !self.past().is_due(at) {
            return;
        }
        let ask = |host: Arc<VirtualHost>| async move { Ok((&host.totals().await?).into()) };
        let read = survey::those_that_answer(hosts, ask).await;
        self.past().add(at, read);
    }

    /// The sums over these hosts: `present`, and then ever older ones.
    pub fn readings(
        &self,
        hosts: &[Arc<VirtualHost>],
        present: HostCounts,
    ) -> Vec<Reading<HostCounts>> {
        let (mut past, now) = (self.past(), waybill_server::now());
        past.asked_at = now;
        let earlier = past.times.iter().rev().filter(|at| **at < now);
        let mut sums: Vec<_> =
            earlier.map(|&at| Reading { at, counts: HostCounts::default() }).collect();
        for changes in
            hosts.iter().filter_map(|host| past.hosts.get(host.name()).filter(|it| it.are_of(host)))
        {
            let mut readings = changes.readings.iter().rev().peekable();
            for sum in &mut sums {
                while readings.next_if(|reading| reading.at > sum.at).is_some() {}
                readings.peek().inspect(|reading| sum.counts.add(&reading.counts));
            }
        }
        sums.insert(0, Reading { at: now, counts: present });
        sums
    }

    fn past(&self) -> MutexGuard<'_, Past> {
        self.0.lock().expect("nothing panics while it is held")
    }
}

impl Past {
    fn is_due(&self, now: Time) -> bool {
        now.millis_since(self.asked_at) < INTEREST_MILLIS
            || self.times.back().is_none_or(|last| now.0.abs_diff(last.0) >= UNWATCHED_STEP_MILLIS)
    }

    fn add(&mut self, at: Time, read: Vec<(Arc<VirtualHost>, HostCounts)>) {
        // The clock has been set back.
        if self.times.back().is_some_and(|last| *last > at) {
            *self = Self::default();
        }
        let oldest = Time(at.0.saturating_sub(KEPT_MILLIS));
        self.times.drain(..self.times.partition_point(|time| *time < oldest));
        self.times.push_back(at);

        let mut earlier = std::mem::take(&mut self.hosts);
        for (host, counts) in read {
            let changes = earlier.remove(host.name()).filter(|changes| changes.are_of(&host));
            let mut readings = changes.unwrap_or_default().readings;
            readings.drain(..readings.partition_point(|it| it.at <= oldest).saturating_sub(1));
            if readings.back().is_some_and(|last| counts.have_restarted_since(&last.counts)) {
                readings.iter_mut().for_each(|reading| reading.counts.forget_traffic());
            }
            if readings.back().is_none_or(|last| last.counts != counts) {
                readings.push_back(Reading { at, counts });
            }
            self.hosts
                .insert(host.name().into(), Changes { host: Arc::downgrade(&host), readings });
        }
    }
}

impl Changes {
    fn are_of(&self, host: &Arc<VirtualHost>) -> bool {
        self.host.as_ptr() == Arc::as_ptr(host)
    }
}
