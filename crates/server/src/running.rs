//! The broker as the HTTP interface sees it, once it is ready.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use waybill_model::{Client, ConnectionId, Limits, Login, Refusal, Rights, Time};

use crate::login::Evidence;
use crate::{DataDir, Operator, Peer, Shared, VirtualHost};

#[derive(Clone)]
pub struct Running(pub(crate) Arc<Shared>);

impl Running {
    /// In the order of their names.
    pub fn hosts(&self) -> Vec<Arc<VirtualHost>> {
        vec![self.0.host.clone()]
    }

    pub fn host(&self, name: &str) -> Option<Arc<VirtualHost>> {
        self.hosts().into_iter().find(|host| host.name() == name)
    }

    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    pub fn data_dir(&self) -> &'static DataDir {
        self.0.data_dir
    }

    pub fn started_at(&self) -> Time {
        self.0.started_at
    }

    /// Returns the user's name.
    pub fn log_in(&self, login: &Login, peer: &Peer) -> Result<Arc<str>, Refusal> {
        let (is_on_this_machine, certified_name) =
            (peer.is_on_this_machine(), peer.certified_name());
        self.0.logins.check(login, Evidence { is_on_this_machine, certified_name })
    }

    pub fn operator(&self, host: &VirtualHost, user: Arc<str>, peer: &Peer) -> Operator {
        let id = ConnectionId(self.0.last_connection.fetch_add(1, Ordering::Relaxed));
        let client = Client { user, protocol: "HTTP", address: peer.address, name: None };
        Operator::connect(host, id, client.into(), Rights::ALL)
    }
}
