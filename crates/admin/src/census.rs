//! The figures of every virtual host, gathered for a scrape or a round of alerts.

use std::sync::Arc;

use waybill_model::survey::{QueueSurvey, Totals};
use waybill_server::{Running, VirtualHost};

use crate::disk::{self, Space};

pub struct Census {
    pub broker: Running,
    space: Option<Space>,
    hosts: Vec<(Arc<VirtualHost>, Totals, Vec<QueueSurvey>)>,
}

pub struct Disk {
    pub total_bytes: u64,
    pub free_bytes: u64,
    /// What messages may still use.
    pub room_bytes: u64,
}

impl Census {
    /// A host that is deleted meanwhile is left out.
    pub async fn take(broker: Running, with_queues: bool) -> Self {
        let mut hosts = Vec::new();
        for host in broker.hosts() {
            let queues = if with_queues { host.queues(None).await } else { Ok(Vec::new()) };
            if let (Ok(totals), Ok(queues)) = (host.totals().await, queues) {
                hosts.push((host, totals, queues));
            }
        }
        Self { space: disk::space(&broker).await.ok(), broker, hosts }
    }

    pub fn totals(&self) -> impl Iterator<Item = (&str, &Totals)> {
        self.hosts.iter().map(|(host, totals, _)| (host.name(), totals))
    }

    /// Each with the name of its virtual host.
    pub fn queues(&self) -> impl Iterator<Item = (&str, &QueueSurvey)> {
        self.hosts.iter().flat_map(|(host, _, queues)| queues.iter().map(|it| (host.name(), it)))
    }

    pub fn disk(&self) -> Option<Disk> {
        let Space { total_bytes, free_bytes } = self.space?;
        let room_bytes = self.totals().map(|(_, totals)| totals.disk_room.new_bytes).min()?;
        Some(Disk { total_bytes, free_bytes, room_bytes })
    }
}
