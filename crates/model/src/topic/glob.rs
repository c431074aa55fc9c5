//! Redis's patterns: `*`, `?`, `[a-z]`, `[^a]`, and `\` before a character that means itself.

use super::respell;

/// Both are spelled with dots. Ranges are read as they were written, with slashes.
pub fn glob_matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    // Where to try again, if the latest star has taken too little. Earlier ones need not take more.
    let mut retry = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            (pattern, retry) = (rest, Some((rest, text)));
            continue;
        }
        let Some((&byte, rest_of_text)) = text.split_first() else { return pattern.is_empty() };
        match (match_one(pattern, byte), retry) {
            (Some(rest), _) => (pattern, text) = (rest, rest_of_text),
            (None, Some((after_star, [_, later @ ..]))) => {
                (pattern, text, retry) = (after_star, later, Some((after_star, later)));
            }
            (None, _) => return false,
        }
    }
}

/// The rest of the pattern, if its first element matches.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    match pattern {
        [] => None,
        [b'?', rest @ ..] => Some(rest),
        [b'[', b'^', class @ ..] => Some(match_class(class, byte)).filter(|m| !m.0).map(|m| m.1),
        [b'[', class @ ..] => Some(match_class(class, byte)).filter(|m| m.0).map(|m| m.1),
        [b'\\', plain, rest @ ..] | [plain, rest @ ..] => (*plain == byte).then_some(rest),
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
    use crate::topic::respelled;

    fn matches(pattern: &str, text: &str) -> bool {
        super::glob_matches(&respelled(pattern.as_bytes()), &respelled(text.as_bytes()))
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
}
