//! Logging in to the console and out of it, and asking who one is.

use axum::extract::Request;
use axum::http::header::{ORIGIN, SET_COOKIE};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_model::{Credentials, Login};
use waybill_server::AuditRecord;

use super::audited::record;
use super::{Act, Caller, Visitor};
use crate::Api;
use crate::error::{ApiError, Result};
use crate::extract::{Json, parse};
use crate::upload::Upload;

/// Anybody may send this body, so it gets far less room than others.
const MAX_LOGIN_BYTES: usize = 64 << 10;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(whoami)).routes(routes!(begin, show, end))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SessionLogin {
    username: String,
    /// Or a token, or empty with a client certificate of that name.
    password: String,
}

#[derive(Serialize, ToSchema)]
struct Whoami {
    name: String,
    tags: Vec<String>,
    /// Of a session: the value for the header `X-CSRF-Token`.
    #[serde(skip_serializing_if = "Option::is_none")]
    csrf_token: Option<String>,
}

impl Whoami {
    fn of(caller: &Caller, csrf_token: Option<&String>) -> Json<Self> {
        let (name, tags) = (caller.user.to_string(), caller.tags.clone());
        Json(Self { name, tags, csrf_token: csrf_token.cloned() })
    }
}

/// The user who is asking
#[utoipa::path(get, path = "/api/whoami", responses((status = 200, body = Whoami)))]
async fn whoami(caller: Caller) -> Json<Whoami> {
    Whoami::of(&caller, None)
}

/// Log in, and get a cookie
#[utoipa::path(post, path = "/api/session", security(()), request_body = SessionLogin,
    responses((status = 200, body = Whoami)))]
async fn begin(visitor: Visitor, request: Request) -> Result<impl IntoResponse> {
    let cookie = Cookie::new(&visitor, request.headers());
    let SessionLogin { username, password } =
        Upload::read(request, MAX_LOGIN_BYTES, "which is all that a login needs")
            .await?
            .decode(|body| parse(&body))
            .await?;
    let (broker, refusal) =
        (visitor.broker.clone(), record(&username, &visitor.peer, "session.login"));
    let earlier = visitor.cookie().map(str::to_owned);
    let login = Login::Password(Credentials { user: username, password: password.into() });
    let identity = visitor.log_in(login).await;
    let caller = match identity.and_then(|identity| visitor.into_caller(identity)) {
        Ok(caller) => caller,
        Err(error) => {
            let reason = Some(error.reason.clone());
            broker.audit().turn_away(AuditRecord { reason, ..refusal }).await;
            return Err(error);
        }
    };
    let work = async {
        earlier.inspect(|secret| broker.sessions().end(secret));
        Ok::<_, ApiError>(broker.sessions().begin(caller.identity.clone()))
    };
    let (secret, session) = caller.audited(act("session.login"), work).await?;
    Ok((cookie.set(&secret), Whoami::of(&caller, Some(&session.csrf_token))))
}

/// The session of the cookie
#[utoipa::path(get, path = "/api/session", responses((status = 200, body = Whoami)))]
async fn show(visitor: Visitor) -> Result<Json<Whoami>> {
    let session = visitor.session()?;
    Ok(Whoami::of(&visitor.into_caller(session.identity.clone())?, Some(&session.csrf_token)))
}

/// Log out
#[utoipa::path(delete, path = "/api/session", responses((status = 204)))]
async fn end(visitor: Visitor, headers: HeaderMap) -> Result<impl IntoResponse> {
    let (session, cookie) = (visitor.session()?, Cookie::new(&visitor, &headers));
    let secret = visitor.cookie().unwrap_or_default().to_owned();
    let caller = visitor.into_caller(session.identity.clone())?;
    let work = async {
        caller.broker.sessions().end(&secret);
        Ok(())
    };
    caller.audited(act("session.logout"), work).await?;
    Ok((StatusCode::NO_CONTENT, cookie.set("; Max-Age=0")))
}

fn act(action: &'static str) -> Act<'static> {
    Act { action, vhost: None, target: "", details: Value::Null }
}

struct Cookie {
    name: String,
    is_secure: bool,
}

impl Cookie {
    /// Behind a proxy that ends TLS, the page's origin tells.
    fn new(visitor: &Visitor, headers: &HeaderMap) -> Self {
        let origin = headers.get(ORIGIN);
        let is_secure_page = origin.is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
        Self { name: visitor.cookie_name(), is_secure: visitor.peer.is_tls() || is_secure_page }
    }

    /// Without a path it goes to `/api`, under whatever prefix a proxy has put that.
    fn set(&self, value: &str) -> [(HeaderName, String); 1] {
        let secure = if self.is_secure { "; Secure" } else { "" };
        [(SET_COOKIE, format!("{}={value}; HttpOnly; SameSite=Strict{secure}", self.name))]
    }
}
