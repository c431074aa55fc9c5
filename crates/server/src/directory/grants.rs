//! Permissions as they are written down, and the rights that they give to one client.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use waybill_model::{Pattern, PatternError, Permissions, Rights, TopicPermissions};

use crate::recent::Recent;

/// A compiled pattern takes tens of kilobytes, so only those of recent logins are kept.
const CACHED_RIGHTS: usize = 256;

const MATCHES_NOTHING: &str = r"[^\s\S]";

/// What one user has in one virtual host. Stored, like its parts.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Grant {
    /// Without it the user cannot enter.
    pub permission: Option<Permission>,
    /// By exchange.
    pub topics: BTreeMap<String, TopicPermission>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Permission {
    pub configure: String,
    pub write: String,
    pub read: String,
}

/// The patterns may have `{username}`, `{vhost}` and `{client_id}` in them.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TopicPermission {
    pub write: String,
    pub read: String,
}

/// So that a fleet with the same permissions shares one set of compiled patterns.
pub struct RightsCache(Mutex<Recent<Grant, Rights>>);

impl Permission {
    pub fn everything() -> Self {
        Self { configure: ".*".into(), write: ".*".into(), read: ".*".into() }
    }

    pub(super) fn fields(&self) -> [(&'static str, &str); 3] {
        [("configure", &self.configure), ("write", &self.write), ("read", &self.read)]
    }
}

impl TopicPermission {
    pub(super) fn expanded(&self, user: &str, vhost: &str, client_id: Option<&str>) -> Self {
        // In a routing key, the slashes and dots of an MQTT topic have changed places.
        let swap = |character| match character {
            '.' => '/',
            '/' => '.',
            other => other,
        };
        let client_id = client_id.map(|id| id.chars().map(swap).collect::<String>());
        let expand = |pattern: &str| {
            let variables = [
                ("{username}", Some(user)),
                ("{vhost}", Some(vhost)),
                ("{client_id}", client_id.as_deref()),
            ];
            // An escaped value has no bare braces, so it is not expanded in its turn.
            variables.into_iter().fold(pattern.to_owned(), |pattern, (variable, value)| {
                pattern.replace(variable, &literal(value))
            })
        };
        Self { write: expand(&self.write), read: expand(&self.read) }
    }
}

/// A client named `#` would otherwise be allowed the filter that matches everybody's topics.
fn literal(value: Option<&str>) -> String {
    match value.filter(|value| !value.contains(['*', '#', '+'])) {
        Some(value) => Pattern::escape(value),
        None => MATCHES_NOTHING.to_owned(),
    }
}

impl Default for RightsCache {
    fn default() -> Self {
        Self(Mutex::new(Recent::new(CACHED_RIGHTS)))
    }
}

impl RightsCache {
    /// `None` if the user may not enter.
    pub fn rights(
        &self,
        grant: &Grant,
        user: &str,
        vhost: &str,
        client_id: Option<&str>,
    ) -> Option<Rights> {
        let topics = (grant.topics.iter())
            .map(|(exchange, topic)| (exchange.clone(), topic.expanded(user, vhost, client_id)));
        let grant = Grant { permission: grant.permission.clone(), topics: topics.collect() };
        let cache = || self.0.lock().expect("a panic ends the process");
        if let Some(rights) = cache().get(&grant) {
            return Some(rights.clone());
        }
        // The patterns were tried when they were set, but a long client id can make one too large.
        let rights = compile(grant.permission.as_ref()?, &grant.topics).ok()?;
        cache().insert(grant, rights.clone());
        Some(rights)
    }
}

fn compile(
    Permission { configure, write, read }: &Permission,
    topics: &BTreeMap<String, TopicPermission>,
) -> Result<Rights, PatternError> {
    let topics = topics.iter().map(|(exchange, TopicPermission { write, read })| {
        let (write, read) = (Pattern::new(write)?, Pattern::new(read)?);
        Ok((exchange.clone(), TopicPermissions { write, read }))
    });
    Ok(Rights::new(Permissions {
        configure: Pattern::new(configure)?,
        write: Pattern::new(write)?,
        read: Pattern::new(read)?,
        topics: topics.collect::<Result<_, _>>()?,
        topic_scopes: Vec::new(),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(pattern: &str, user: &str, client_id: Option<&str>, key: &str) -> bool {
        let topic = TopicPermission { write: pattern.into(), read: String::new() };
        Pattern::new(&topic.expanded(user, "/", client_id).write).unwrap().matches(key)
    }

    #[test]
    fn a_variable_stands_for_its_value_and_nothing_else() {
        assert!(allows(r"^{vhost}\.{username}$", "a|b", None, "/.a|b"));
        assert!(!allows("^{username}$", "a|b", None, "a"));
        assert!(allows("^{username}$", "{client_id}", Some("x"), "{client_id}"));
        assert!(allows(r"^d\.{client_id}$", "ann", Some("v1.0"), "d.v1/0"));
    }

    #[test]
    fn a_wildcard_or_a_missing_client_id_matches_nothing() {
        assert!(!allows(r"^d\.{client_id}$", "ann", Some("#"), "d.#"));
        assert!(!allows(r"^d\.{client_id}", "ann", None, "d.x"));
    }
}
