//! The grammar, from the loosest binding to the tightest. It never backtracks.
//!
//! ```text
//! disjunction = conjunction {OR conjunction}
//! conjunction = negation {AND negation}
//! negation    = NOT negation | predicate
//! predicate   = sum [comparison sum | [NOT] BETWEEN sum AND sum]
//!             | name [NOT] IN "(" string {"," string} ")"
//!             | name [NOT] LIKE string [ESCAPE string]
//!             | name IS [NOT] NULL
//! sum         = product {("+" | "-") product}
//! product     = signed {("*" | "/") signed}
//! signed      = ("+" | "-") signed | "(" disjunction ")" | name | literal
//! ```

use winnow::stream::{Stateful, Stream, TokenSlice};

use super::error::{Excerpt, Fault, Reason};
use super::expression::{Comparison, Expression, Field, HeaderSlots, Type};
use super::like::Pattern;
use super::number::{Number, Operator};
use super::numeral::Numeral;
use super::token::{Kind, Token, tokens};
use super::{MAX_SEARCH_PASSES, MAX_SELECTOR_BYTES};
use crate::Limit;

type Input<'a> = Stateful<TokenSlice<'a, Token<'a>>, State>;
type Parsed = Result<Expression, Fault>;
type Rule = fn(&mut Input<'_>) -> Parsed;

#[derive(Debug)]
struct State {
    headers: HeaderSlots,
    search_passes: usize,
    depth: u64,
    max_depth: Limit,
}

pub(super) fn selector(text: &str, max_depth: Limit) -> Result<(Expression, HeaderSlots), Fault> {
    if text.len() > MAX_SELECTOR_BYTES {
        return Err(Reason::TooLong.at(MAX_SELECTOR_BYTES));
    }
    let tokens = tokens(text)?;
    let state = State { headers: HeaderSlots::default(), search_passes: 0, depth: 0, max_depth };
    let mut input = Input { input: TokenSlice::new(&tokens), state };
    let start = peek(&input);
    let condition =
        if start.kind == Kind::End { Expression::Bool(true) } else { disjunction(&mut input)? };
    expect(&mut input, &Kind::End, "an operator or the end")?;
    check(&condition, Type::Bool, start.offset)?;
    Ok((condition, input.state.headers))
}

fn disjunction(input: &mut Input<'_>) -> Parsed {
    conditions(input, conjunction, &Kind::Or, Expression::Or)
}

fn conjunction(input: &mut Input<'_>) -> Parsed {
    conditions(input, negation, &Kind::And, Expression::And)
}

fn conditions(
    input: &mut Input<'_>,
    operand: Rule,
    keyword: &Kind,
    join: fn(Box<[Expression]>) -> Expression,
) -> Parsed {
    let start = peek(input).offset;
    let first = operand(input)?;
    if peek(input).kind != *keyword {
        return Ok(first);
    }
    check(&first, Type::Bool, start)?;
    let mut operands = vec![first];
    while accept(input, keyword) {
        operands.push(typed(input, operand, Type::Bool)?);
    }
    Ok(join(operands.into()))
}

fn negation(input: &mut Input<'_>) -> Parsed {
    if peek(input).kind != Kind::Not {
        return predicate(input);
    }
    nested(input, |input| Ok(Expression::Not(typed(input, negation, Type::Bool)?.into())))
}

fn predicate(input: &mut Input<'_>) -> Parsed {
    let start = peek(input).offset;
    let left = sum(input)?;
    let negated = accept(input, &Kind::Not);
    match peek(input).kind {
        Kind::Between => between(input, left, start, negated),
        Kind::In => in_list(input, &left, start).map(|test| negate_if(negated, test)),
        Kind::Like => like(input, &left, start).map(|test| negate_if(negated, test)),
        _ if negated => Err(unexpected(input, "BETWEEN, IN or LIKE")),
        Kind::Is => is_null(input, &left, start),
        Kind::Comparison(comparison) => compare(input, left, comparison),
        _ => Ok(left),
    }
}

fn compare(input: &mut Input<'_>, left: Expression, comparison: Comparison) -> Parsed {
    let symbol = advance(input);
    let start = peek(input).offset;
    let right = sum(input)?;
    if !matches!(comparison, Comparison::Equal | Comparison::NotEqual) {
        let mut types = [&left, &right].into_iter().filter_map(Expression::known_type);
        if let Some(unordered) = types.find(|found| *found != Type::Number) {
            return Err(Reason::Unordered(unordered).at(symbol.offset));
        }
    }
    if let Some(expected) = left.known_type() {
        check(&right, expected, start)?;
    }
    Ok(Expression::Compare(comparison, [left, right].into()))
}

fn between(input: &mut Input<'_>, value: Expression, start: usize, negated: bool) -> Parsed {
    check(&value, Type::Number, start)?;
    advance(input);
    let low = typed(input, sum, Type::Number)?;
    expect(input, &Kind::And, "AND")?;
    let high = typed(input, sum, Type::Number)?;
    Ok(Expression::Between { negated, operands: [value, low, high].into() })
}

fn in_list(input: &mut Input<'_>, left: &Expression, start: usize) -> Parsed {
    let field = field(left, "IN", start)?;
    check(left, Type::Text, start)?;
    advance(input);
    expect(input, &Kind::Open, "'('")?;
    let mut texts: Vec<Box<str>> = vec![string(input)?.into()];
    while accept(input, &Kind::Comma) {
        texts.push(string(input)?.into());
    }
    expect(input, &Kind::Close, "',' or ')'")?;
    texts.sort_unstable();
    texts.dedup();
    Ok(Expression::In(field, texts.into()))
}

fn like(input: &mut Input<'_>, left: &Expression, start: usize) -> Parsed {
    let field = field(left, "LIKE", start)?;
    check(left, Type::Text, start)?;
    advance(input);
    let pattern_start = peek(input).offset;
    let pattern = string(input)?;
    let escape = accept(input, &Kind::Escape).then(|| character(input)).transpose()?;
    let pattern =
        Pattern::new(pattern, escape).ok_or_else(|| Reason::DanglingEscape.at(pattern_start))?;
    input.state.search_passes += pattern.passes();
    if input.state.search_passes > MAX_SEARCH_PASSES {
        return Err(Reason::TooManySearches.at(pattern_start));
    }
    Ok(Expression::Like(field, pattern.into()))
}

fn is_null(input: &mut Input<'_>, left: &Expression, start: usize) -> Parsed {
    let field = field(left, "IS", start)?;
    advance(input);
    let negated = accept(input, &Kind::Not);
    expect(input, &Kind::Null, "NULL")?;
    Ok(negate_if(negated, Expression::IsNull(field)))
}

fn sum(input: &mut Input<'_>) -> Parsed {
    arithmetic(input, product, [Operator::Add, Operator::Subtract])
}

fn product(input: &mut Input<'_>) -> Parsed {
    arithmetic(input, signed, [Operator::Multiply, Operator::Divide])
}

fn arithmetic(input: &mut Input<'_>, operand: Rule, operators: [Operator; 2]) -> Parsed {
    let start = peek(input).offset;
    let first = operand(input)?;
    let mut steps = Vec::new();
    while let Kind::Operator(operator) = peek(input).kind
        && operators.contains(&operator)
    {
        check(&first, Type::Number, start)?;
        advance(input);
        steps.push((operator, typed(input, operand, Type::Number)?));
    }
    Ok(if steps.is_empty() { first } else { Expression::Arithmetic(first.into(), steps.into()) })
}

fn signed(input: &mut Input<'_>) -> Parsed {
    match peek(input).kind {
        Kind::Operator(Operator::Add) => nested(input, |input| after_sign(input, 1)),
        Kind::Operator(Operator::Subtract) => nested(input, |input| after_sign(input, -1)),
        Kind::Open => nested(input, |input| {
            let inner = disjunction(input)?;
            expect(input, &Kind::Close, "an operator or ')'")?;
            Ok(inner)
        }),
        _ => name_or_literal(input),
    }
}

/// Multiplying by 1 or -1 gives what Java's unary operators give, for every type.
fn after_sign(input: &mut Input<'_>, sign: i64) -> Parsed {
    if sign < 0 && accept(input, &Kind::Numeral(Numeral::LeastLongMagnitude)) {
        return Ok(Expression::Number(Number::Long(i64::MIN)));
    }
    let operand = typed(input, signed, Type::Number)?;
    let step = (Operator::Multiply, Expression::Number(Number::Long(sign)));
    Ok(Expression::Arithmetic(operand.into(), [step].into()))
}

fn name_or_literal(input: &mut Input<'_>) -> Parsed {
    let token = peek(input);
    let expression = match &token.kind {
        Kind::Name(name) => Expression::Field(Field::named(name, &mut input.state.headers)),
        Kind::Text(text) => Expression::Text(text.clone()),
        Kind::Bool(value) => Expression::Bool(*value),
        Kind::Numeral(Numeral::Fits(number)) => Expression::Number(*number),
        Kind::Numeral(_) => {
            return Err(Reason::OutOfRange(Excerpt::of(token.source)).at(token.offset));
        }
        Kind::Null => return Err(Reason::NullAsValue.at(token.offset)),
        _ => return Err(unexpected(input, "a value")),
    };
    advance(input);
    Ok(expression)
}

fn string<'a>(input: &mut Input<'a>) -> Result<&'a str, Fault> {
    let Kind::Text(text) = &peek(input).kind else {
        return Err(unexpected(input, "a string in single quotes"));
    };
    advance(input);
    Ok(text)
}

fn character(input: &mut Input<'_>) -> Result<char, Fault> {
    let start = peek(input).offset;
    string(input)?.parse().map_err(|_| Reason::EscapeLength.at(start))
}

/// Takes the token that opens a level, and parses that level. All recursion passes through here.
fn nested(input: &mut Input<'_>, rule: Rule) -> Parsed {
    let opening = advance(input);
    input.state.depth += 1;
    if !input.state.max_depth.allows(input.state.depth) {
        return Err(Reason::TooDeep(input.state.max_depth).at(opening.offset));
    }
    let inner = rule(input);
    input.state.depth -= 1;
    inner
}

fn typed(input: &mut Input<'_>, rule: Rule, expected: Type) -> Parsed {
    let start = peek(input).offset;
    let expression = rule(input)?;
    check(&expression, expected, start)?;
    Ok(expression)
}

fn check(expression: &Expression, expected: Type, start: usize) -> Result<(), Fault> {
    match expression.known_type() {
        Some(found) if found != expected => Err(Reason::WrongType { expected, found }.at(start)),
        _ => Ok(()),
    }
}

fn field(left: &Expression, keyword: &'static str, start: usize) -> Result<Field, Fault> {
    match left {
        Expression::Field(field) => Ok(*field),
        _ => Err(Reason::NeedsName(keyword).at(start)),
    }
}

fn negate_if(negated: bool, condition: Expression) -> Expression {
    if negated { Expression::Not(condition.into()) } else { condition }
}

fn peek<'a>(input: &Input<'a>) -> &'a Token<'a> {
    input.peek_token().expect("nothing is read after the end token")
}

fn advance<'a>(input: &mut Input<'a>) -> &'a Token<'a> {
    input.next_token().expect("nothing is read after the end token")
}

fn accept(input: &mut Input<'_>, kind: &Kind) -> bool {
    let is_next = peek(input).kind == *kind;
    if is_next {
        advance(input);
    }
    is_next
}

fn expect(input: &mut Input<'_>, kind: &Kind, description: &'static str) -> Result<(), Fault> {
    if accept(input, kind) { Ok(()) } else { Err(unexpected(input, description)) }
}

fn unexpected(input: &Input<'_>, expected: &'static str) -> Fault {
    let found = peek(input);
    Reason::Expected(expected, Excerpt::of(found.source)).at(found.offset)
}
