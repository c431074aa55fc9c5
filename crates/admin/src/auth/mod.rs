//! Who is asking, and what they may do.

mod audited;
mod guard;
mod handling;
mod session;
mod visitor;

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use waybill_model::{Quoted, Rights};
use waybill_server::{
    ADMINISTRATOR, IMPERSONATOR, Identity, Operator, Peer, ROLES, Running, VirtualHost,
};

pub use self::audited::Act;
use self::audited::Trail;
pub use self::guard::guard;
pub use self::session::routes;
use self::visitor::Visitor;
use crate::Api;
use crate::error::{ApiError, Result};

/// Somebody who has logged in, and has at least the role `management`.
#[derive(Clone)]
pub struct Caller {
    pub broker: Running,
    pub user: Arc<str>,
    pub tags: Vec<String>,
    identity: Identity,
    peer: Peer,
    trail: Trail,
}

/// A scraper: anybody on this machine, as far as `guest` could be, or a user with the role `monitoring`.
pub struct Monitor {
    pub broker: Running,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Management,
    Policymaker,
    Monitoring,
    Administrator,
}

impl Role {
    /// Its own tag, and then those that include it.
    fn tags(self) -> &'static [&'static str] {
        match self {
            Self::Management => &ROLES,
            Self::Policymaker => &["policymaker", ADMINISTRATOR],
            Self::Monitoring => &["monitoring", ADMINISTRATOR],
            Self::Administrator => &[ADMINISTRATOR],
        }
    }
}

impl FromRequestParts<Api> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self> {
        let visitor = Visitor::from_request_parts(parts, api).await?;
        let identity = visitor.identify().await?;
        visitor.trail.note_user(&visitor.broker, &identity.name, &visitor.peer);
        Self::new(visitor, identity)
    }
}

impl FromRequestParts<Api> for Monitor {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self> {
        let Visitor { broker, peer, .. } = Visitor::from_request_parts(parts, api).await?;
        if !peer.is_on_this_machine() || parts.headers.contains_key(AUTHORIZATION) {
            Caller::from_request_parts(parts, api).await?.require(Role::Monitoring)?;
        }
        Ok(Self { broker })
    }
}

impl Caller {
    fn new(visitor: Visitor, identity: Identity) -> Result<Self> {
        visitor.check_currency(&identity)?;
        let Visitor { broker, peer, trail, .. } = visitor;
        let (user, tags) = (identity.name.clone(), identity.tags(&broker.directory()));
        let caller = Self { broker, user, tags, identity, peer, trail };
        caller.require(Role::Management).map(|()| caller)
    }

    pub fn has(&self, role: Role) -> bool {
        self.tags.iter().any(|tag| role.tags().contains(&tag.as_str()))
    }

    pub fn require(&self, role: Role) -> Result<()> {
        if self.has(role) {
            return Ok(());
        }
        let (user, tag) = (Quoted(&self.user), role.tags()[0]);
        Err(ApiError::not_authorised(format_args!("user {user} does not have the role {tag}")))
    }

    /// A request's body can be held back for any time, so ask this once it is there. Afterwards the
    /// roles hold to the end, so that an import may replace its own user.
    pub fn check_standing(&self) -> Result<()> {
        let directory = self.broker.directory();
        let tags = self.identity.tags(&directory);
        let demotion = (!self.tags.iter().all(|tag| tags.contains(tag)))
            .then_some("the user has lost a role since the request began");
        let loss = self.identity.lapse(&directory).or(demotion);
        loss.map_or(Ok(()), |loss| Err(ApiError::not_authorised(loss)))
    }

    /// Whether its messages may have another user's `user_id`.
    pub fn may_impersonate(&self) -> bool {
        self.tags.iter().any(|tag| tag == IMPERSONATOR)
    }

    /// Those whose queues and exchanges it may list: all for `monitoring`, else where it has permissions.
    pub fn hosts(&self) -> Vec<Arc<VirtualHost>> {
        self.broker.hosts().into_iter().filter(|host| self.may_see(host.name())).collect()
    }

    /// One of [`Self::hosts`].
    pub fn host(&self, name: &str) -> Result<Arc<VirtualHost>> {
        let host = self.broker.host(name).ok_or_else(|| ApiError::not_found("vhost", name))?;
        self.may_see(name).then_some(host).ok_or_else(|| self.no_permission(name))
    }

    /// That one, or else all of [`Self::hosts`].
    pub fn hosts_named(&self, name: Option<&str>) -> Result<Vec<Arc<VirtualHost>>> {
        name.map_or_else(|| Ok(self.hosts()), |name| Ok(vec![self.host(name)?]))
    }

    /// No role stands in for a permission.
    pub fn rights(&self, vhost: &str) -> Result<Rights> {
        self.broker.rights(&self.identity, vhost).ok_or_else(|| self.no_permission(vhost))
    }

    /// A connection with the caller's own permissions in that virtual host.
    pub fn operator(&self, vhost: &str) -> Result<Operator> {
        let (host, rights) = (self.host(vhost)?, self.rights(vhost)?);
        Ok(self.broker.operator(&host, self.user.clone(), &self.peer, rights))
    }

    /// For policies and definitions, which an administrator may set in any host.
    pub fn operator_for_role(&self, vhost: &str) -> Result<Operator> {
        if !self.has(Role::Administrator) {
            return self.operator(vhost);
        }
        Ok(self.broker.operator(&*self.host(vhost)?, self.user.clone(), &self.peer, Rights::ALL))
    }

    fn may_see(&self, vhost: &str) -> bool {
        self.has(Role::Monitoring) || self.broker.may_enter(&self.identity, vhost)
    }

    fn no_permission(&self, vhost: &str) -> ApiError {
        let (vhost, user) = (Quoted(vhost), Quoted(&self.user));
        ApiError::not_authorised(format_args!("access to vhost {vhost} refused for user {user}"))
    }
}
