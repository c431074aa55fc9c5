//! Requests to the broker's HTTP API, and what each way of failing means.

use std::fmt::{Display, Write};
use std::io::{ErrorKind, Read};
use std::time::Duration;

use anyhow::{Result, anyhow};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::config::ConfigBuilder;
use ureq::http::{Method, Request, Response, StatusCode};
use ureq::typestate::AgentScope;
use ureq::{AsSendBody, Body, Timeout};

use super::failure::Exit;

/// How long the broker may stay silent in the middle of a request.
const PATIENCE: Duration = Duration::from_secs(120);

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    base: String,
    authorization: String,
    patience: Option<Duration>,
}

/// A path under `/api`, and its query.
#[derive(Clone)]
pub struct Route(String);

pub fn route<'a>(parts: impl IntoIterator<Item = &'a str>) -> Route {
    parts.into_iter().fold(Route("/api".into()), Route::then)
}

impl Route {
    /// One more part of the path.
    pub fn then(self, part: &str) -> Self {
        Self(format!("{}/{}", self.0, utf8_percent_encode(part, RESERVED)))
    }

    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        let separator = if self.0.contains('?') { '&' } else { '?' };
        let value = value.to_string();
        let _ = write!(self.0, "{separator}{name}={}", utf8_percent_encode(&value, RESERVED));
        self
    }

    pub fn with_some(self, name: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |route, value| route.with(name, value))
    }
}

/// An answer without a body reads as `null`.
impl Client {
    pub(super) fn new(config: ConfigBuilder<AgentScope>, base: String, login: String) -> Self {
        let agent = config.timeout_per_write(Some(PATIENCE)).build().new_agent();
        Self { agent, base, authorization: login, patience: Some(PATIENCE) }
    }

    /// For work that takes as long as there are messages to read, and says nothing meanwhile.
    pub fn patient(&self) -> Self {
        Self { patience: None, ..self.clone() }
    }

    pub fn get(&self, route: &Route) -> Result<Value> {
        self.call(Method::GET, route, &[])
    }

    pub fn list(&self, route: &Route) -> Result<Vec<Value>> {
        match self.get(route)? {
            Value::Array(items) => Ok(items),
            _ => Err(self.stranger()),
        }
    }

    pub fn put(&self, route: &Route, body: &Value) -> Result<Value> {
        self.call(Method::PUT, route, body.to_string().as_bytes())
    }

    pub fn post(&self, route: &Route, body: &Value) -> Result<Value> {
        self.call(Method::POST, route, body.to_string().as_bytes())
    }

    pub fn delete(&self, route: &Route) -> Result<Value> {
        self.call(Method::DELETE, route, &[])
    }

    /// For an answer that is too large for memory. `body_mut().as_reader()` has no limit.
    pub fn download(&self, route: &Route) -> Result<Response<Body>> {
        self.send(Method::GET, route, &[])
    }

    pub fn call(&self, method: Method, route: &Route, body: &[u8]) -> Result<Value> {
        let mut answer = Vec::new();
        let mut reader = self.send(method, route, body)?.into_body().into_reader();
        reader.read_to_end(&mut answer).map_err(|error| self.cut_off(error))?;
        if answer.is_empty() {
            return Ok(Value::Null);
        }
        serde_json::from_slice(&answer).map_err(|_| self.stranger())
    }

    /// For an error in reading an answer.
    pub fn cut_off(&self, error: impl Display) -> anyhow::Error {
        Exit::Unreachable.because(format!("lost the broker at {}: {error}", self.base))
    }

    fn send(&self, method: Method, route: &Route, body: &[u8]) -> Result<Response<Body>> {
        // As from a shell variable that is not set. It would be taken for another route.
        let path = route.0.split('?').next().unwrap_or_default();
        if path.split('/').skip(1).any(str::is_empty) {
            return Err(Exit::Usage.because("a name or an id cannot be empty"));
        }
        let is_change = !method.is_safe();
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{}", self.base, route.0))
            .header("authorization", &self.authorization);
        let response = match body {
            [] => self.run(request.body(())?),
            _ => self.run(request.header("content-type", "application/json").body(body)?),
        };
        let response = response.map_err(|error| self.unreachable(&error, is_change))?;
        if response.status().is_success() { Ok(response) } else { Err(self.refusal(response)) }
    }

    fn run(&self, request: Request<impl AsSendBody>) -> Result<Response<Body>, ureq::Error> {
        self.agent
            .run(self.agent.configure_request(request).timeout_per_read(self.patience).build())
    }

    fn unreachable(&self, error: &ureq::Error, is_change: bool) -> anyhow::Error {
        let cause = error.to_string();
        let cause = cause.trim_start_matches("io: ");
        let remedy = match error {
            _ if cause.contains("certificate") => "name its authority with --ca-cert",
            ureq::Error::Protocol(_) => "check that this is its HTTP port, and http or https",
            _ if is_change && may_have_arrived(error) => {
                "it may have been done: see `waybill audit`"
            }
            _ => "check that it is running, or name another with --url or WAYBILL_URL",
        };
        Exit::Unreachable
            .because(format!("no answer from the broker at {}: {cause}; {remedy}", self.base))
    }

    fn refusal(&self, mut response: Response<Body>) -> anyhow::Error {
        let (status, base) = (response.status(), &self.base);
        let body = response.body_mut().read_to_vec().unwrap_or_default();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let answered = format!("{base} answered {status}");
        let reason = body["reason"].as_str().unwrap_or(&answered);
        match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS => {
                let remedy = "the login is the user:password@ of --url or WAYBILL_URL";
                Exit::NotAuthorised.because(format!("not authorised: {reason} ({remedy})"))
            }
            StatusCode::NOT_FOUND if body.is_null() => self.stranger(),
            StatusCode::NOT_FOUND => Exit::NotFound.because(reason),
            StatusCode::BAD_GATEWAY
            | StatusCode::SERVICE_UNAVAILABLE
            | StatusCode::GATEWAY_TIMEOUT => {
                Exit::Unreachable.because(format!("the broker is not available: {reason}"))
            }
            StatusCode::INSUFFICIENT_STORAGE => Exit::Refused.because(reason),
            _ if status.is_client_error() => Exit::Refused.because(reason),
            _ if status.is_redirection() => Exit::Unreachable
                .because(format!("{answered}; no redirect is followed, so give the final URL")),
            _ => anyhow!("{reason}"),
        }
    }

    fn stranger(&self) -> anyhow::Error {
        let base = &self.base;
        Exit::Unreachable.because(format!(
            "{base} does not answer as this version of Waybill does; check --url or WAYBILL_URL"
        ))
    }
}

fn may_have_arrived(error: &ureq::Error) -> bool {
    match error {
        ureq::Error::Timeout(phase) => !matches!(phase, Timeout::Resolve | Timeout::Connect),
        ureq::Error::Io(error) => {
            matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset)
        }
        _ => false,
    }
}
