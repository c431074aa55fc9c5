//! The regular expressions of permissions and policies.

use std::fmt;

use fancy_regex::{Expr, Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::Quoted;

const MAX_PATTERN_BYTES: usize = 16 << 10;
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// A pattern that backtracks is compiled in parts, which have this much together.
const MAX_PARTS_BYTES: usize = 16 << 20;

/// Only look-around and back-references backtrack. Clients choose the names, so that is bounded.
const MAX_BACKTRACKING_STEPS: usize = 100_000;

/// It matches anywhere in a name unless it is anchored, and the empty one matches only the empty
/// name. Both are as in RabbitMQ.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: String,
    matcher: Matcher,
}

#[derive(Clone)]
enum Matcher {
    Everything,
    Empty,
    Regex(Box<Regex>),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("not a regular expression that can be used: {}", Quoted(.0))]
pub struct PatternError(String);

impl Pattern {
    pub fn new(text: &str) -> Result<Self, PatternError> {
        let matcher = match text {
            ".*" | "^.*" | "^.*$" => Matcher::Everything,
            "" | "^$" => Matcher::Empty,
            _ if text.len() > MAX_PATTERN_BYTES => {
                return Err(PatternError(format!("it has over {MAX_PATTERN_BYTES} bytes")));
            }
            _ => RegexBuilder::new(text)
                .backtrack_limit(MAX_BACKTRACKING_STEPS)
                .delegate_size_limit(max_part_bytes(text))
                .build()
                .map(|regex| Matcher::Regex(regex.into()))
                .map_err(|error| PatternError(error.to_string()))?,
        };
        Ok(Self { text: text.to_owned(), matcher })
    }

    /// `text` with its special characters escaped, to become part of a pattern.
    pub fn escape(text: &str) -> String {
        fancy_regex::escape(text).into_owned()
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn matches_everything(&self) -> bool {
        matches!(self.matcher, Matcher::Everything)
    }

    /// A name that takes too long to decide does not match.
    pub fn matches(&self, name: &str) -> bool {
        match &self.matcher {
            Matcher::Everything => true,
            Matcher::Empty => name.is_empty(),
            Matcher::Regex(regex) => regex.is_match(name).unwrap_or(false),
        }
    }

    /// Whether it plainly matches all that `other` does. False where that is hard to tell.
    pub fn covers(&self, other: &Self) -> bool {
        self.matches_everything()
            || matches!(other.matcher, Matcher::Empty)
            || self.text == other.text
            || self.text.strip_prefix(&other.text).is_some_and(|rest| rest.starts_with('|'))
    }
}

/// The library's limit is for each part. Only a class or a repetition makes one outgrow its text.
fn max_part_bytes(text: &str) -> usize {
    use Expr::{Alt, Any, Assertion, Concat, Delegate, Empty, Group, Literal, Repeat};
    let Ok(tree) = Expr::parse_tree(text) else { return MAX_COMPILED_BYTES };
    let (mut pending, mut large_parts, mut backtracks) = (vec![&tree.expr], 1, false);
    while let Some(part) = pending.pop() {
        match part {
            Delegate { .. } | Repeat { .. } => large_parts += 1,
            Empty | Any { .. } | Assertion(_) | Literal { .. } | Concat(_) | Alt(_) | Group(_) => {}
            _ => backtracks = true,
        }
        pending.extend(part.children_iter());
    }
    MAX_COMPILED_BYTES.min(MAX_PARTS_BYTES / if backtracks { large_parts } else { 1 })
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl TryFrom<String> for Pattern {
    type Error = PatternError;

    fn try_from(text: String) -> Result<Self, PatternError> {
        Self::new(&text)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(text: &str) -> Pattern {
        Pattern::new(text).unwrap()
    }

    #[test]
    fn matches_as_rabbitmq_does() {
        assert!(pattern("ord").matches("my-orders") && !pattern("^ord").matches("my-orders"));
        assert!(!pattern("").matches("orders"));
        let not_reserved = pattern(r"^(?!amq\.).*");
        assert!(not_reserved.matches("orders") && !not_reserved.matches("amq.topic"));
    }

    #[test]
    fn a_name_that_would_take_for_ever_does_not_match() {
        assert!(!pattern(r"^(?:(a+)+\1)+b$").matches(&"a".repeat(200)));
    }

    #[test]
    fn many_large_parts_are_refused_like_one_huge_one() {
        let parts: String = (0..100).map(|number| format!(r"(?=\w{{15}}{number})")).collect();
        assert!(Pattern::new(&parts).is_err());
        assert!(pattern(r"^(?!amq\.)(\w+-in|\w+-out)$").matches("orders-in"));
    }

    #[test]
    fn covers_only_what_it_is_sure_of() {
        assert!(pattern("^a|^b").covers(&pattern("^a")) && pattern("^a").covers(&pattern("")));
        assert!(!pattern("^ab").covers(&pattern("^a")) && !pattern("").covers(&pattern(".*")));
    }
}
