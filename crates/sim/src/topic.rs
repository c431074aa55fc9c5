//! Topic matching, written as plainly as it can be.

pub fn matches(filter: &str, key: &str) -> bool {
    words_match(&filter.split('.').collect::<Vec<_>>(), &key.split('.').collect::<Vec<_>>())
}

fn words_match(filter: &[&str], words: &[&str]) -> bool {
    match (filter, words) {
        (["#", rest @ ..], _) => (0..=words.len()).any(|taken| words_match(rest, &words[taken..])),
        ([first, filter @ ..], [word, words @ ..]) => {
            (*first == "*" || first == word) && words_match(filter, words)
        }
        _ => filter.is_empty() && words.is_empty(),
    }
}
