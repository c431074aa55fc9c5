//! JSON Web Tokens (RFC 7519) as logins.

mod keys;
mod provider;
mod scopes;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Validation, decode, decode_header};
use serde_json::{Map, Value};
use tokio::signal::unix::Signal;
use waybill_model::{Refusal, Time};

use self::keys::Key;
pub use self::keys::KeyError;
pub use self::scopes::Token;
use crate::directory::GUEST;
use crate::{clock, off_runtime};

/// As for the TLS certificates, the file is read and compared.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// How far the issuer's clock may be ahead, for a token that is used at once.
const LEEWAY_SECONDS: u64 = 60;

const MAX_TOKEN_BYTES: usize = 32 << 10;
const MAX_NAME_BYTES: usize = 255;

pub struct TokenSettings {
    pub keys: Option<PathBuf>,
    pub secret: Option<String>,
    pub issuer: Option<String>,
    pub audience: String,
    pub scope_prefix: String,
    pub name_claim: String,
}

pub struct Tokens {
    settings: TokenSettings,
    state: Mutex<State>,
}

struct State {
    keys: Arc<[Key]>,
    /// What the file held when it was last read, whether or not that could be used.
    seen: Result<Option<String>, KeyError>,
}

type Claims = Map<String, Value>;

impl Tokens {
    pub fn load(settings: TokenSettings) -> Result<Arc<Self>, KeyError> {
        provider::install();
        let text = settings.read_file()?;
        let state = State { keys: settings.keys_from(text.as_deref())?, seen: Ok(text) };
        Ok(Arc::new(Self { settings, state: Mutex::new(state) }))
    }

    /// Loads the file again whenever it changes, and at each `request`.
    pub async fn keep_fresh(self: Arc<Self>, mut requests: Signal) {
        while self.settings.keys.is_some() {
            let is_requested = tokio::time::timeout(CHECK_INTERVAL, requests.recv()).await.is_ok();
            let tokens = self.clone();
            off_runtime(move || tokens.reload(is_requested)).await;
        }
    }

    fn reload(&self, is_requested: bool) {
        let seen = self.settings.read_file();
        if !is_requested && seen == self.state().seen {
            return;
        }
        match seen.clone().and_then(|text| self.settings.keys_from(text.as_deref())) {
            Ok(keys) => {
                self.state().keys = keys;
                tracing::info!("reloaded the JWT keys");
            }
            Err(error) => tracing::warn!("keeping the old JWT keys: {error}"),
        }
        self.state().seen = seen;
    }

    /// `None` if it does not look like a token. Also returns its user's name.
    pub(super) fn verify(&self, text: &[u8]) -> Option<Result<(Arc<str>, Token), Refusal>> {
        let is_token = text.starts_with(b"ey") && text.split(|&byte| byte == b'.').count() == 3;
        is_token.then(|| self.claims(text).and_then(|it| self.read(&it)).map_err(Refusal::BadToken))
    }

    fn claims(&self, text: &[u8]) -> Result<Claims, &'static str> {
        if text.len() > MAX_TOKEN_BYTES {
            return Err("it has over 32 KiB");
        }
        let header = decode_header(text).map_err(|_| "its header cannot be read")?;
        if header.crit.is_some() {
            return Err("it has critical extensions");
        }
        let mut validation = Validation::new(header.alg);
        (validation.validate_nbf, validation.leeway) = (true, LEEWAY_SECONDS);
        validation.set_audience(&[&self.settings.audience]);
        validation.set_required_spec_claims(&["exp", "aud"]);
        if let Some(issuer) = &self.settings.issuer {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".into());
        }
        let keys = self.state().keys.clone();
        for key in keys.iter().filter(|key| key.may_have_signed(&header)) {
            match decode(text, &key.material, &validation) {
                Ok(token) => return Ok(token.claims),
                Err(error) if *error.kind() == ErrorKind::InvalidSignature => {}
                Err(error) => return Err(describe(error.kind())),
            }
        }
        Err("none of the broker's keys has signed it (settings jwt_keys and jwt_secret)")
    }

    fn read(&self, claims: &Claims) -> Result<(Arc<str>, Token), &'static str> {
        let name = claims.get(&self.settings.name_claim).and_then(Value::as_str);
        let name = name.filter(|&name| (1..=MAX_NAME_BYTES).contains(&name.len()) && name != GUEST);
        let seconds = claims.get("exp").and_then(Value::as_f64).unwrap_or_default();
        let expires = Time((seconds * 1000.0) as u64);
        if expires <= clock::now() {
            return Err(describe(&ErrorKind::ExpiredSignature));
        }
        let lists = ["scope", "scp"].into_iter().filter_map(|claim| claims.get(claim));
        let texts =
            lists.flat_map(|list| list.as_array().map_or(std::slice::from_ref(list), |all| all));
        let scopes = texts.filter_map(Value::as_str).flat_map(str::split_whitespace);
        let ours = scopes.filter_map(|scope| scope.strip_prefix(&self.settings.scope_prefix));
        let name = name.ok_or("it names no user that can be used (setting jwt_name_claim)")?;
        Ok((name.into(), Token::new(expires, ours)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }
}

fn describe(error: &ErrorKind) -> &'static str {
    match error {
        ErrorKind::ExpiredSignature => "it has expired",
        ErrorKind::ImmatureSignature => "it is not valid yet",
        ErrorKind::InvalidAudience => "it is for another audience (setting jwt_audience)",
        ErrorKind::InvalidIssuer => "it is from another issuer (setting jwt_issuer)",
        ErrorKind::MissingRequiredClaim(_) => "it lacks exp or aud, or the iss of jwt_issuer",
        _ => "it is malformed",
    }
}
