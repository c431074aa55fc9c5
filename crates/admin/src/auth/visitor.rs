//! A request before anybody knows whose it is, and its ways of showing that.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use base64::prelude::*;
use waybill_model::{Credentials, Login, Refusal};
use waybill_server::{GUEST, Identity, Peer, Running, Session};

use super::guard::is_from_console;
use super::{Caller, Trail};
use crate::Api;
use crate::error::{ApiError, Result};

const CSRF_HEADER: &str = "x-csrf-token";

pub struct Visitor {
    pub broker: Running,
    pub peer: Peer,
    pub trail: Trail,
    headers: HeaderMap,
    is_change: bool,
    is_diagnosis: bool,
    is_foreign: bool,
}

impl FromRequestParts<Api> for Visitor {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self> {
        let not_ready = || ApiError::unavailable("the broker is starting or stopping");
        let mut peer = parts.extensions.get::<Peer>().expect("each connection has one").clone();
        let rights = api.origins.rights(&parts.headers);
        peer.note_page(rights.to_address, rights.to_certificate);
        Ok(Self {
            broker: api.broker.running().ok_or_else(not_ready)?,
            peer,
            trail: parts.extensions.get().cloned().unwrap_or_default(),
            headers: parts.headers.clone(),
            is_diagnosis: is_diagnosis(parts),
            is_change: !parts.method.is_safe(),
            is_foreign: api.origins.is_foreign(&parts.headers),
        })
    }
}

impl Visitor {
    pub async fn identify(&self) -> Result<Identity> {
        let header = self.headers.get(AUTHORIZATION).map(|it| it.to_str().unwrap_or_default());
        // A browser adds the Basic credentials that it remembers, which may be another user's.
        let prefers_cookie = header.is_none() || is_from_console(&self.headers);
        if prefers_cookie && self.cookie().is_some() {
            return self.session().map(|session| session.identity.clone());
        }
        let header = header.map(|header| header.split_once(' ').unwrap_or_default());
        let login = match header.map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest.trim())) {
            // No browser sends one unasked, so the page does not matter.
            Some((scheme, token)) if scheme == "bearer" => {
                return self.note(self.broker.log_in_by_token(token.as_bytes()));
            }
            Some((scheme, encoded)) => {
                let credentials = basic(encoded).filter(|_| scheme == "basic");
                let malformed =
                    || not_authenticated("header 'Authorization': expected Basic or Bearer");
                Login::Password(credentials.ok_or_else(malformed)?)
            }
            None if self.peer.certified_name().is_some() => Login::Unnamed,
            None => return Err(not_authenticated("log in first")),
        };
        self.log_in(login).await
    }

    pub async fn log_in(&self, login: Login) -> Result<Identity> {
        self.check_page()?;
        self.note(self.broker.log_in(login, &self.peer).await)
    }

    fn note(&self, login: Result<Identity, Refusal>) -> Result<Identity> {
        Ok(login.inspect_err(|refusal| tracing::warn!("HTTP client {}: {refusal}", self.peer))?)
    }

    /// That of the cookie, if it is still good for this request.
    pub fn session(&self) -> Result<Arc<Session>> {
        let ended = |why| not_authenticated(format_args!("the session has ended: {why}"));
        let secret = self.cookie().ok_or_else(|| not_authenticated("log in first"))?;
        let session = self.broker.sessions().find(secret).ok_or_else(|| ended("log in again"))?;
        if let Some(lapse) = session.lapse(&self.broker.directory()) {
            self.broker.sessions().end(secret);
            return Err(ended(lapse));
        }
        self.check_page()?;
        if *session.identity.name == *GUEST && !self.peer.is_on_this_machine() {
            return Err(Refusal::RemoteGuest.into());
        }
        let token = self.headers.get(CSRF_HEADER);
        if self.is_change && !token.is_some_and(|token| session.has_csrf_token(token.as_bytes())) {
            return Err(forbidden("header 'X-CSRF-Token': expected the session's csrf_token"));
        }
        Ok(session)
    }

    pub fn into_caller(self, identity: Identity) -> Result<Caller> {
        Caller::new(self, identity)
    }

    /// Browsers share a host's cookies among its ports, and two brokers must not take each other's.
    pub fn cookie_name(&self) -> String {
        format!("waybill_session_{}", self.peer.local().port())
    }

    pub fn cookie(&self) -> Option<&str> {
        let lists =
            self.headers.get_all(COOKIE).iter().filter_map(|it| str::from_utf8(it.as_bytes()).ok());
        let mut cookies =
            lists.flat_map(|list| list.split(';')).filter_map(|it| it.split_once('='));
        let own = self.cookie_name();
        cookies.find(|(name, _)| name.trim() == own).map(|(_, value)| value.trim())
    }

    /// A node that is out of touch cannot know that a stored user still exists.
    pub fn check_currency(&self, identity: &Identity) -> Result<()> {
        let is_known = self.broker.knows_current_users()
            || self.broker.directory().is_from_settings(&identity.name);
        if is_known || self.is_diagnosis {
            return Ok(());
        }
        Err(ApiError::unavailable("this node cannot reach a majority of the cluster"))
    }

    /// A browser lends its cookies, passwords and certificates to any page's requests. The page cannot
    /// read the answer, so it is enough that it cannot change anything.
    fn check_page(&self) -> Result<()> {
        if self.is_change && self.is_foreign {
            return Err(forbidden(
                "header 'Origin': a page of another origin may not change anything (setting \
                 allowed_origins)",
            ));
        }
        Ok(())
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Throttled => {
                Self::new(StatusCode::TOO_MANY_REQUESTS, "too_many_attempts", refusal)
            }
            Refusal::Unavailable { .. } => Self::unavailable(refusal),
            _ => not_authenticated(refusal),
        }
    }
}

/// What an operator needs to find out what is wrong with a cluster.
fn is_diagnosis(parts: &Parts) -> bool {
    const READS: [&str; 5] =
        ["/api/cluster", "/api/nodes", "/api/health", "/api/whoami", "/metrics"];
    let path = parts.uri.path();
    path == "/api/session"
        || parts.method.is_safe() && READS.iter().any(|read| path.starts_with(read))
}

fn not_authenticated(reason: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, "not_authenticated", reason)
}

fn forbidden(reason: &str) -> ApiError {
    ApiError::new(StatusCode::FORBIDDEN, "forbidden", reason)
}

/// RFC 7617. A password may have colons, and a name may not.
fn basic(encoded: &str) -> Option<Credentials> {
    let bytes = BASE64_STANDARD.decode(encoded).ok()?;
    let mut parts = bytes.splitn(2, |&byte| byte == b':');
    let user = str::from_utf8(parts.next()?).ok()?.into();
    Some(Credentials { user, password: parts.next()?.into() })
}
