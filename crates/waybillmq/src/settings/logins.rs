//! The settings that say who may log in.

use anyhow::{Result, ensure};
use waybill_model::{Credentials, Limit};
use waybill_server::{TokenSettings, Tokens, Users};

use super::Settings;

impl Settings {
    pub fn check_logins(&self, has_stored_users: bool) -> Result<()> {
        let has_real_users = has_stored_users
            // The other nodes may have some.
            || self.is_clustered()
            || !self.user.is_empty()
            || self.tls_client_ca.is_some()
            || self.token_settings().is_some();
        ensure!(
            has_real_users || self.bind.to_canonical().is_loopback(),
            "listening on {} needs a real user: set WAYBILL_USER and WAYBILL_PASSWORD, or \
             WAYBILL_TLS_CLIENT_CA or WAYBILL_JWT_KEYS, or first store one with `waybill users add`",
            self.bind
        );
        ensure!(
            has_real_users || self.allow_guest,
            "nobody could log in: `allow_guest` is false, and there is no stored user, `user`, \
             `tls_client_ca` or `jwt_keys`"
        );
        ensure!(
            self.token_settings().is_some() || self.jwt_issuer.is_empty(),
            "`jwt_issuer` needs `jwt_keys` or `jwt_secret`"
        );
        ensure!(!self.jwt_audience.is_empty(), "`jwt_audience` cannot be empty");
        Ok(())
    }

    /// Reads the keys of tokens.
    pub fn users(&self) -> Result<Users> {
        let credentials =
            Credentials { user: self.user.clone(), password: self.password.clone().into() };
        Ok(Users {
            allow_guest: self.allow_guest,
            configured: (!self.user.is_empty()).then_some(credentials),
            accepts_certificates: self.tls_client_ca.is_some(),
            allow_unknown_certificates: self.allow_unknown_certificates,
            tokens: self.token_settings().map(Tokens::load).transpose()?,
            session_lifetime: self.session_lifetime.0,
            max_users: Limit { setting: "max_users", value: self.max_users.0 },
        })
    }

    /// For the start-up summary.
    pub fn describe_logins(&self, stored_users: usize) -> String {
        let kinds = [
            (!self.user.is_empty(), waybill_model::Quoted(&self.user).to_string()),
            (stored_users > 0, format!("stored users: {stored_users}")),
            (self.tls_client_ca.is_some(), "client certificates".into()),
            (self.token_settings().is_some(), "tokens".into()),
            (self.allow_guest, "guest/guest, from this machine only".into()),
        ];
        let kinds = kinds.into_iter().filter_map(|(is_on, text)| is_on.then_some(text));
        kinds.collect::<Vec<_>>().join("; ")
    }

    fn token_settings(&self) -> Option<TokenSettings> {
        let filled = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let usual_prefix = || format!("{}.", self.jwt_audience);
        (self.jwt_keys.is_some() || !self.jwt_secret.is_empty()).then(|| TokenSettings {
            keys: self.jwt_keys.clone(),
            secret: filled(&self.jwt_secret),
            issuer: filled(&self.jwt_issuer),
            audience: self.jwt_audience.clone(),
            scope_prefix: filled(&self.jwt_scope_prefix).unwrap_or_else(usual_prefix),
            name_claim: self.jwt_name_claim.clone(),
        })
    }
}
