//! What became of an import.

use std::fmt::Display;

use serde::Serialize;
use utoipa::ToSchema;

#[derive(Default, Serialize, ToSchema)]
pub struct ImportReport {
    pub imported: ImportCounts,
    /// Each entry, or option of one, that could not be used.
    pub skipped: Vec<SkippedEntry>,
}

/// They include what was there already.
#[derive(Default, Serialize, ToSchema)]
pub struct ImportCounts {
    pub vhosts: usize,
    pub users: usize,
    pub permissions: usize,
    pub topic_permissions: usize,
    pub policies: usize,
    pub exchanges: usize,
    pub queues: usize,
    pub bindings: usize,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct SkippedEntry {
    /// Such as `queue`, `policy` or `shovel`.
    pub kind: String,
    pub vhost: Option<String>,
    pub name: String,
    pub reason: String,
}

impl SkippedEntry {
    pub fn because(&self, reason: impl Display) -> Self {
        Self { reason: reason.to_string(), ..self.clone() }
    }
}
