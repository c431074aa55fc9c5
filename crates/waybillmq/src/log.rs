//! The broker's log, as text for people or as one JSON object on each line.

use std::time::SystemTime;

use serde_json::{Value, json};
use tracing::Level;
use tracing::level_filters::LevelFilter;

#[derive(Clone, Copy, PartialEq)]
pub enum LogFormat {
    Text,
    Json,
}

impl LogFormat {
    pub fn start_logging(self, level: LevelFilter) {
        // With a closed terminal or a full disk, a log line is lost and the broker goes on.
        let log = tracing_subscriber::fmt().with_writer(std::io::stderr).log_internal_errors(false);
        let log = log.with_target(false).with_max_level(level);
        match self {
            Self::Text => log.init(),
            Self::Json => log.json().flatten_event(true).init(),
        }
    }
}

/// In the shape of the log's own lines, for what is said whatever the log's level.
pub fn json_line(level: Level, message: &str, mut fields: Value) -> String {
    fields["timestamp"] = json!(humantime::format_rfc3339_micros(SystemTime::now()).to_string());
    fields["level"] = level.as_str().into();
    fields["message"] = message.into();
    fields.to_string()
}
