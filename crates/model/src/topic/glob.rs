//! Redis's patterns: `*`, `?`, `[a-z]`, `[^a]`, and `\` before a character that means itself.

use super::respell;

/// How often trying again may go over the pattern and the text, before the steady way takes over.
const MAX_PASSES: usize = 8;

/// Both are spelled with dots. Ranges are read as they were written, with slashes.
pub fn glob_matches(pattern: &[u8], text: &[u8]) -> bool {
    match_by_retrying(pattern, text).unwrap_or_else(|| match_all_at_once(pattern, text))
}

/// Quick for the usual pattern. Gives up on one that would cost its length times the text's.
fn match_by_retrying(mut pattern: &[u8], mut text: &[u8]) -> Option<bool> {
    let mut steps_left = MAX_PASSES * (pattern.len() + text.len());
    // Where to try again, if the latest star has taken too little. Earlier ones need not take more.
    let mut retry = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            (pattern, retry) = (rest, Some((rest, text)));
            continue;
        }
        let [byte, rest_of_text @ ..] = text else { return Some(pattern.is_empty()) };
        let (is_match, rest) = match_element(pattern, *byte);
        steps_left = steps_left.checked_sub(pattern.len() - rest.len())?;
        match (is_match, retry) {
            (true, _) => (pattern, text) = (rest, rest_of_text),
            (false, Some((after_star, [_, later @ ..]))) => {
                (pattern, text, retry) = (after_star, later, Some((after_star, later)));
            }
            (false, _) => return Some(false),
        }
    }
}

/// The shift-and method, which reads the text once and takes 64 elements in a step. Bit `n` of
/// `reached` says that the text so far can be matched by `n` elements and the stars beside them.
#[cold]
fn match_all_at_once(pattern: &[u8], text: &[u8]) -> bool {
    let no_bits = vec![0_u64; pattern.len() / 64 + 1];
    let set = |bits: &mut [u64], at: usize| bits[at / 64] |= 1 << (at % 64);
    let (mut stars, mut elements, mut rest) = (no_bits.clone(), Vec::new(), pattern);
    while let [first, after_first @ ..] = rest {
        if *first == b'*' {
            set(&mut stars, elements.len());
            rest = after_first;
        } else {
            elements.push(rest);
            rest = match_element(rest, 0).1;
        }
    }
    let elements_matching = |byte| {
        let mut bits = no_bits.clone();
        let matching = (0..elements.len()).filter(|at| match_element(elements[*at], byte).0);
        matching.for_each(|at| set(&mut bits, at));
        bits
    };

    let (mut reached, mut by_byte) = (no_bits.clone(), vec![None; 256]);
    set(&mut reached, 0);
    for &byte in text {
        let matching = by_byte[usize::from(byte)].get_or_insert_with(|| elements_matching(byte));
        let mut carry = 0;
        for ((reached, matching), stars) in reached.iter_mut().zip(&*matching).zip(&stars) {
            let moved = *reached & matching;
            (*reached, carry) = (moved << 1 | carry | (*reached & stars), moved >> 63);
        }
    }
    reached[elements.len() / 64] >> (elements.len() % 64) & 1 == 1
}

/// Whether the pattern's first element matches, and what follows it.
#[inline]
fn match_element(pattern: &[u8], byte: u8) -> (bool, &[u8]) {
    match pattern {
        [] => (false, pattern),
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (has_byte, rest) = match_class(class, byte);
            (!has_byte, rest)
        }
        [b'[', class @ ..] => match_class(class, byte),
        [b'\\', plain, rest @ ..] | [plain, rest @ ..] => (*plain == byte, rest),
    }
}

/// Whether the class has the byte, and what follows it. As in Redis, it need not be closed.
fn match_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut has_byte = false;
    loop {
        let (from, to, rest) = match class {
            [] => return (has_byte, class),
            [b'\\', plain, rest @ ..] => (plain, plain, rest),
            [b']', rest @ ..] => return (has_byte, rest),
            [from, b'-', to, rest @ ..] => (from, to, rest),
            [plain, rest @ ..] => (plain, plain, rest),
        };
        let (from, to) = (respell(*from), respell(*to));
        has_byte |= (from.min(to)..=from.max(to)).contains(&respell(byte));
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::topic::respelled;

    fn matches(pattern: &str, text: &str) -> bool {
        glob_matches(&respelled(pattern.as_bytes()), &respelled(text.as_bytes()))
    }

    #[test]
    fn each_element_matches_what_it_does_in_redis() {
        for (pattern, hit, miss) in [
            ("h?llo", "hello", "hllo"),
            ("h*llo", "h/e.llo", "hell"),
            ("h[ae]llo", "hallo", "hillo"),
            ("h[^e]llo", "hallo", "hello"),
            ("h[b-a]llo", "hbllo", "hcllo"),
            ("[+-.]", ".", "/"),
            (r"a\*", "a*", "ab"),
            (r"[\]]", "]", r"\"),
            ("a[bc", "ac", "a["),
            ("*a*b", "aab", "aba"),
        ] {
            assert!(matches(pattern, hit), "{pattern} should match {hit}");
            assert!(!matches(pattern, miss), "{pattern} should not match {miss}");
        }
    }

    #[test]
    fn many_stars_do_not_multiply_the_work() {
        assert!(!matches(
            &"a*".repeat(500).chars().chain(['b']).collect::<String>(),
            &"a".repeat(999)
        ));
    }

    #[test]
    fn a_pattern_that_nearly_matches_everywhere_is_not_retried_everywhere() {
        let run = "a".repeat(65_000);
        for pattern in [format!("*{}b0", &run[..1000]), format!("*[{}]0", "b".repeat(1000))] {
            assert_eq!(match_by_retrying(pattern.as_bytes(), run.as_bytes()), None);
            assert!(!matches(&pattern, &run) && matches(&pattern, &format!("{run}b0")));
        }
        assert_eq!(match_by_retrying(b"*:[0-9]:*", b"user:name:7:mail"), Some(true));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), cases: 4096, ..Config::default() })]

        #[test]
        fn both_ways_agree(
            // It carries the rest across the end of a word.
            start in "(a{58,66})?",
            pattern in r"[ab**?\[\]^\\-]{0,7}",
            text in r"[aab*\]-]{0,6}",
        ) {
            let [pattern, text] = [pattern, text].map(|rest| format!("{start}{rest}").into_bytes());
            if let Some(expected) = match_by_retrying(&pattern, &text) {
                prop_assert_eq!(match_all_at_once(&pattern, &text), expected);
            }
        }
    }
}
