//! Java's numeric literals (Java Language Specification, 3.10.1 and 3.10.2), without their signs.

use winnow::combinator::{alt, opt, preceded};
use winnow::error::EmptyError;
use winnow::token::{one_of, take_while};
use winnow::{Parser, Result};

use super::number::Number;

/// A well-formed literal, which may still be out of range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Numeral {
    Fits(Number),
    /// 9223372036854775808, which is a `long` only after a minus sign.
    LeastLongMagnitude,
    OutOfRange,
}

pub(super) fn numeral(input: &mut &str) -> Result<Numeral, EmptyError> {
    alt((
        preceded(('0', one_of(['x', 'X'])), alt((hexadecimal_float, integer(16)))),
        preceded(('0', one_of(['b', 'B'])), integer(2)),
        decimal_float,
        |input: &mut &str| integer(if input.starts_with('0') { 8 } else { 10 }).parse_next(input),
    ))
    .parse_next(input)
}

/// Underscores may stand between digits, and are dropped.
fn digits<'a>(radix: u32) -> impl Parser<&'a str, String, EmptyError> {
    take_while(1.., move |character: char| character.is_digit(radix) || character == '_')
        .verify(|digits: &str| !digits.starts_with('_') && !digits.ends_with('_'))
        .map(|digits: &str| digits.replace('_', ""))
}

fn integer<'a>(radix: u32) -> impl Parser<&'a str, Numeral, EmptyError> {
    (digits(radix), opt(one_of(['l', 'L']))).map(move |(digits, _)| {
        match u64::from_str_radix(&digits, radix).map(u64::cast_signed) {
            // The other bases spell out bits, the sign's included.
            Ok(number) if number >= 0 || radix != 10 => Numeral::Fits(Number::Long(number)),
            Ok(i64::MIN) => Numeral::LeastLongMagnitude,
            _ => Numeral::OutOfRange,
        }
    })
}

/// The digits before the point and, if there is a point, those after it.
fn significand<'a>(radix: u32) -> impl Parser<&'a str, (String, Option<String>), EmptyError> {
    let any_digits = move || opt(digits(radix)).map(Option::unwrap_or_default);
    (any_digits(), opt(preceded('.', any_digits()))).verify(|(whole, fraction)| {
        !whole.is_empty() || fraction.as_ref().is_some_and(|digits| !digits.is_empty())
    })
}

fn exponent<'a>(letters: [char; 2]) -> impl Parser<&'a str, i64, EmptyError> {
    (one_of(letters), opt(one_of(['+', '-'])), digits(10)).map(|(_, sign, digits)| {
        // No selector has enough digits to make up for a larger exponent.
        let magnitude = i64::from(digits.parse().unwrap_or(i32::MAX));
        if sign == Some('-') { -magnitude } else { magnitude }
    })
}

#[derive(Clone, Copy)]
enum Width {
    Float,
    Double,
}

fn width(input: &mut &str) -> Result<Width, EmptyError> {
    alt((one_of(['f', 'F']).value(Width::Float), one_of(['d', 'D']).value(Width::Double)))
        .parse_next(input)
}

fn decimal_float(input: &mut &str) -> Result<Numeral, EmptyError> {
    let ((whole, fraction), exponent, width) =
        (significand(10), opt(exponent(['e', 'E'])), opt(width)).parse_next(input)?;
    if fraction.is_none() && exponent.is_none() && width.is_none() {
        return Err(EmptyError);
    }
    let digits = format!("{whole}.{}", fraction.unwrap_or_default());
    let text = format!("{digits}e{}", exponent.unwrap_or(0));
    let number = match width.unwrap_or(Width::Double) {
        Width::Float => text.parse().map(Number::Float),
        Width::Double => text.parse().map(Number::Double),
    };
    Ok(checked(number.map_err(|_| EmptyError)?, &digits))
}

fn hexadecimal_float(input: &mut &str) -> Result<Numeral, EmptyError> {
    let ((whole, fraction), mut exponent, width) =
        (significand(16), exponent(['p', 'P']), opt(width)).parse_next(input)?;
    let fraction = fraction.unwrap_or_default();
    exponent -= 4 * fraction.len() as i64;
    let digits = whole + &fraction;
    let mut bits = 0_u64;
    for digit in digits.chars().filter_map(|digit| digit.to_digit(16)) {
        if bits.leading_zeros() >= 4 {
            bits = bits << 4 | u64::from(digit);
        } else {
            // Digits this far down can only break a tie in the rounding.
            bits |= u64::from(digit != 0);
            exponent += 4;
        }
    }
    let number = match width.unwrap_or(Width::Double) {
        Width::Float => {
            Number::Float(scale(bits, exponent, f32::MANTISSA_DIGITS, f32::MIN_EXP) as f32)
        }
        Width::Double => Number::Double(scale(bits, exponent, f64::MANTISSA_DIGITS, f64::MIN_EXP)),
    };
    Ok(checked(number, &digits))
}

/// `bits` times two to the power of `exponent`, rounded once, to even, for a type with that
/// precision and that least normal exponent.
fn scale(bits: u64, exponent: i64, precision: u32, least_exponent: i32) -> f64 {
    let top = exponent + i64::from(u64::BITS - bits.leading_zeros());
    let last_kept = top.max(least_exponent.into()) - i64::from(precision);
    let dropped = (last_kept - exponent).clamp(0, 65);
    let unit = 1_u128 << dropped;
    let (kept, rest) = (u128::from(bits) / unit, u128::from(bits) % unit);
    let rounded = kept + u128::from(2 * rest + kept % 2 > unit);
    // Each step is exact, and 1,100 of them leave the range of a double.
    let exponent = exponent + dropped;
    let factor = if exponent < 0 { 0.5 } else { 2.0 };
    (0..exponent.abs().min(1100)).fold(rounded as f64, |number, _| number * factor)
}

/// Java refuses a literal that rounds to infinity, or to zero without being zero.
fn checked(number: Number, digits: &str) -> Numeral {
    let vanished =
        number.as_double() == 0.0 && digits.contains(|digit| !matches!(digit, '0' | '.'));
    if vanished || number.as_double().is_infinite() {
        return Numeral::OutOfRange;
    }
    Numeral::Fits(number)
}

#[cfg(test)]
mod tests {
    use super::Number::{Double, Float, Long};
    use super::*;

    #[test]
    fn reads_every_form_that_java_has() {
        for (text, number) in [
            ("0", Long(0)),
            ("57", Long(57)),
            ("57l", Long(57)),
            ("1__000L", Long(1000)),
            ("9223372036854775807", Long(i64::MAX)),
            ("017", Long(15)),
            ("0_17", Long(15)),
            ("0b101", Long(5)),
            ("0X1f", Long(31)),
            ("0x1e3", Long(0x1e3)),
            ("0xFFFFFFFF", Long(0xFFFF_FFFF)),
            ("0xFFFFFFFFFFFFFFFFL", Long(-1)),
            ("7.", Double(7.0)),
            (".5", Double(0.5)),
            ("09.5", Double(9.5)),
            ("7E3", Double(7000.0)),
            ("1.e+1", Double(10.0)),
            ("1_0.2_5e-0_1", Double(1.025)),
            ("0e99999999999999999999", Double(0.0)),
            ("019d", Double(19.0)),
            ("1.1F", Float(1.1)),
            ("2f", Float(2.0)),
            ("0x1.8p1", Double(3.0)),
            ("0x.8P0f", Float(0.5)),
            ("0x0p9999", Double(0.0)),
            ("0x1.fffffffffffffp1023", Double(f64::MAX)),
            ("0x1.fffffeP+127f", Float(f32::MAX)),
            ("0x1p-1074", Double(f64::from_bits(1))),
            ("0x1.8p-149f", Float(f32::from_bits(2))),
            ("0x1.00000000000008p0", Double(1.0)),
            ("0x1.00000000000008000001p0", Double(1.0 + f64::EPSILON)),
        ] {
            assert_eq!(numeral.parse(text).ok(), Some(Numeral::Fits(number)), "{text}");
        }
    }

    #[test]
    fn notices_what_is_out_of_range() {
        let integers = ["9223372036854775809", "0x10000000000000000"];
        let large = ["1e309", "1e39f", "0x1p1024", "0x1p128f", "0x1p99999999999"];
        let small = ["1e-400", "1e-46f", "0x1p-1075", "0x1p-99999999999"];
        for text in [&integers[..], &large, &small].concat() {
            assert_eq!(numeral.parse(text).ok(), Some(Numeral::OutOfRange), "{text}");
        }
    }

    #[test]
    fn refuses_what_java_refuses() {
        for text in ["08", "0x", "0b2", "1_", "0x_1", "1._5", "1e", "1e+", "1.5L", "0x1.8", "."] {
            assert!(numeral.parse(text).is_err(), "{text}");
        }
    }
}
