//! Where settings come from: a flag beats a variable, which beats the file.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use serde_json::json;
use tracing::Level;
use waybill_model::Quoted;

use super::{Settings, keys};
use crate::cli::output::note;
use crate::log::{LogFormat, json_line};

const PREFIX: &str = "WAYBILL_";

/// Variables of the program's that are no settings.
const OTHER_VARIABLES: [&str; 3] = ["config", "url", "ca_cert"];

/// No refusal quotes their values.
const SECRETS: [&str; 4] = ["secret", "alert_webhook_url", "bridges", "outbox_url"];

/// A setting's key, and the value of its flag if that was given.
pub type Flag = (&'static str, Option<String>);

impl Settings {
    pub fn load(file: Option<&Path>, flags: &[Flag]) -> Result<Self> {
        let mut settings = Self::default();
        if let Some(path) = file {
            let bytes =
                std::fs::read(path).map_err(|e| anyhow!("cannot read {}: {e}", path.display()))?;
            settings.read_file(&bytes).map_err(|error| anyhow!("{}, {error}", path.display()))?;
        }
        let mut warnings = Vec::new();
        for (name, value) in std::env::vars_os() {
            if let Some(name) = name.to_str().filter(|name| name.starts_with(PREFIX)) {
                let value = value.to_str().ok_or_else(|| anyhow!("{name} is not valid UTF-8"))?;
                warnings.extend(settings.read_variable(name, value)?);
            }
        }
        for (key, text) in flags {
            if let Some(text) = text {
                settings.assign(key, text, &format!("--{}", key.replace('_', "-")))?;
            }
        }
        for warning in warnings {
            note(match settings.log_format {
                LogFormat::Text => format!("warning: {warning}"),
                LogFormat::Json => json_line(Level::WARN, &warning, json!({})),
            });
        }
        Ok(settings)
    }

    /// `spelling` is what the user called the setting.
    pub(super) fn assign(&mut self, key: &str, text: &str, spelling: &str) -> Result<()> {
        match self.set(key, text) {
            Some(Ok(())) => Ok(()),
            Some(Err(expected)) if SECRETS.iter().any(|secret| key.ends_with(secret)) => {
                bail!("{spelling} must be {expected}")
            }
            Some(Err(expected)) => bail!("{spelling} is {}, but must be {expected}", Quoted(text)),
            None => bail!("unknown setting {}; the nearest is `{}`", Quoted(key), nearest(key)),
        }
    }

    /// A near miss is a typing error. Other names only return a warning, because Kubernetes makes
    /// variables like `WAYBILL_SERVICE_HOST` for any service called waybill.
    fn read_variable(&mut self, name: &str, text: &str) -> Result<Option<String>> {
        let key = name[PREFIX.len()..].to_ascii_lowercase();
        let nearest = nearest(&key);
        let suggestion = format!("{PREFIX}{}", nearest.to_ascii_uppercase());
        match strsim::damerau_levenshtein(&key, nearest) {
            0 => self.assign(&key, text, name).map(|()| None),
            _ if OTHER_VARIABLES.contains(&key.as_str()) => Ok(None),
            1 | 2 => bail!("unknown variable {}; the nearest is {suggestion}", Quoted(name)),
            _ => {
                Ok(Some(format!("{} is not a setting; the nearest is {suggestion}", Quoted(name))))
            }
        }
    }
}

fn nearest(key: &str) -> &'static str {
    let key = key.to_ascii_lowercase();
    let likeness = |known: &str| strsim::jaro_winkler(&key, known);
    keys().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistyped_variable_is_refused_but_one_from_kubernetes_is_not() {
        let mut settings = Settings::default();
        assert!(settings.read_variable("WAYBILL_SERVICE_HOST", "localhost").is_ok());
        let refusal = settings.read_variable("WAYBILL_PASWORD", "x").unwrap_err();
        assert!(refusal.to_string().ends_with("the nearest is WAYBILL_PASSWORD"));
    }
}
