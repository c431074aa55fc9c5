//! The settings file, as people save it.

use anyhow::{Result, anyhow, bail};
use toml::de::{DeTable, DeValue};
use waybill_model::Quoted;

use super::Settings;

impl Settings {
    pub(super) fn read_file(&mut self, bytes: &[u8]) -> Result<()> {
        let text = decode(bytes)?;
        let line_of = |offset: usize| line_after(&text.as_bytes()[..offset.min(text.len())]);
        // The parser's own report quotes the line, which may have a password on it.
        let table = DeTable::parse(&text).map_err(|error| {
            let line = line_of(error.span().unwrap_or_default().start);
            let cause = plain_cause(text.lines().nth(line - 1).unwrap_or_default());
            anyhow!("line {line}: {}", cause.unwrap_or(error.message()))
        })?;
        for (key, value) in table.get_ref() {
            let (line, key) = (line_of(key.span().start), key.get_ref());
            let assigned = text_of(key, value.get_ref())
                .and_then(|text| self.assign(key, &text, &format!("`{key}`")));
            assigned.map_err(|error| anyhow!("line {line}: {error}"))?;
        }
        Ok(())
    }
}

/// UTF-8, or what Notepad calls Unicode and Windows PowerShell writes: UTF-16 with a byte order mark.
fn decode(bytes: &[u8]) -> Result<String> {
    let refusal = |before: &[u8]| {
        anyhow!("line {}: the file is not UTF-8; save it with that encoding", line_after(before))
    };
    let unit = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => {
            let text = str::from_utf8(bytes).map_err(|it| refusal(&bytes[..it.valid_up_to()]))?;
            return Ok(text.to_owned());
        }
    };
    let (pairs, odd_byte) = bytes.as_chunks();
    let text = String::from_utf16(&Vec::from_iter(pairs.iter().copied().map(unit)));
    text.ok().filter(|_| odd_byte.is_empty()).ok_or_else(|| refusal(&[]))
}

fn line_after(bytes: &[u8]) -> usize {
    1 + bytes.iter().filter(|&&byte| byte == b'\n').count()
}

fn text_of(key: &str, value: &DeValue<'_>) -> Result<String> {
    Ok(match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| number.to_string(), |number| number.to_string()),
        DeValue::Table(_) => bail!("{} is a section, but settings have none", Quoted(key)),
        DeValue::Array(_) => bail!("{} must be one string, with commas in a list", Quoted(key)),
        _ => bail!("{} must be a string, a whole number, true or false", Quoted(key)),
    })
}

/// The usual mistakes on a line that is not TOML, which the parser has only its own terms for.
fn plain_cause(line: &str) -> Option<&'static str> {
    let value = line.split_once('=').map(|(_, value)| value.split('#').next().unwrap_or_default());
    let value = value.unwrap_or_default().trim();
    let is_bare = !value.is_empty() && !value.starts_with(['"', '\'', '[', '{']);
    Some(if line.contains('\0') {
        "the file is not UTF-8; save it with that encoding"
    } else if line.contains('\r') {
        "the lines end in a bare carriage return; save the file with LF or CRLF"
    } else if line.starts_with("```") {
        "the line is a Markdown code fence, which was copied with the settings"
    } else if line.contains('\u{a0}') {
        "the line has a no-break space where a plain one belongs"
    } else if is_bare && value.contains(['“', '”', '‘', '’']) {
        "the line has curly quotes where plain ones belong"
    } else if is_bare && DeValue::parse(value).is_err() {
        "a value other than a whole number, true or false needs quotes, as in \"512MB\" or \"30s\""
    } else {
        return None;
    })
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
        let text =
            "\u{feff}port_offset = 5_673\r\nmax_message_bytes = '2 MiB'\r\nheartbeat = 30\r\n";
        let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
        for file in [Vec::from(text), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            let settings = read(&file).unwrap();
            assert_eq!(settings.port_offset, 5673);
            assert_eq!(settings.limits.max_message_bytes.value, 2 << 20);
            assert_eq!(settings.heartbeat.0.as_secs(), 30);
        }
    }

    #[test]
    fn sizes_and_times_are_read_however_they_are_spaced() {
        for (size, bytes) in [("512MB", 512_000_000), ("512 mb", 512_000_000), ("0.5 GiB", 1 << 29)]
        {
            let file = format!("max_message_bytes = '{size}'\nheartbeat = '1m 30 s'");
            let settings = read(file.as_bytes()).unwrap();
            assert_eq!(settings.limits.max_message_bytes.value, bytes);
            assert_eq!(settings.heartbeat.0.as_secs(), 90);
        }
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
    fn a_refusal_does_not_show_a_secret() {
        for file in ["\npassword = hunter2", "\nalert_webhook_url = 'htps://chat/hunter2'"] {
            let refusal = read(file.as_bytes()).err().unwrap();
            assert!(refusal.starts_with("line 2: ") && !refusal.contains("hunter2"), "{refusal}");
        }
    }

    #[test]
    fn a_common_mistake_is_named_with_its_line() {
        let mistakes = [
            ("threads =\u{a0}2", "no-break space"),
            ("user = “ann”", "curly quotes"),
            ("max_message_bytes = 512MB", "needs quotes"),
            ("max_message_bytes = 512 MiB # large", "needs quotes"),
            ("heartbeat = 30s", "needs quotes"),
            ("bind = 0.0.0.0", "needs quotes"),
            ("threads = 1\rheartbeat = 30", "carriage return"),
            ("t\0h\0r\0", "not UTF-8"),
            ("```", "code fence"),
            ("port_offset = 2", "duplicate key"),
            ("max_message_bytes = '1,5 MB'", "must be a size"),
        ];
        for (line, cause) in mistakes {
            let refusal = read(format!("port_offset = 1\r\n{line}\r\n").as_bytes()).err().unwrap();
            assert!(refusal.starts_with("line 2: ") && refusal.contains(cause), "{refusal}");
        }
    }
}
