//! Numbers as Python has them: exact integers, and floats.

use std::cmp::Ordering;
use std::fmt;

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{FromPrimitive, Signed, ToPrimitive, Zero};

/// About the 4,300 digits that Python prints.
const MOST_BITS: u64 = 14_300;
pub const TOO_LARGE: &str = "the result is too large";
pub const DOMAIN: &str = "math domain error";
const BY_ZERO: &str = "division by zero";

pub type Outcome<T = Number> = Result<T, String>;

#[derive(Clone)]
pub enum Number {
    Int(BigInt),
    Float(f64),
}

use Number::{Float, Int};

impl Number {
    pub fn int(value: BigInt) -> Outcome {
        if value.bits() > MOST_BITS { Err(TOO_LARGE.into()) } else { Ok(Int(value)) }
    }

    pub fn float(&self) -> Outcome<f64> {
        match self {
            Int(value) => value.to_f64().filter(|value| value.is_finite()).ok_or_else(|| TOO_LARGE.into()),
            Float(value) => Ok(*value),
        }
    }

    pub fn to_int(&self, round: fn(f64) -> f64) -> Outcome {
        match self {
            Int(_) => Ok(self.clone()),
            Float(value) => BigInt::from_f64(round(*value)).map(Int).ok_or(format!("{self} has no whole number")),
        }
    }

    pub fn negated(self) -> Self {
        match self {
            Int(value) => Int(-value),
            Float(value) => Float(-value),
        }
    }

    pub fn compare(&self, other: &Self) -> Outcome<Option<Ordering>> {
        match (self, other) {
            (Int(left), Int(right)) => Ok(Some(left.cmp(right))),
            _ => Ok(self.float()?.partial_cmp(&other.float()?)),
        }
    }

    pub fn apply(&self, operator: &str, other: &Self) -> Outcome {
        if matches!(operator, "/" | "//" | "%") && other.float() == Ok(0.0) {
            return Err(BY_ZERO.into());
        }
        match (self, operator, other) {
            (Int(left), "+", Int(right)) => Self::int(left + right),
            (Int(left), "-", Int(right)) => Self::int(left - right),
            (Int(left), "*", Int(right)) => Self::int(left * right),
            (Int(left), "/", Int(right)) => divide(left, right).map(Float),
            (Int(left), "//", Int(right)) => Ok(Int(left.div_floor(right))),
            (Int(left), "%", Int(right)) => Ok(Int(left.mod_floor(right))),
            (Int(left), "**", Int(right)) if !right.is_negative() => power(left, right),
            _ => apply_to_floats(self.float()?, operator, other.float()?).map(Float),
        }
    }
}

fn apply_to_floats(left: f64, operator: &str, right: f64) -> Outcome<f64> {
    // It has the sign of the divisor.
    let remainder = || match left % right {
        0.0 => 0.0_f64.copysign(right),
        rest if (rest < 0.0) != (right < 0.0) => rest + right,
        rest => rest,
    };
    match operator {
        "+" => Ok(left + right),
        "-" => Ok(left - right),
        "*" => Ok(left * right),
        "/" => Ok(left / right),
        "//" => Ok(((left - remainder()) / right).round()),
        "%" => Ok(remainder()),
        _ if left == 0.0 && right < 0.0 => Err(BY_ZERO.into()),
        _ => checked(left.powf(right), &[left, right]),
    }
}

/// Python raises an error where finite arguments give a result that is not.
pub fn checked(result: f64, arguments: &[f64]) -> Outcome<f64> {
    match result.is_finite() || arguments.iter().any(|argument| !argument.is_finite()) {
        true => Ok(result),
        false if result.is_nan() => Err(DOMAIN.into()),
        false => Err(TOO_LARGE.into()),
    }
}

/// Rounds once, even where the two are too large for floats.
fn divide(left: &BigInt, right: &BigInt) -> Outcome<f64> {
    let shift = 62 + right.bits() as i32 - left.bits() as i32;
    let (quotient, rest) = (left.abs() << shift.max(0)).div_rem(&(right.abs() << (-shift).max(0)));
    let digits = quotient.to_u64().ok_or(TOO_LARGE)? | u64::from(!rest.is_zero());
    let size = digits as f64 * 2.0_f64.powi(-shift / 2) * 2.0_f64.powi(-shift - -shift / 2);
    checked(if left.is_negative() == right.is_negative() { size } else { -size }, &[])
}

fn power(base: &BigInt, exponent: &BigInt) -> Outcome {
    let fits = |exponent: &u32| base.bits().saturating_sub(1) * u64::from(*exponent) <= MOST_BITS;
    Number::int(base.pow(exponent.to_u32().filter(fits).ok_or(TOO_LARGE)?))
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = match self {
            Int(value) => return value.fmt(f),
            Float(value) => format!("{value:?}").to_lowercase(),
        };
        match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
            Some((digits, exponent)) => write!(f, "{digits}e{exponent:+03}"),
            None => f.write_str(&text),
        }
    }
}
