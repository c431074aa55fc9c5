//! The broker as the HTTP interface sees it, once it is ready.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use waybill_model::{Client, ConnectionId, Limits, Login, Refusal, Rights, Time};

use crate::login::may_enter;
use crate::{
    Audit, BridgeReport, Connected, ConnectionFilter, ConnectionReport, DataDir, Directory, Edit,
    EditError, Edited, Frozen, Identity, Operator, Peer, Sessions, Shared, VirtualHost,
    off_runtime,
};

#[derive(Clone)]
pub struct Running(pub(crate) Arc<Shared>);

impl Running {
    /// In the order of their names.
    pub fn hosts(&self) -> Vec<Arc<VirtualHost>> {
        self.0.hosts()
    }

    pub fn host(&self, name: &str) -> Option<Arc<VirtualHost>> {
        self.0.current().hosts.get(name).cloned()
    }

    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    pub fn data_dir(&self) -> &'static DataDir {
        self.0.grounds.data_dir
    }

    pub fn started_at(&self) -> Time {
        self.0.started_at
    }

    pub fn audit(&self) -> &Audit {
        &self.0.audit
    }

    /// The users and hosts as they are now.
    pub fn directory(&self) -> Arc<Directory> {
        self.0.directory()
    }

    /// Carries out those of the edits that are valid, in one write. When it returns they are on disk,
    /// and no connection can do what they have forbidden.
    pub async fn edit(
        &self,
        edits: Vec<Edit>,
    ) -> Result<Vec<Result<Edited, EditError>>, EditError> {
        // A task, so that it is carried through even if whoever asked has gone.
        let editing = tokio::spawn(self.0.clone().edit(edits));
        editing.await.map_err(|error| EditError::Failed(error.to_string()))?
    }

    /// For a backup, which should let go as soon as it has opened the files.
    pub async fn freeze_directory(&self) -> Frozen {
        self.0.editor.freeze().await
    }

    pub async fn log_in(&self, login: Login, peer: &Peer) -> Result<Identity, Refusal> {
        if let Some(cluster) = &self.0.cluster {
            cluster.await_current().await;
        }
        self.0.clone().log_in(login, peer.clone()).await.map(|welcome| welcome.identity)
    }

    /// False on a member of a cluster that may have missed changes to the users.
    pub fn knows_current_users(&self) -> bool {
        self.0.cluster.as_ref().is_none_or(|cluster| cluster.is_current())
    }

    pub fn log_in_by_token(&self, token: &[u8]) -> Result<Identity, Refusal> {
        self.0.log_in_by_token(token)
    }

    /// Refused passwords and tokens, since the start.
    pub fn login_failures(&self) -> u64 {
        self.0.logins.failures.load(Ordering::Relaxed)
    }

    pub fn sessions(&self) -> &Sessions {
        &self.0.logins.sessions
    }

    pub fn may_enter(&self, identity: &Identity, vhost: &str) -> bool {
        may_enter(&self.directory(), identity, vhost)
    }

    /// `None` if it may not enter that host.
    pub fn rights(&self, identity: &Identity, vhost: &str) -> Option<Rights> {
        let directory = self.directory();
        let rights = || self.0.logins.rights(&directory, identity, vhost, None);
        identity.lapse(&directory).is_none().then(rights)?
    }

    /// Those that have joined a virtual host on this node, in the order of their ids.
    pub fn own_connections(&self) -> Vec<Arc<Connected>> {
        self.0.registry.all()
    }

    /// On every node that answers, the oldest first.
    pub async fn connections(&self, filter: ConnectionFilter) -> Vec<ConnectionReport> {
        if let Some(cluster) = self.cluster() {
            return cluster.connections(filter).await;
        }
        let registry = self.0.registry.clone();
        off_runtime(move || registry.report(&filter, None)).await
    }

    pub fn own_bridges(&self) -> Vec<BridgeReport> {
        self.0.bridge_reports()
    }

    /// On every node that answers.
    pub async fn bridges(&self) -> Vec<BridgeReport> {
        match self.cluster() {
            Some(cluster) => cluster.bridges().await,
            None => self.own_bridges(),
        }
    }

    /// Of one user or of all, on every node that answers.
    pub async fn connection_count(&self, user: Option<Arc<str>>) -> u64 {
        match self.cluster() {
            Some(cluster) => cluster.connection_count(user).await,
            None => self.0.registry.count_of(user.as_deref()),
        }
    }

    /// Each client is told `reason`, in its protocol's goodbye. Returns how many there still were, or
    /// which node has not said that it has closed its own.
    pub async fn close_connections(
        &self,
        connections: &[ConnectionReport],
        reason: &str,
    ) -> Result<u64, String> {
        let reason = reason.chars().take(200).map(|it| if it.is_control() { ' ' } else { it });
        let reason: String = reason.collect();
        if let Some(cluster) = self.cluster() {
            return cluster.close_connections(connections, &reason).await;
        }
        Ok(self.0.registry.dismiss(&Vec::from_iter(connections.iter().map(|it| it.id)), &reason))
    }

    pub fn operator(
        &self,
        host: &VirtualHost,
        user: Arc<str>,
        peer: &Peer,
        rights: Rights,
    ) -> Operator {
        let client = Client { user, protocol: "HTTP", address: peer.address, name: None };
        self.operator_for(host, client, rights)
    }

    pub(crate) fn operator_for(
        &self,
        host: &VirtualHost,
        client: Client,
        rights: Rights,
    ) -> Operator {
        let id = ConnectionId(self.0.last_connection.fetch_add(1, Ordering::Relaxed));
        Operator::connect(host, id, client.into(), rights)
    }
}
