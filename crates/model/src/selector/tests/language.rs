//! What valid selectors mean.

use super::*;

const T: Option<bool> = Some(true);
const F: Option<bool> = Some(false);
const U: Option<bool> = None;

#[test]
fn a_blank_selector_matches_everything() {
    assert_all(T, &["", " \t\r\n\x0c"]);
}

#[test]
fn logic_has_three_values() {
    let names = ["yes", "no", "missing"];
    let and = [[T, F, U], [F, F, F], [U, F, U]];
    let or = [[T, T, T], [T, F, U], [T, U, U]];
    for (row, left) in names.iter().enumerate() {
        assert_all([F, T, U][row], &[&format!("NOT {left}")]);
        for (column, right) in names.iter().enumerate() {
            assert_all(and[row][column], &[&format!("{left} AND {right}")]);
            assert_all(or[row][column], &[&format!("{left} OR {right}")]);
        }
    }
}

#[test]
fn operators_bind_by_precedence_and_then_from_the_left() {
    assert_all(T, &["yes OR yes AND no", "NOT yes OR yes", "NOT age = 18", "NOT NOT yes"]);
    assert_all(F, &["(yes OR yes) AND no", "NOT no AND no", "age BETWEEN 1 AND 20 AND no"]);
    assert_all(T, &["2 + 3 * 4 = 14", "(2 + 3) * 4 = 20", "9 - 3 - 2 = 4", "24 / 4 * 2 = 12"]);
    assert_all(T, &["-age + 20 = +3", "age-1=16", "1--1 = 2", "- -age = 17", "(age > 1) = TRUE"]);
}

#[test]
fn keywords_ignore_case_and_names_do_not() {
    assert_all(T, &["tRuE and not False", "country Like 'U!K' eScApE '!'", "AGE is null"]);
    assert_all(T, &["jmspriority IS NULL", "notes IS NULL", "order IS NULL", "ın IS NULL"]);
}

#[test]
fn names_follow_java_or_are_quoted() {
    for name in ["_a", "$a", "€1", "a‿b", "名前", "हिन्दी", "e\u{301}", "JMS_other"]
    {
        assert_all(T, &[&format!("{name} IS NULL")]);
    }
    assert_all(T, &["größe = 1", r#""x-tenant" = 'acme'"#, r#""a""b" = "like""#]);
    assert_all(T, &[r#""JMSPriority" = 0"#]);
}

#[test]
fn like_types_compare() {
    assert_all(T, &["age = 17", "age <> 1", "age < 18", "age <= 17", "age > 16", "age >= 17"]);
    assert_all(F, &["age = 1", "age <> 17", "age < 17", "age <= 16", "age > 17", "age >= 18"]);
    assert_all(T, &["quote = 'it''s'", "country <> 'uk'", "'' = ''", "yes = TRUE", "yes <> no"]);
    assert_all(F, &["country = 'UK '", "country > orders", "country >= country", "yes > no"]);
}

#[test]
fn unlike_types_are_false() {
    assert_all(F, &["orders > 1", "orders = 2", "orders <> 2", "yes = 1", "age = '17'"]);
    assert_all(F, &["orders + 1 = 3", "+orders = orders", "age IN ('17')", "age LIKE '%'"]);
    assert_all(T, &["NOT orders = 2", "age NOT IN ('17')", "age NOT LIKE '%'"]);
    assert_all(U, &["age", "NOT country"]);
}

#[test]
fn null_makes_everything_unknown_except_is_null() {
    for name in ["missing", "nothing"] {
        let tests = ["= 1", "<> 'a'", "+ 1 > 0", "IN ('a')", "NOT IN ('a')", "LIKE '%'"];
        for test in [&tests[..], &["NOT LIKE '%'", "BETWEEN 1 AND 2", "= missing"]].concat() {
            assert_all(U, &[&format!("{name} {test}")]);
        }
        assert_all(T, &[&format!("{name} IS NULL")]);
        assert_all(F, &[&format!("{name} IS NOT NULL")]);
    }
    assert_all(U, &["country + 1 + missing = 1", "-missing = 1"]);
}

#[test]
fn numbers_are_promoted_as_in_java() {
    assert_all(T, &["age = 17.0", "age / 2 = 8", "-7 / 2 = -3", "age / 2. = 8.5", "byte = -3"]);
    assert_all(T, &["float = 1.1F", "float <> 1.1", "double * 2 = 5", "-57.9E2 = -5790"]);
    assert_all(T, &["16777217 = 16777216F", "16777217 <> 16777216D", "16777216F + 1 = 16777216D"]);
    assert_all(T, &["9007199254740993 > 9007199254740992", "0x1e+1 = 31", "1.5 - 1F = .5"]);
}

#[test]
fn integers_wrap_at_64_bits_whatever_their_width() {
    assert_all(T, &["unsigned + 1 = 4294967296", "2147483647 + 1 > 0"]);
    for least in ["9223372036854775807 + 1", "-(-9223372036854775808)", "0x8000000000000000 / -1"] {
        assert_all(T, &[&format!("{least} = -9223372036854775808L")]);
    }
}

#[test]
fn division_by_zero_is_unknown_for_integers_only() {
    assert_all(U, &["age / 0 = 0", "age / 0 <> 0"]);
    assert_all(T, &["age / 0.0 > 1e308", "1 / -0.0 < 0", "0.0 / 0 <> 0", "nan <> nan"]);
    assert_all(F, &["nan = nan", "nan < 0", "nan >= 0"]);
}

#[test]
fn between_is_two_comparisons() {
    let values = ["16", "age", "17.5", "missing", "country", "nan"];
    for (value, low, high) in
        values.iter().flat_map(|a| values.iter().flat_map(move |b| values.map(|c| (a, b, c))))
    {
        let inside = truth(&parse(&format!("{value} >= {low} AND {value} <= {high}")));
        assert_all(inside, &[&format!("{value} BETWEEN {low} AND {high}")]);
        let outside = truth(&parse(&format!("{value} < {low} OR {value} > {high}")));
        assert_all(outside, &[&format!("{value} NOT BETWEEN {low} AND {high}")]);
    }
}

#[test]
fn like_counts_characters_and_escapes_only_when_asked() {
    assert_all(T, &["file LIKE '______'", "file LIKE '%é'", "file LIKE '__50_%%' ESCAPE '_'"]);
    assert_all(F, &["file LIKE '\\_%'", "country LIKE 'uk'", "country LIKE '.*'", "file LIKE ''"]);
}

#[test]
fn the_specifications_examples_hold() {
    for (text, accepted, rejected) in [
        ("a IN ('UK', 'US', 'France')", &["UK", "US", "France"][..], "Peru"),
        ("a NOT IN ('UK', 'US', 'France')", &["Peru"], "UK"),
        ("a LIKE '12%3'", &["123", "12993"], "1234"),
        ("a NOT LIKE '12%3'", &["1234"], "12993"),
        ("a LIKE 'l_se'", &["lose"], "loose"),
        ("a LIKE '\\_%' ESCAPE '\\'", &["_foo"], "bar"),
    ] {
        let matches = |value: &str| {
            let (envelope, view) = (&Envelope::default(), &view([("a", value.into())].into()));
            parse(text).matches(&Subject {
                id: None,
                envelope,
                view,
                redelivered: false,
                returns: 0,
            })
        };
        assert!(accepted.iter().all(|value| matches(value)) && !matches(rejected), "{text}");
    }
}

#[test]
fn types_that_jms_lacks_are_numbers_or_merely_present() {
    assert_all(T, &["price = 19.99", "due = 1700000000000"]);
    assert_all(T, &["bytes IS NOT NULL", "list IS NOT NULL", "table IS NOT NULL"]);
    assert_all(F, &["bytes = 'UK'", "bytes LIKE '%'", "list = list", "table <> 1"]);
}

#[test]
fn jms_names_have_defaults_in_a_bare_message() {
    assert_all(T, &["JMSDeliveryMode = 'NON_PERSISTENT'", "JMSPriority = 0", "JMSTimestamp = 0"]);
    assert_all(T, &["JMSExpiration = 0", "NOT JMSRedelivered", "JMSXDeliveryCount = 1"]);
    assert_all(T, &["JMSXGroupID = 'g'"]);
    for name in ["JMSMessageID", "JMSCorrelationID", "JMSType", "JMSXUserID", "JMSXAppID"] {
        assert_all(T, &[&format!("{name} IS NULL")]);
    }
}

#[test]
fn jms_names_read_the_envelope_the_properties_and_the_delivery() {
    let expires = Some(Time(u64::MAX));
    let envelope = Envelope { persistent: true, priority: 7, expires, ..Envelope::default() };
    let headers = [("x-group-id", "g"), ("JMSXGroupID", "h"), ("JMSType", "hidden")];
    let mut view = view(headers.map(|(name, value)| (name, value.into())).into());
    view.properties = Properties {
        message_id: Some("m".into()),
        correlation_id: Some("c".into()),
        timestamp: Some(5000),
        kind: Some("car".into()),
        user_id: Some("u".into()),
        app_id: Some("a".into()),
        ..Properties::default()
    };
    let subject = Subject {
        id: Some(crate::MessageId(9)),
        envelope: &envelope,
        view: &view,
        redelivered: true,
        returns: u32::MAX,
    };
    for text in [
        "JMSDeliveryMode = 'PERSISTENT'",
        "JMSPriority = 7",
        "JMSMessageID = 'm'",
        "JMSCorrelationID = 'c'",
        "JMSTimestamp = 5000",
        "JMSType = 'car'",
        "JMSExpiration = 9223372036854775807",
        "JMSRedelivered",
        "JMSXDeliveryCount = 4294967296",
        "JMSXUserID = 'u'",
        "JMSXAppID = 'a'",
        "JMSXGroupID = 'h'",
        "JMS_WaybillId = 9",
    ] {
        assert!(parse(text).matches(&subject), "{text}");
    }
}
