//! Splits a selector into names, literals, keywords and symbols.

use winnow::combinator::{alt, delimited, not, repeat, terminated};
use winnow::error::EmptyError;
use winnow::token::{one_of, take_till, take_while};
use winnow::{Parser, Result};

use super::error::{Excerpt, Fault, Reason};
use super::expression::Comparison;
use super::number::Operator;
use super::numeral::{Numeral, numeral};

#[derive(Clone, Debug)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    /// As the user wrote it.
    pub(super) source: &'a str,
    pub(super) offset: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    Name(Box<str>),
    Text(Box<str>),
    Numeral(Numeral),
    Bool(bool),
    Operator(Operator),
    Comparison(Comparison),
    Open,
    Close,
    Comma,
    And,
    Between,
    Escape,
    In,
    Is,
    Like,
    Not,
    Null,
    Or,
    End,
}

const KEYWORDS: [(&str, Kind); 11] = [
    ("AND", Kind::And),
    ("BETWEEN", Kind::Between),
    ("ESCAPE", Kind::Escape),
    ("FALSE", Kind::Bool(false)),
    ("IN", Kind::In),
    ("IS", Kind::Is),
    ("LIKE", Kind::Like),
    ("NOT", Kind::Not),
    ("NULL", Kind::Null),
    ("OR", Kind::Or),
    ("TRUE", Kind::Bool(true)),
];

/// The last token is always [`Kind::End`].
pub(super) fn tokens(text: &str) -> Result<Vec<Token<'_>>, Fault> {
    let mut tokens = Vec::new();
    let mut rest = text;
    loop {
        // ASCII's white space is exactly Java's.
        rest = rest.trim_ascii_start();
        let offset = text.len() - rest.len();
        if rest.is_empty() {
            tokens.push(Token { kind: Kind::End, source: rest, offset });
            return Ok(tokens);
        }
        let token = kind.with_taken().parse_next(&mut rest);
        let (kind, source) = token.map_err(|_| diagnose(&text[offset..]).at(offset))?;
        tokens.push(Token { kind, source, offset });
    }
}

fn kind(input: &mut &str) -> Result<Kind, EmptyError> {
    alt((
        word,
        quoted("''").map(|text| Kind::Text(text.into())),
        quoted("\"\"").verify(|name: &str| !name.is_empty()).map(|name| Kind::Name(name.into())),
        terminated(numeral, not(one_of(continues_numeral))).map(Kind::Numeral),
        comparison.map(Kind::Comparison),
        operator.map(Kind::Operator),
        '('.value(Kind::Open),
        ')'.value(Kind::Close),
        ','.value(Kind::Comma),
    ))
    .parse_next(input)
}

/// Why no token starts `rest`.
fn diagnose(rest: &str) -> Reason {
    if rest.starts_with("\"\"") && !rest.starts_with("\"\"\"") {
        Reason::EmptyName
    } else if rest.starts_with(['\'', '"']) {
        Reason::UnclosedQuote
    } else if rest.trim_start_matches('.').starts_with(|first: char| first.is_ascii_digit()) {
        let end = rest.find(|character| !continues_numeral(character)).unwrap_or(rest.len());
        Reason::MalformedNumber(Excerpt::of(&rest[..end]))
    } else {
        Reason::Stray(Excerpt::of(&rest[..rest.ceil_char_boundary(1)]))
    }
}

fn word(input: &mut &str) -> Result<Kind, EmptyError> {
    let word = (one_of(starts_name), take_while(0.., continues_name)).take().parse_next(input)?;
    let keyword = KEYWORDS.into_iter().find(|(keyword, _)| word.eq_ignore_ascii_case(keyword));
    Ok(keyword.map_or_else(|| Kind::Name(word.into()), |(_, kind)| kind))
}

/// Text between two quotes, within which a `doubled` quote stands for one.
fn quoted<'a>(doubled: &'static str) -> impl Parser<&'a str, String, EmptyError> {
    let quote = &doubled[..1];
    let plain = take_till(1.., move |character| quote.starts_with(character));
    delimited(quote, repeat(0.., alt((plain, doubled.value(quote)))), quote)
}

fn comparison(input: &mut &str) -> Result<Comparison, EmptyError> {
    alt((
        "<>".value(Comparison::NotEqual),
        "<=".value(Comparison::LessOrEqual),
        ">=".value(Comparison::GreaterOrEqual),
        '<'.value(Comparison::Less),
        '>'.value(Comparison::Greater),
        '='.value(Comparison::Equal),
    ))
    .parse_next(input)
}

fn operator(input: &mut &str) -> Result<Operator, EmptyError> {
    alt((
        '+'.value(Operator::Add),
        '-'.value(Operator::Subtract),
        '*'.value(Operator::Multiply),
        '/'.value(Operator::Divide),
    ))
    .parse_next(input)
}

/// Java's rule: a letter, a connector such as `_`, or a currency sign such as `$`.
fn starts_name(character: char) -> bool {
    let is_connector = matches!(
        character,
        '_' | '\u{203f}' | '\u{2040}' | '\u{2054}' | '\u{fe33}' | '\u{fe34}' | '\u{fe4d}'
            ..='\u{fe4f}' | '\u{ff3f}'
    );
    let is_currency = matches!(character,
        '$' | '¢'..='¥' | '\u{58f}' | '\u{60b}' | '\u{7fe}' | '\u{7ff}' | '\u{9f2}' | '\u{9f3}'
        | '\u{9fb}' | '\u{af1}' | '\u{bf9}' | '\u{e3f}' | '\u{17db}' | '\u{20a0}'..='\u{20cf}'
        | '\u{a838}' | '\u{fdfc}' | '\u{fe69}' | '\u{ff04}' | '\u{ffe0}' | '\u{ffe1}' | '\u{ffe5}'
        | '\u{ffe6}' | '\u{11fdd}'..='\u{11fe0}' | '\u{1e2ff}' | '\u{1ecb0}');
    character.is_alphabetic() || is_connector || is_currency
}

/// Digits and combining marks as well. Java also allows control characters, but unquoted they
/// would only hide why a selector never matches.
fn continues_name(character: char) -> bool {
    starts_name(character) || unicode_ident::is_xid_continue(character)
}

/// A numeral must not run into these, or `1x` and `1.2.3` would each be two tokens.
fn continues_numeral(character: char) -> bool {
    character == '.' || continues_name(character)
}
