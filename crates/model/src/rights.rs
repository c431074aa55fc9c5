//! What a user may do in one virtual host. The engine asks, for every protocol.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Pattern;

/// Travels by variant number: add variants at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Configure,
    Write,
    Read,
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Configure => "configure",
            Self::Write => "write",
            Self::Read => "read",
        })
    }
}

/// Patterns for the names of queues and exchanges.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Permissions {
    pub configure: Pattern,
    pub write: Pattern,
    pub read: Pattern,
    /// By topic exchange. One that is not here has no restriction on its keys.
    pub topics: BTreeMap<String, TopicPermissions>,
    /// A token's way to say it. If an access has any of these, one of them must allow the key.
    pub topic_scopes: Vec<TopicScope>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopicScope {
    pub access: Access,
    pub exchange: Pattern,
    pub key: Pattern,
}

/// Patterns for routing keys and binding keys, spelled with dots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopicPermissions {
    pub write: Pattern,
    pub read: Pattern,
}

/// Cheap to clone, and free to ask if nothing is restricted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rights(Option<Arc<Permissions>>);

impl Rights {
    pub const ALL: Self = Self(None);

    pub fn new(permissions: Permissions) -> Self {
        let Permissions { configure, write, read, topics, topic_scopes } = &permissions;
        let of_topics = topics.values().flat_map(|topic| [&topic.write, &topic.read]);
        let is_open =
            [configure, write, read].into_iter().chain(of_topics).all(Pattern::matches_everything)
                && topic_scopes.is_empty();
        Self((!is_open).then(|| Arc::new(permissions)))
    }

    pub fn none() -> Self {
        let nothing = || Pattern::new("").expect("the empty pattern is valid");
        let (topics, topic_scopes) = Default::default();
        Self::new(Permissions {
            configure: nothing(),
            write: nothing(),
            read: nothing(),
            topics,
            topic_scopes,
        })
    }

    #[inline]
    pub fn are_unrestricted(&self) -> bool {
        self.0.is_none()
    }

    pub fn allow(&self, access: Access, name: &str) -> bool {
        self.0.as_ref().is_none_or(|permissions| permissions.pattern(access).matches(name))
    }

    /// Whether there is any topic that it may not publish or subscribe to.
    pub fn restrict_topics(&self) -> bool {
        let mut topics = self.0.iter().flat_map(|permissions| permissions.topics.values());
        topics.any(|topic| !topic.read.matches_everything() || !topic.write.matches_everything())
            || self.0.as_ref().is_some_and(|permissions| !permissions.topic_scopes.is_empty())
    }

    /// To write is to publish with the key, and to read is to bind with it.
    pub fn allow_topic(&self, access: Access, exchange: &str, key: &[u8]) -> bool {
        self.allow_keys(access, exchange, |pattern| pattern.matches(&String::from_utf8_lossy(key)))
    }

    /// Plainly so: a pattern that only excludes a few keys does not count, though it matches `#`.
    pub fn allow_every_topic(&self, access: Access, exchange: &str) -> bool {
        self.allow_keys(access, exchange, Pattern::matches_everything)
    }

    fn allow_keys(
        &self,
        access: Access,
        exchange: &str,
        allows: impl Fn(&Pattern) -> bool,
    ) -> bool {
        let topic = self.0.as_ref().and_then(|permissions| permissions.topics.get(exchange));
        let mut scopes = self.topic_scopes(access).peekable();
        topic.is_none_or(|topic| {
            allows(if access == Access::Read { &topic.read } else { &topic.write })
        }) && (scopes.peek().is_none()
            || scopes.any(|scope| scope.exchange.matches(exchange) && allows(&scope.key)))
    }

    fn topic_scopes(&self, access: Access) -> impl Iterator<Item = &TopicScope> {
        let scopes = self.0.iter().flat_map(|permissions| &permissions.topic_scopes);
        scopes.filter(move |scope| scope.access == access)
    }

    /// Whether they plainly allow all that `earlier` did, so that nothing has been taken away.
    pub fn cover(&self, earlier: &Self) -> bool {
        let covers_scopes = |access| {
            let has = |scope| self.topic_scopes(access).any(|own| own == scope);
            self.topic_scopes(access).next().is_none()
                || (earlier.topic_scopes(access).next().is_some()
                    && earlier.topic_scopes(access).all(has))
        };
        let (now, earlier) = match (&self.0, &earlier.0) {
            (Some(now), Some(earlier)) => (now, earlier),
            (now, _) => return now.is_none(),
        };
        let covers_topic = |(exchange, topic): (&String, &TopicPermissions)| {
            earlier.topics.get(exchange).map_or(
                topic.write.matches_everything() && topic.read.matches_everything(),
                |earlier| topic.write.covers(&earlier.write) && topic.read.covers(&earlier.read),
            )
        };
        let mut accesses = [Access::Configure, Access::Write, Access::Read].into_iter();
        accesses.all(|access| {
            now.pattern(access).covers(earlier.pattern(access)) && covers_scopes(access)
        }) && now.topics.iter().all(covers_topic)
    }
}

impl Permissions {
    fn pattern(&self, access: Access) -> &Pattern {
        match access {
            Access::Configure => &self.configure,
            Access::Write => &self.write,
            Access::Read => &self.read,
        }
    }
}
