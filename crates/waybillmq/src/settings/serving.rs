//! What `serve` makes of the settings.

use std::sync::Arc;

use anyhow::{Result, ensure};
use waybill_admin::Thresholds;
use waybill_model::Limit;
use waybill_server::{ClusterConfig, DataDir, Tls, TlsFiles, Users};

use super::Settings;

impl Settings {
    /// Checks the settings that only make sense together.
    pub fn check_for_serving(&self) -> Result<()> {
        let has_user = !self.user.is_empty();
        ensure!(
            has_user != self.password.is_empty(),
            "`user` and `password` (WAYBILL_USER and WAYBILL_PASSWORD) must be set together"
        );
        ensure!(
            self.user != "guest",
            "`user` cannot be guest, which is for this machine only; choose another name"
        );
        ensure!(
            self.tls_cert.is_some() || (self.tls_key.is_none() && self.tls_client_ca.is_none()),
            "`tls_key` and `tls_client_ca` need `tls_cert`"
        );
        ensure!(
            self.tls_client_ca.is_some() || !self.tls_require_client_cert,
            "`tls_require_client_cert` needs `tls_client_ca`"
        );
        // It is asked again once the users have been read.
        self.check_logins(DataDir::may_have_users(&self.data_dir))?;
        self.check_cluster()?;
        self.check_xmpp()?;
        self.check_outbox()?;
        ensure!(
            self.heartbeat.0.subsec_nanos() == 0,
            "`heartbeat` must be a whole number of seconds"
        );
        self.check_ports()
    }

    pub fn tls_files(&self) -> Option<TlsFiles> {
        Some(TlsFiles {
            cert: self.tls_cert.clone()?,
            key: self.tls_key.clone(),
            client_ca: self.tls_client_ca.clone(),
            require_client_cert: self.tls_require_client_cert,
        })
    }

    pub fn alert_thresholds(&self) -> Thresholds {
        Thresholds {
            dead_letters: self.alert_dead_letters,
            age: self.alert_age.0,
            depth: self.alert_depth.0,
            in_doubt: self.alert_in_doubt.0,
            no_consumers: self.alert_no_consumers.0,
            disk_bytes: self.alert_disk_bytes.0.as_ref().map(|size| size.0),
            cluster: self.alert_cluster.0,
            outbox: self.alert_outbox.0,
        }
    }

    /// One core is left for the journal's threads and the kernel's side of the network.
    pub fn thread_count(&self) -> usize {
        match self.threads.0 {
            0 => std::thread::available_parallelism().map_or(1, |cores| cores.get() - 1).max(1),
            threads => threads as usize,
        }
    }

    pub fn broker_config(
        &self,
        users: Users,
        cluster: Option<ClusterConfig>,
        tls: Option<Arc<Tls>>,
    ) -> waybill_server::Config {
        waybill_server::Config {
            users,
            cluster,
            tls,
            xmpp: self.xmpp_config(),
            max_virtual_hosts: Limit {
                setting: "max_virtual_hosts",
                value: self.max_virtual_hosts.0,
            },
            audit_log_bytes: self.audit_log_bytes.0,
            limits: self.limits.clone(),
            login_timeout: self.login_timeout.0,
            heartbeat_seconds: self.heartbeat.0.as_secs() as u16,
            disk_reserve_bytes: self.disk_reserve_bytes.0,
            busy_poll: self.busy_poll.0,
            bridges: self.bridges.clone(),
            advertised: waybill_server::Advertised {
                host: Some(self.advertised_host.trim().to_owned()).filter(|host| !host.is_empty()),
                kafka_ports: [self.kafka_advertised_port.0, self.kafka_advertised_tls_port.0],
            },
        }
    }
}
