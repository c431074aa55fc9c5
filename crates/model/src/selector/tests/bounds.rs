//! No selector panics, overflows the stack or takes long.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// The most that the setting allows.
const GREATEST_DEPTH: Limit = Limit { value: 256, ..DEPTH };

/// Parses, clones, measures, evaluates and drops, on a spawned thread's default stack.
fn truth_on_a_thread(text: String) -> Option<bool> {
    let thread = std::thread::Builder::new().stack_size(2 << 20);
    let parsed = thread.spawn(move || {
        let selector = Selector::parse(&text, GREATEST_DEPTH).unwrap();
        assert!(selector.size_hint_bytes() < 100 * text.len());
        truth(&selector.clone())
    });
    parsed.unwrap().join().unwrap()
}

#[test]
fn nesting_works_up_to_the_limit_and_no_further() {
    for (open, core, close, end) in [
        ("(", "yes", ")", ""),
        ("NOT ", "yes", "", ""),
        ("-", "1", "", " = 1"),
        ("no OR yes AND yes = (", "yes", ")", ""),
        ("0 + 1 * (", "1", ")", " = 1"),
    ] {
        let text = |depth| format!("{}{core}{}{end}", open.repeat(depth), close.repeat(depth));
        assert_eq!(truth_on_a_thread(text(256)), Some(true), "{open}");
        let error = Selector::parse(&text(257), GREATEST_DEPTH).unwrap_err().to_string();
        let reason = "it is nested too deeply; the limit is 256 (setting max_nesting_depth)";
        assert!(error.ends_with(reason), "{error}");
    }
}

#[test]
fn nesting_that_is_refused_for_its_types_fits_the_stack_too() {
    let text = "a OR a AND a BETWEEN 1 AND 1 + 1 * (".repeat(1000);
    assert!(Selector::parse(&text, GREATEST_DEPTH).is_err());
}

#[test]
fn long_chains_are_not_nesting() {
    let numbered = |piece: fn(u32) -> String| (0..5000).map(piece).collect::<String>();
    for text in [
        numbered(|n| format!("(h{n} = {n}) OR ")) + "yes",
        "NOT no AND ".repeat(5000) + "yes",
        "1+".repeat(60_000) + "0 = 60000",
        "-1*".repeat(5000) + "1 = 1",
        format!("country IN ({}'UK')", numbered(|n| format!("'{n}', "))),
    ] {
        assert_eq!(truth_on_a_thread(text), Some(true));
    }
}

#[test]
fn a_selector_is_at_most_128_kib() {
    assert_all(Some(true), &[&" ".repeat(128 << 10)]);
    assert_eq!(
        Selector::parse(&" ".repeat((128 << 10) + 1), DEPTH).unwrap_err().to_string(),
        "invalid selector at character 131073: it is longer than 131072 bytes"
    );
}

#[test]
fn searches_are_bounded_and_prefixes_are_not() {
    assert_all(Some(true), &[&("country LIKE '%x%' OR ".repeat(256) + "yes")]);
    assert_all(Some(true), &[&("country LIKE 'x_%' OR ".repeat(5000) + "yes")]);
    for text in
        ["country LIKE '%x%' OR ".repeat(257) + "yes", format!("a LIKE '%{}%'", "x_".repeat(129))]
    {
        let error = Selector::parse(&text, DEPTH).unwrap_err().to_string();
        assert!(error.ends_with("would search a header more than 256 times"), "{error}");
    }
}

#[test]
fn the_size_hint_counts_names_strings_lists_and_patterns() {
    for shape in ["# = 1", "a = '#'", "a IN ('#')", "NOT a LIKE '#'", "a OR 1 + # BETWEEN 1 AND 2"]
    {
        let size_bytes = parse(&shape.replace('#', &"x".repeat(1000))).size_hint_bytes();
        assert!((1000..2000).contains(&size_bytes), "{shape}: {size_bytes}");
    }
}

fn survives(text: &str) {
    match Selector::parse(text, DEPTH) {
        Ok(selector) => _ = truth(&selector),
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error}"),
    }
}

fn joined(
    pieces: &'static str,
    separator: &'static str,
    most: usize,
) -> impl Strategy<Value = String> {
    let piece = prop::sample::select(pieces.split(' ').collect::<Vec<_>>());
    prop::collection::vec(piece, 0..=most).prop_map(move |pieces| pieces.join(separator))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn arbitrary_text_never_panics(text in any::<String>()) {
        survives(&text);
    }

    #[test]
    fn arbitrary_numerals_never_panic(text in joined("0 0x 0b 1 99999 f . e p - _ L", "", 8)) {
        survives(&format!("age < {text}"));
    }

    #[test]
    fn arbitrary_tokens_never_panic(
        text in joined("age yes 0 .5 '%' ' \" ( ) , - / = < NOT AND OR IN IS NULL LIKE ESCAPE BETWEEN", " ", 7),
    ) {
        survives(&text);
        survives(&format!("age {text}"));
    }
}
