use super::*;

#[track_caller]
fn assert_converted(expected: Option<bool>, texts: &[&str]) {
    for text in texts {
        assert_eq!(truth(&parse(&format!("{CONVERTING_PREFIX}{text}"))), expected, "{text}");
    }
}

#[test]
fn with_the_prefix_a_string_is_the_number_or_the_boolean_that_it_spells() {
    let comparisons = ["orders = 2", "1 < orders", "amount BETWEEN -151 AND -150", "urgent = TRUE"];
    let others = ["orders * 2 = 4", "-amount = 150.5", "orders > amount", "orders < age"];
    assert_converted(Some(true), &comparisons);
    assert_converted(Some(true), &others);
    assert_converted(Some(true), &["urgent", ""]);
    assert_all(Some(false), &comparisons);
    assert_all(Some(false), &others);
}

#[test]
fn with_the_prefix_a_string_is_still_a_string() {
    assert_converted(Some(true), &["orders = '2'", "orders <> '2.0'", "orders IN ('2')"]);
    assert_converted(Some(false), &["country = 0", "country <> 0", "country = FALSE"]);
    assert_converted(None, &["country", "missing > 1"]);
}
