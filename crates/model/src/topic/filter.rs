use super::{EXCHANGE, glob_matches, levels, respelled};
use crate::{BindingSpec, Destination, Error, Table, Value};

/// The binding argument that names a syntax other than AMQP's.
const SYNTAX_ARGUMENT: &str = "x-filter-syntax";

/// Matching a pattern can cost a 64th of its length times the topic's.
const MAX_GLOB_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Level(&'a [u8]),
    /// Exactly one level.
    One,
    /// Any number of levels, or none.
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// `*` and `#`.
    Amqp,
    /// `+` and `#`, which at the start do not match a level that begins with `$`.
    Mqtt,
    /// No wildcards.
    Exact,
    /// Redis's `*`, `?` and `[...]`, which take no notice of levels.
    Glob,
}

impl Syntax {
    const NAMES: [(Self, &str); 4] =
        [(Self::Amqp, "amqp"), (Self::Mqtt, "mqtt"), (Self::Exact, "exact"), (Self::Glob, "glob")];
}

#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    pub syntax: Syntax,
    /// Spelled with dots, as a routing key is.
    pub key: Vec<u8>,
}

impl Filter {
    pub fn with_slashes(syntax: Syntax, text: &[u8]) -> Self {
        Self { syntax, key: respelled(text) }
    }

    pub fn of_binding(key: &[u8], arguments: &Table) -> Result<Self, Error> {
        let name = arguments.get(SYNTAX_ARGUMENT).map_or(Some(&b"amqp"[..]), Value::as_bytes);
        let known = Syntax::NAMES.into_iter().find(|known| Some(known.1.as_bytes()) == name);
        let (syntax, _) = known.ok_or_else(|| {
            Error::invalid_argument(SYNTAX_ARGUMENT, "expected one of amqp, mqtt, exact, glob")
        })?;
        if syntax == Syntax::Glob && key.len() > MAX_GLOB_BYTES {
            let reason = format_args!("a glob pattern has at most {MAX_GLOB_BYTES} bytes");
            return Err(Error::invalid_argument("pattern", reason));
        }
        Ok(Self { syntax, key: key.to_vec() })
    }

    /// The binding that subscribes a queue to the matching topics.
    pub fn binding_to(self, queue: &str) -> BindingSpec {
        let arguments = match self.syntax {
            Syntax::Amqp => Table::default(),
            syntax => Table::from([(SYNTAX_ARGUMENT, Syntax::NAMES[syntax as usize].1.into())]),
        };
        let destination = Destination::Queue(queue.to_owned());
        BindingSpec { exchange: EXCHANGE.to_owned(), destination, key: self.key, arguments }
    }

    /// They match every topic that the filter does, and others too if it [`Self::has_proviso`].
    pub fn tokens(&self) -> impl Iterator<Item = Token<'_>> + Clone {
        let is_open = self.syntax == Syntax::Glob;
        let plain = if is_open { self.plain_prefix() } else { &self.key };
        // The last level of a pattern's plain prefix is unfinished.
        let count = if is_open { levels(plain).count().saturating_sub(1) } else { usize::MAX };
        let tokens = levels(plain).take(count).map(|level| match (self.syntax, level) {
            (Syntax::Amqp, b"*") | (Syntax::Mqtt, b"+") => Token::One,
            (Syntax::Amqp | Syntax::Mqtt, b"#") => Token::Any,
            _ => Token::Level(level),
        });
        tokens.chain(is_open.then_some(Token::Any))
    }

    pub fn has_proviso(&self) -> bool {
        match self.syntax {
            Syntax::Amqp | Syntax::Exact => false,
            Syntax::Mqtt => !matches!(self.tokens().next(), Some(Token::Level(_)) | None),
            Syntax::Glob => true,
        }
    }

    /// Whether a topic that the tokens match is a match.
    pub fn admits(&self, routing_key: &[u8]) -> bool {
        match self.syntax {
            Syntax::Glob => glob_matches(&self.key, routing_key),
            _ => !(routing_key.starts_with(b"$") && self.has_proviso()),
        }
    }

    pub fn matches(&self, routing_key: &[u8]) -> bool {
        let mut tokens = self.tokens();
        let mut topic = levels(routing_key);
        // Where to try again, if the latest `Any` has taken too few levels.
        let mut retry = None;
        loop {
            let token = tokens.next();
            if token == Some(Token::Any) {
                retry = Some((tokens.clone(), topic.clone()));
                continue;
            }
            match (token, topic.next(), &mut retry) {
                (None, None, _) => return self.admits(routing_key),
                (Some(Token::One), Some(_), _) => {}
                (Some(Token::Level(wanted)), Some(level), _) if wanted == level => {}
                (_, Some(_), Some((after_any, rest))) => {
                    rest.next();
                    (tokens, topic) = (after_any.clone(), rest.clone());
                }
                _ => return false,
            }
        }
    }

    /// Every matching routing key begins with this.
    pub fn plain_prefix(&self) -> &[u8] {
        let wildcards: &[u8] = match self.syntax {
            Syntax::Amqp => b"*#",
            Syntax::Mqtt => b"+#",
            Syntax::Exact => b"",
            Syntax::Glob => b"*?[\\",
        };
        match self.key.iter().position(|byte| wildcards.contains(byte)) {
            None => &self.key,
            // `a.#` matches `a`.
            Some(at) if self.key[at] == b'#' => &self.key[..at.saturating_sub(1)],
            Some(at) => &self.key[..at],
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::topic::TopicTree;

    fn matches(syntax: Syntax, filter: &str, topic: &str) -> bool {
        Filter::with_slashes(syntax, filter.as_bytes()).matches(&respelled(topic.as_bytes()))
    }

    #[test]
    fn a_wildcard_of_one_syntax_is_a_plain_level_in_another() {
        assert!(matches(Syntax::Amqp, "a/*", "a/b"));
        assert!(!matches(Syntax::Mqtt, "a/*", "a/b"));
        assert!(matches(Syntax::Mqtt, "a/*", "a/*"));
        assert!(!matches(Syntax::Amqp, "a/+", "a/b"));
        assert!(!matches(Syntax::Exact, "a/#", "a/b"));
    }

    #[test]
    fn a_dot_within_a_level_does_not_divide_it() {
        assert!(matches(Syntax::Mqtt, "a.b/+", "a.b/c.d"));
        assert!(!matches(Syntax::Mqtt, "a/b/+", "a.b/c.d"));
    }

    #[test]
    fn a_leading_mqtt_wildcard_passes_over_dollar_topics() {
        assert!(!matches(Syntax::Mqtt, "#", "$SYS/a"));
        assert!(!matches(Syntax::Mqtt, "+/a", "$SYS/a"));
        assert!(matches(Syntax::Mqtt, "$SYS/#", "$SYS/a"));
        assert!(matches(Syntax::Amqp, "#", "$SYS/a"));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), cases: 4096, ..Config::default() })]

        #[test]
        fn the_tree_the_prefix_and_the_direct_match_agree(
            syntax in 0..4_usize,
            key in "[a$.*#+?]{0,6}",
            topic in "[a$.*]{0,5}",
        ) {
            let filter = Filter { syntax: Syntax::NAMES[syntax].0, key: key.into() };
            let (topic, mut tree, mut is_found) = (topic.as_bytes(), TopicTree::default(), false);
            tree.insert(filter.tokens(), ());
            tree.find(levels(topic), |()| is_found = true);

            let expected = match filter.syntax {
                Syntax::Glob => glob_matches(&filter.key, topic),
                _ => is_found && filter.admits(topic),
            };
            prop_assert_eq!(filter.matches(topic), expected);
            prop_assert!(!expected || (is_found && topic.starts_with(filter.plain_prefix())));
            prop_assert!(filter.has_proviso() || is_found == expected);
        }
    }
}
