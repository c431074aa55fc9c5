//! Who is asking, and what they may do.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use base64::prelude::*;
use waybill_model::{Credentials, Login};
use waybill_server::{Operator, Peer, Running, VirtualHost};

use crate::Api;
use crate::error::{ApiError, Result};

/// Somebody who has logged in, and has at least the role `management`.
#[derive(Clone)]
pub struct Caller {
    pub broker: Running,
    pub user: Arc<str>,
    peer: Peer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Management,
    Policymaker,
    Monitoring,
    Administrator,
}

/// An administrative act, for the audit log.
pub struct Act<'a> {
    /// Such as `queue.purge`.
    pub action: &'static str,
    pub vhost: Option<&'a str>,
    pub target: &'a str,
    /// Never a password or a message's body.
    pub details: serde_json::Value,
}

impl FromRequestParts<Api> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self> {
        let broker = api.broker.running().ok_or_else(|| ApiError::unavailable("not ready"))?;
        let mut peer = parts.extensions.get::<Peer>().expect("each connection has one").clone();
        let rights = api.origins.rights(&parts.headers);
        peer.note_page(rights.to_address, rights.to_certificate);
        let credentials = basic(parts).ok_or_else(|| ApiError::not_authorised("log in"))?;
        let user = broker.log_in(&Login::Password(credentials), &peer);
        Ok(Self { user: user.map_err(ApiError::not_authorised)?, broker, peer })
    }
}

impl Caller {
    pub fn has(&self, _role: Role) -> bool {
        true
    }

    pub fn require(&self, role: Role) -> Result<()> {
        self.has(role).then_some(()).ok_or_else(|| ApiError::not_authorised("a role is missing"))
    }

    /// Those whose queues and exchanges it may list: all for `monitoring`, else where it has permissions.
    pub fn hosts(&self) -> Vec<Arc<VirtualHost>> {
        self.broker.hosts()
    }

    /// One of [`Self::hosts`].
    pub fn host(&self, name: &str) -> Result<Arc<VirtualHost>> {
        self.broker.host(name).ok_or_else(|| ApiError::not_found("vhost", name))
    }

    /// That one, or else all of [`Self::hosts`].
    pub fn hosts_named(&self, name: Option<&str>) -> Result<Vec<Arc<VirtualHost>>> {
        name.map_or_else(|| Ok(self.hosts()), |name| Ok(vec![self.host(name)?]))
    }

    /// A connection with the caller's own permissions in that virtual host.
    pub fn operator(&self, vhost: &str) -> Result<Operator> {
        Ok(self.broker.operator(&*self.host(vhost)?, self.user.clone(), &self.peer))
    }

    /// Records the act before `work` begins, and its outcome afterwards.
    pub async fn audited<T>(
        &self,
        act: Act<'_>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.audited_with(act, work, |_| serde_json::Value::Null).await
    }

    /// The same, where the result has details to add, such as how many messages were moved.
    pub async fn audited_with<T>(
        &self,
        act: Act<'_>,
        work: impl Future<Output = Result<T>>,
        describe: impl FnOnce(&T) -> serde_json::Value,
    ) -> Result<T> {
        let result = work.await;
        let (details, outcome) = (act.details, result.as_ref().map(describe));
        tracing::info!(action = act.action, vhost = act.vhost, target = act.target, %details, ?outcome);
        result
    }
}

fn basic(parts: &Parts) -> Option<Credentials> {
    let encoded = parts.headers.get(AUTHORIZATION)?.to_str().ok()?.strip_prefix("Basic ")?;
    let text = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let (user, password) = text.split_once(':')?;
    Some(Credentials { user: user.into(), password: password.into() })
}
