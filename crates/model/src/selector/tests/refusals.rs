//! What is refused, and in which words.

use super::*;

#[test]
fn an_error_gives_the_position_and_the_reason() {
    for (text, expected) in [
        ("a =", "4: expected a value but found the end"),
        ("a == 1", "4: expected a value but found '='"),
        ("é = 1 b", "7: expected an operator or the end but found 'b'"),
        ("a = b = c", "7: expected an operator or the end but found '='"),
        ("(a", "3: expected an operator or ')' but found the end"),
        ("a NOT = 1", "7: expected BETWEEN, IN or LIKE but found '='"),
        ("a BETWEEN 1 OR 2", "13: expected AND but found 'OR'"),
        ("a IS TRUE", "6: expected NULL but found 'TRUE'"),
        ("a IN b", "6: expected '(' but found 'b'"),
        ("a IN ()", "7: expected a string in single quotes but found ')'"),
        ("a IN ('b', 1)", "12: expected a string in single quotes but found '1'"),
        ("a IN ('b'", "10: expected ',' or ')' but found the end"),
        ("a LIKE b", "8: expected a string in single quotes but found 'b'"),
        ("a != 1", "3: '!' has no meaning here"),
        ("a.b = 1", "2: '.' has no meaning here"),
        ("a\x1b", "2: '\\u{1b}' has no meaning here"),
        ("a = 'it''s", "5: this quote is never closed"),
        ("\"a = 1", "1: this quote is never closed"),
        ("a = \"\"", "5: a name cannot be empty; strings take single quotes"),
        ("1st IS NULL", "1: '1st' is not a number"),
        ("a = 1.2.3", "5: '1.2.3' is not a number"),
        ("a = 09", "5: '09' is not a number"),
        ("a = 9223372036854775808", "5: the number '9223372036854775808' is out of range"),
        ("a = 1000000000000000000000", "5: the number '10000000000000000000...' is out of range"),
        ("a = NULL", "5: NULL is not a value; use IS NULL or IS NOT NULL"),
        ("1 + 2", "1: expected a condition but found a number"),
        ("a AND 'b'", "7: expected a condition but found a string"),
        ("1 OR a", "1: expected a condition but found a number"),
        ("NOT JMSType", "5: expected a condition but found a string"),
        ("a + 'b' = 1", "5: expected a number but found a string"),
        ("(a = 1) * 2 = 2", "1: expected a number but found a condition"),
        ("-TRUE = 1", "2: expected a number but found a condition"),
        ("JMSDeliveryMode = 2", "19: expected a string but found a number"),
        ("JMSPriority LIKE '1'", "1: expected a string but found a number"),
        ("JMSPriority IN ('1')", "1: expected a string but found a number"),
        ("JMSType BETWEEN 1 AND 2", "1: expected a number but found a string"),
        ("a BETWEEN 'b' AND 'c'", "11: expected a number but found a string"),
        ("a < 'b'", "3: a string can be compared only with = and <>"),
        ("TRUE > a", "6: a condition can be compared only with = and <>"),
        ("a + 1 IS NULL", "1: IS needs the name of a header or a property on its left"),
        ("'a' IN ('a')", "1: IN needs the name of a header or a property on its left"),
        ("a LIKE 'b' ESCAPE ''", "19: ESCAPE takes exactly one character"),
        ("a LIKE 'b' ESCAPE '!!'", "19: ESCAPE takes exactly one character"),
        ("a LIKE 'b!' ESCAPE '!'", "8: the pattern ends with its escape character"),
    ] {
        let error = Selector::parse(text, DEPTH).expect_err(text);
        assert_eq!(error.to_string(), format!("invalid selector at character {expected}"));
    }
}

#[test]
fn keywords_are_not_names() {
    for word in "NULL TRUE FALSE NOT AND OR BETWEEN LIKE IN IS escape".split(' ') {
        assert!(Selector::parse(&format!("{word} > 0"), DEPTH).is_err(), "{word}");
    }
}

#[test]
fn the_longest_error_leaves_room_in_a_reply_text() {
    let text = format!("{}a LIKE \"{}\"", " ".repeat(100_000), "\u{9f}".repeat(1000));
    let error = Selector::parse(&text, DEPTH).unwrap_err().to_string();
    assert!(error.len() <= 220, "{} bytes: {error}", error.len());
}
