//! A selector's value for one message, in the three-valued logic of the specification's
//! "Null values". A truth of `None` is unknown.

use std::cmp::Ordering;

use smallvec::{SmallVec, smallvec};

use super::expression::{Comparison, Expression, Field, Slot};
use super::number::{Number, Operator};
use super::{Selector, Subject};
use crate::Value;

/// A selector that names more headers than this allocates once for each message.
const INLINE_HEADERS: usize = 32;

pub(super) fn truth(selector: &Selector, subject: &Subject<'_>) -> Option<bool> {
    let mut headers: SmallVec<[_; INLINE_HEADERS]> = smallvec![None; selector.headers.count()];
    if !headers.is_empty() {
        for (name, value) in subject.view.headers.iter() {
            if let Some(slot) = selector.headers.get(name) {
                // The first of two with one name counts, as in `Table::get`.
                headers[slot as usize].get_or_insert(value);
            }
        }
    }
    Scope { subject, headers: &headers, converts_strings: selector.converts_strings }
        .truth(&selector.condition)
}

/// A value other than NULL.
#[derive(Clone, Copy)]
enum Operand<'a> {
    Bool(bool),
    Number(Number),
    Text(&'a str),
    /// Present, but comparable with nothing.
    Opaque,
}

struct Scope<'a> {
    subject: &'a Subject<'a>,
    headers: &'a [Option<&'a Value>],
    converts_strings: bool,
}

impl<'a> Scope<'a> {
    fn truth(&self, expression: &'a Expression) -> Option<bool> {
        match self.as_bool(self.value(expression)?) {
            Operand::Bool(truth) => Some(truth),
            _ => None,
        }
    }

    fn value(&self, expression: &'a Expression) -> Option<Operand<'a>> {
        let truth = match expression {
            Expression::Number(number) => return Some(Operand::Number(*number)),
            Expression::Text(text) => return Some(Operand::Text(text)),
            Expression::Field(field) => return self.field(*field),
            Expression::Arithmetic(first, steps) => return self.arithmetic(first, steps),
            Expression::Bool(truth) => *truth,
            Expression::Compare(comparison, operands) => {
                self.compare(self.value(&operands[0])?, *comparison, self.value(&operands[1])?)
            }
            Expression::Between { negated, operands } => self.between(*negated, operands)?,
            Expression::In(field, texts) => matches!(self.field(*field)?,
                Operand::Text(text) if texts.binary_search_by(|other| (**other).cmp(text)).is_ok()),
            Expression::Like(field, pattern) => {
                matches!(self.field(*field)?, Operand::Text(text) if pattern.matches(text))
            }
            Expression::IsNull(field) => self.field(*field).is_none(),
            Expression::Not(operand) => !self.truth(operand)?,
            Expression::And(operands) => join(false, operands.iter().map(|one| self.truth(one)))?,
            Expression::Or(operands) => join(true, operands.iter().map(|one| self.truth(one)))?,
        };
        Some(Operand::Bool(truth))
    }

    fn arithmetic(
        &self,
        first: &'a Expression,
        steps: &'a [(Operator, Expression)],
    ) -> Option<Operand<'a>> {
        let mut result = self.value(first)?;
        for (operator, operand) in steps {
            result = match (self.as_number(result), self.as_number(self.value(operand)?)) {
                (Operand::Number(left), Operand::Number(right)) => {
                    Operand::Number(left.apply(*operator, right)?)
                }
                // The specification makes a string used as a number false, not unknown.
                _ => Operand::Opaque,
            };
        }
        Some(result)
    }

    /// The two forms are defined separately, and both are false for a value that has no order.
    fn between(&self, negated: bool, [value, low, high]: &'a [Expression; 3]) -> Option<bool> {
        let value = self.value(value)?;
        let is = |comparison, bound| Some(self.compare(value, comparison, self.value(bound)?));
        if negated {
            join(true, [is(Comparison::Less, low), is(Comparison::Greater, high)])
        } else {
            join(false, [is(Comparison::GreaterOrEqual, low), is(Comparison::LessOrEqual, high)])
        }
    }

    /// A string that is converted takes the other side's type. Two strings are numbers if they are
    /// asked for their order.
    fn compare(&self, left: Operand<'a>, comparison: Comparison, right: Operand<'a>) -> bool {
        let (left, right) = match (left, comparison, right) {
            _ if !self.converts_strings => (left, right),
            (Operand::Text(_), Comparison::Equal | Comparison::NotEqual, Operand::Text(_)) => {
                (left, right)
            }
            (Operand::Bool(_), ..) | (.., Operand::Bool(_)) => {
                (self.as_bool(left), self.as_bool(right))
            }
            _ => (self.as_number(left), self.as_number(right)),
        };
        compare(left, comparison, right)
    }

    fn as_number(&self, operand: Operand<'a>) -> Operand<'a> {
        match operand {
            Operand::Text(text) if self.converts_strings => {
                Number::of_text(text).map_or(Operand::Opaque, Operand::Number)
            }
            _ => operand,
        }
    }

    fn as_bool(&self, operand: Operand<'a>) -> Operand<'a> {
        match operand {
            Operand::Text(text) if self.converts_strings => {
                let is = |word| text.eq_ignore_ascii_case(word);
                if is("true") || is("false") { Operand::Bool(is("true")) } else { operand }
            }
            _ => operand,
        }
    }

    fn field(&self, field: Field) -> Option<Operand<'a>> {
        let Subject { id, envelope, view, redelivered, returns } = *self.subject;
        let long = |number| Some(Operand::Number(Number::Long(number)));
        let text = |text: &'a Option<String>| text.as_deref().map(Operand::Text);
        match field {
            Field::DeliveryMode if envelope.persistent => Some(Operand::Text("PERSISTENT")),
            Field::DeliveryMode => Some(Operand::Text("NON_PERSISTENT")),
            Field::Priority => long(envelope.priority.into()),
            Field::MessageId => text(&view.properties.message_id),
            Field::CorrelationId => text(&view.properties.correlation_id),
            Field::Kind => text(&view.properties.kind),
            Field::UserId => text(&view.properties.user_id),
            Field::AppId => text(&view.properties.app_id),
            // In JMS these two are never NULL: zero means that there is none.
            Field::Timestamp => long(view.properties.timestamp.unwrap_or(0)),
            Field::Expiration => {
                long(envelope.expires.map_or(0, |time| time.0.try_into().unwrap_or(i64::MAX)))
            }
            Field::Redelivered => Some(Operand::Bool(redelivered)),
            Field::DeliveryCount => long(i64::from(returns) + 1),
            Field::OwnId => long(id?.0.try_into().ok()?),
            Field::Header(slot) => self.header(slot),
            Field::EitherHeader(first, second) => {
                self.header(first).or_else(|| self.header(second))
            }
        }
    }

    fn header(&self, slot: Slot) -> Option<Operand<'a>> {
        let value = self.headers[slot as usize]?;
        Some(match *value {
            Value::Null => return None,
            Value::Bool(truth) => Operand::Bool(truth),
            Value::Text(ref text) => Operand::Text(text),
            Value::F32(number) => Operand::Number(Number::Float(number)),
            Value::F64(number) => Operand::Number(Number::Double(number)),
            Value::Timestamp(millis) => Operand::Number(Number::Long(millis)),
            Value::Decimal { scale, digits } => {
                // `powi` may round differently from one platform to the next.
                let divisor = (0..scale).fold(1.0, |power, _| power * 10.0);
                Operand::Number(Number::Double(f64::from(digits) / divisor))
            }
            _ => value.as_integer().map(Number::Long).map_or(Operand::Opaque, Operand::Number),
        })
    }
}

/// AND if false is `decisive`, and OR if true is.
fn join(decisive: bool, truths: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let mut result = Some(!decisive);
    for truth in truths {
        match truth {
            Some(truth) if truth == decisive => return Some(decisive),
            Some(_) => {}
            None => result = None,
        }
    }
    result
}

fn compare(left: Operand<'_>, comparison: Comparison, right: Operand<'_>) -> bool {
    let equal = match (left, right) {
        (Operand::Number(left), Operand::Number(right)) => {
            return satisfies(left.compare(right), comparison);
        }
        (Operand::Text(left), Operand::Text(right)) => left == right,
        (Operand::Bool(left), Operand::Bool(right)) => left == right,
        _ => return false,
    };
    comparison == if equal { Comparison::Equal } else { Comparison::NotEqual }
}

fn satisfies(ordering: Option<Ordering>, comparison: Comparison) -> bool {
    match comparison {
        Comparison::Equal => ordering.is_some_and(Ordering::is_eq),
        Comparison::NotEqual => ordering.is_none_or(Ordering::is_ne),
        Comparison::Less => ordering.is_some_and(Ordering::is_lt),
        Comparison::LessOrEqual => ordering.is_some_and(Ordering::is_le),
        Comparison::Greater => ordering.is_some_and(Ordering::is_gt),
        Comparison::GreaterOrEqual => ordering.is_some_and(Ordering::is_ge),
    }
}
