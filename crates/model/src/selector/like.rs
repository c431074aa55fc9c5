//! LIKE patterns, matched without backtracking.
//!
//! The `%`s cut a pattern into segments of fixed length. The first must start the text and the
//! last must end it. Each of the others takes the earliest place that it fits, because a later
//! one could only leave less room for the rest.

#[derive(Clone, Debug)]
pub(super) struct Pattern {
    /// One more than there are runs of `%`.
    segments: Box<[Segment]>,
}

#[derive(Clone, Debug)]
struct Segment(Box<[Piece]>);

#[derive(Clone, Debug)]
enum Piece {
    Literal(String),
    AnyCharacter,
}

impl Pattern {
    /// `None` if the pattern ends with an escape that has nothing to act on.
    pub(super) fn new(pattern: &str, escape: Option<char>) -> Option<Self> {
        let mut segments = Vec::new();
        let mut pieces = Vec::new();
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            match character {
                _ if Some(character) == escape => push_literal(&mut pieces, characters.next()?),
                '%' if pieces.is_empty() && !segments.is_empty() => {}
                '%' => segments.push(Segment(std::mem::take(&mut pieces).into())),
                '_' => pieces.push(Piece::AnyCharacter),
                _ => push_literal(&mut pieces, character),
            }
        }
        segments.push(Segment(pieces.into()));
        Some(Self { segments: segments.into() })
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        let [first, middle @ .., last] = &*self.segments else {
            return self.segments[0].strip_prefix(text) == Some("");
        };
        first
            .strip_prefix(text)
            .and_then(|rest| last.strip_suffix(rest))
            .and_then(|rest| middle.iter().try_fold(rest, |rest, segment| segment.skip_past(rest)))
            .is_some()
    }

    /// How many passes over the text a match may take, at worst.
    pub(super) fn passes(&self) -> usize {
        let [_, middle @ .., _] = &*self.segments else { return 0 };
        middle.iter().map(|segment| segment.0.len()).max().unwrap_or(0)
    }

    pub(super) fn size_hint_bytes(&self) -> usize {
        let pieces = self.segments.iter().flat_map(|segment| &segment.0).map(|piece| match piece {
            Piece::Literal(literal) => size_of::<Piece>() + literal.capacity(),
            Piece::AnyCharacter => size_of::<Piece>(),
        });
        size_of::<Self>() + size_of_val(&*self.segments) + pieces.sum::<usize>()
    }
}

fn push_literal(pieces: &mut Vec<Piece>, character: char) {
    match pieces.last_mut() {
        Some(Piece::Literal(literal)) => literal.push(character),
        _ => pieces.push(Piece::Literal(character.into())),
    }
}

impl Segment {
    fn strip_prefix<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.0.iter().try_fold(text, |rest, piece| match piece {
            Piece::Literal(literal) => rest.strip_prefix(literal.as_str()),
            Piece::AnyCharacter => rest.strip_prefix(|_| true),
        })
    }

    fn strip_suffix<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.0.iter().try_rfold(text, |rest, piece| match piece {
            Piece::Literal(literal) => rest.strip_suffix(literal.as_str()),
            Piece::AnyCharacter => rest.strip_suffix(|_| true),
        })
    }

    /// What follows this segment's first occurrence. Only with a `_` does the search cost more
    /// than one pass over the text.
    fn skip_past<'a>(&self, text: &'a str) -> Option<&'a str> {
        if let [Piece::Literal(literal)] = &*self.0 {
            return text.split_once(literal.as_str()).map(|(_, rest)| rest);
        }
        text.char_indices().find_map(|(start, _)| self.strip_prefix(&text[start..]))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn matches_by_definition(pattern: &[char], text: &[char]) -> bool {
        match (pattern, text) {
            ([], _) => text.is_empty(),
            (['%', rest @ ..], _) => {
                (0..=text.len()).any(|taken| matches_by_definition(rest, &text[taken..]))
            }
            (['_', rest @ ..], [_, text @ ..]) => matches_by_definition(rest, text),
            (['!', wanted, rest @ ..] | [wanted, rest @ ..], [found, text @ ..]) => {
                wanted == found && matches_by_definition(rest, text)
            }
            (_, []) => false,
        }
    }

    fn text_of(parts: &'static [&'static str]) -> impl Strategy<Value = String> {
        prop::collection::vec(prop::sample::select(parts), 0..7).prop_map(|parts| parts.concat())
    }

    #[test]
    fn many_wildcards_do_not_multiply_the_work() {
        let pattern = Pattern::new(&("%a_".repeat(10_000) + "%b%"), None).unwrap();
        assert!(!pattern.matches(&"a".repeat(100_000)));
        assert!(pattern.matches(&("a".repeat(100_000) + "b")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_the_definition(
            pattern in text_of(&["a", "a", "é", "%", "%", "%", "_", "_", "!%", "!_", "!!", "!a"]),
            text in text_of(&["a", "a", "a", "é", "é", "%", "_", "!"]),
        ) {
            let characters = |text: &str| text.chars().collect::<Vec<_>>();
            let expected = matches_by_definition(&characters(&pattern), &characters(&text));
            prop_assert_eq!(Pattern::new(&pattern, Some('!')).unwrap().matches(&text), expected);
        }
    }
}
