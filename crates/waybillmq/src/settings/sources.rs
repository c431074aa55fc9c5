//! Where settings come from: a flag beats a variable, which beats the file.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use toml::de::{DeTable, DeValue};
use waybill_model::Quoted;

use super::{Settings, keys};

const PREFIX: &str = "WAYBILL_";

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
        for (name, value) in std::env::vars_os() {
            if let Some(name) = name.to_str().filter(|name| name.starts_with(PREFIX)) {
                let value = value.to_str().ok_or_else(|| anyhow!("{name} is not valid UTF-8"))?;
                settings.read_variable(name, value)?;
            }
        }
        for (key, text) in flags {
            if let Some(text) = text {
                settings.assign(key, text, &format!("--{}", key.replace('_', "-")))?;
            }
        }
        Ok(settings)
    }

    /// `spelling` is what the user called the setting.
    fn assign(&mut self, key: &str, text: &str, spelling: &str) -> Result<()> {
        match self.set(key, text) {
            Some(Ok(())) => Ok(()),
            Some(Err(expected)) => bail!("{spelling} is {}, but must be {expected}", Quoted(text)),
            None => bail!("unknown setting {}; the nearest is `{}`", Quoted(key), nearest(key)),
        }
    }

    fn read_file(&mut self, bytes: &[u8]) -> Result<()> {
        let line_of =
            |offset: usize| 1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count();
        let text = str::from_utf8(bytes).map_err(|error| {
            anyhow!(
                "line {}: the file is not UTF-8; save it with that encoding",
                line_of(error.valid_up_to())
            )
        })?;
        // The parser's own report quotes the line, which may have a password on it.
        let table = DeTable::parse(text).map_err(|error| {
            let line = line_of(error.span().unwrap_or_default().start);
            anyhow!(
                "line {line}: {}{}",
                error.message(),
                lookalike_hint(text.lines().nth(line - 1))
            )
        })?;
        for (key, value) in table.get_ref() {
            let (line, key) = (line_of(key.span().start), key.get_ref());
            let text = match value.get_ref() {
                DeValue::String(text) => text.to_string(),
                DeValue::Boolean(flag) => flag.to_string(),
                DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
                    .map_or_else(|_| number.to_string(), |number| number.to_string()),
                DeValue::Table(_) => {
                    bail!("line {line}: {} is a section, but settings have none", Quoted(key))
                }
                _ => bail!(
                    "line {line}: {} must be a string, a whole number, true or false",
                    Quoted(key)
                ),
            };
            self.assign(key, &text, &format!("`{key}`"))
                .map_err(|error| anyhow!("line {line}: {error}"))?;
        }
        Ok(())
    }

    /// A near miss is a typing error. Other names are only reported, because Kubernetes makes
    /// variables like `WAYBILL_SERVICE_HOST` for any service called waybill.
    fn read_variable(&mut self, name: &str, text: &str) -> Result<()> {
        let key = name[PREFIX.len()..].to_ascii_lowercase();
        let nearest = nearest(&key);
        let suggestion = format!("{PREFIX}{}", nearest.to_ascii_uppercase());
        match strsim::damerau_levenshtein(&key, nearest) {
            0 => return self.assign(&key, text, name),
            _ if key == "config" || key == "url" => {}
            1 | 2 => bail!("unknown variable {}; the nearest is {suggestion}", Quoted(name)),
            _ => {
                eprintln!("warning: {} is not a setting; the nearest is {suggestion}", Quoted(name))
            }
        }
        Ok(())
    }
}

/// Text that was pasted from a page or a word processor can look right and not be.
fn lookalike_hint(line: Option<&str>) -> &'static str {
    match line.unwrap_or_default() {
        line if line.contains('\u{a0}') => {
            "; the line has a no-break space where a plain one belongs"
        }
        line if line.contains(['“', '”', '‘', '’']) => {
            "; the line has curly quotes where plain ones belong"
        }
        _ => "",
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

    fn read(file: &[u8]) -> Result<Settings, String> {
        let mut settings = Settings::default();
        settings.read_file(file).map(|()| settings).map_err(|error| error.to_string())
    }

    #[test]
    fn reads_a_file_as_windows_saves_it() {
        let file =
            "\u{feff}port_offset = 5_673\r\nmax_message_bytes = '2 MiB'\r\nheartbeat = 30\r\n";
        let settings = read(file.as_bytes()).unwrap();
        assert_eq!(settings.port_offset, 5673);
        assert_eq!(settings.limits.max_message_bytes.value, 2 << 20);
        assert_eq!(settings.heartbeat.0.as_secs(), 30);
    }

    #[test]
    fn an_unknown_key_is_refused_with_its_line_and_the_nearest_key() {
        let refusal = read(b"bind = '::1'\namqp_prot = 1").err().unwrap();
        assert_eq!(refusal, "line 2: unknown setting 'amqp_prot'; the nearest is `amqp_port`");
    }

    #[test]
    fn a_value_out_of_range_is_refused_with_the_range() {
        let refusal = read(b"max_nesting_depth = 10000").err().unwrap();
        assert_eq!(
            refusal,
            "line 1: `max_nesting_depth` is '10000', but must be a whole number from 2 to 256"
        );
    }

    #[test]
    fn a_syntax_error_does_not_show_a_password() {
        let refusal = read(b"\npassword = hunter2").err().unwrap();
        assert!(refusal.starts_with("line 2: ") && !refusal.contains("hunter2"), "{refusal}");
    }

    #[test]
    fn an_invisible_cause_is_named() {
        assert!(read("threads =\u{a0}2".as_bytes()).err().unwrap().contains("no-break space"));
    }

    #[test]
    fn a_mistyped_variable_is_refused_but_one_from_kubernetes_is_not() {
        let mut settings = Settings::default();
        assert!(settings.read_variable("WAYBILL_SERVICE_HOST", "localhost").is_ok());
        let refusal = settings.read_variable("WAYBILL_PASWORD", "x").unwrap_err();
        assert!(refusal.to_string().ends_with("the nearest is WAYBILL_PASSWORD"));
    }
}
