//! `INFO`: those of Redis's fields that have a true value here.

use std::fmt::Display;

use waybill_model::Time;

use super::RedisService;
use super::client::seconds_since;
use crate::REDIS_VERSION;
use crate::calls::Kind;
use crate::commands::is_word;

const SECONDS_PER_DAY: u64 = 24 * 60 * 60;

impl RedisService {
    /// As in Redis, a section that does not exist is left out.
    pub(super) fn info(&self, wanted: &[Vec<u8>], port: u16, now: Time) -> String {
        let is_named = |name: &str| wanted.iter().any(|word| is_word(word, name));
        let wants_all =
            wanted.is_empty() || ["all", "default", "everything"].into_iter().any(is_named);
        let mut sections = Vec::new();
        let mut section = |title: &str, fields: &[(&str, &dyn Display)]| {
            if wants_all || is_named(title) {
                let lines = fields.iter().map(|(name, value)| format!("{name}:{value}\r\n"));
                sections.push(format!("# {title}\r\n{}", lines.collect::<String>()));
            }
        };

        let uptime = seconds_since(self.started, now);
        let subscribers = self.clients.values().filter(|client| client.is_subscriber()).count();
        section(
            "Server",
            &[
                ("redis_version", &REDIS_VERSION),
                ("redis_mode", &"standalone"),
                ("server_name", &"waybill"),
                ("waybill_version", &env!("CARGO_PKG_VERSION")),
                ("arch_bits", &usize::BITS),
                ("tcp_port", &port),
                ("uptime_in_seconds", &uptime),
                ("uptime_in_days", &(uptime / SECONDS_PER_DAY)),
            ],
        );
        section(
            "Clients",
            &[("connected_clients", &self.clients.len()), ("pubsub_clients", &subscribers)],
        );
        // The port opens once recovery has ended.
        section("Persistence", &[("loading", &0)]);
        section(
            "Stats",
            &[
                ("total_connections_received", &self.connections_received),
                ("total_commands_processed", &self.commands_processed),
                ("pubsub_channels", &self.audience.count(Kind::Channel)),
                ("pubsub_patterns", &self.audience.count(Kind::Pattern)),
                ("pubsubshard_channels", &self.audience.count(Kind::Shard)),
            ],
        );
        section("Replication", &[("role", &"master"), ("connected_slaves", &0)]);
        section("Modules", &[]);
        section("Cluster", &[("cluster_enabled", &0)]);
        section("Keyspace", &[]);
        sections.join("\r\n")
    }
}
