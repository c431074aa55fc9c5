//! Arithmetic with Java's binary numeric promotion (Java Language Specification, 5.6).

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Sub};

/// There is no `int`: clients choose an integer's width freely, so it must not decide a match.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Long(i64),
    Float(f32),
    Double(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

enum Promoted {
    Longs(i64, i64),
    Floats(f32, f32),
    Doubles(f64, f64),
}

impl Number {
    /// A header's decimal digits. The length is bounded because each mention reads them again.
    pub(super) fn of_text(text: &str) -> Option<Self> {
        const MAX_BYTES: usize = 64;
        if text.len() > MAX_BYTES {
            return None;
        }
        let double = || text.parse().ok().filter(|number: &f64| number.is_finite());
        text.parse().ok().map(Self::Long).or_else(|| double().map(Self::Double))
    }

    /// `None` for an integer divided by zero, where Java would throw.
    pub(super) fn apply(self, operator: Operator, other: Self) -> Option<Self> {
        Some(match self.promote(other) {
            Promoted::Longs(left, right) => Self::Long(match operator {
                Operator::Add => left.wrapping_add(right),
                Operator::Subtract => left.wrapping_sub(right),
                Operator::Multiply => left.wrapping_mul(right),
                Operator::Divide if right == 0 => return None,
                Operator::Divide => left.wrapping_div(right),
            }),
            Promoted::Floats(left, right) => Self::Float(approximate(left, operator, right)),
            Promoted::Doubles(left, right) => Self::Double(approximate(left, operator, right)),
        })
    }

    /// `None` if either is NaN.
    pub(super) fn compare(self, other: Self) -> Option<Ordering> {
        match self.promote(other) {
            Promoted::Longs(left, right) => Some(left.cmp(&right)),
            Promoted::Floats(left, right) => left.partial_cmp(&right),
            Promoted::Doubles(left, right) => left.partial_cmp(&right),
        }
    }

    fn promote(self, other: Self) -> Promoted {
        match (self, other) {
            (Self::Long(left), Self::Long(right)) => Promoted::Longs(left, right),
            (Self::Long(left), Self::Float(right)) => Promoted::Floats(left as f32, right),
            (Self::Float(left), Self::Long(right)) => Promoted::Floats(left, right as f32),
            (Self::Float(left), Self::Float(right)) => Promoted::Floats(left, right),
            _ => Promoted::Doubles(self.as_double(), other.as_double()),
        }
    }

    pub(super) fn as_double(self) -> f64 {
        match self {
            Self::Long(number) => number as f64,
            Self::Float(number) => number.into(),
            Self::Double(number) => number,
        }
    }
}

fn approximate<T>(left: T, operator: Operator, right: T) -> T
where
    T: Add<Output = T> + Sub<Output = T> + Mul<Output = T> + Div<Output = T>,
{
    match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide => left / right,
    }
}
