//! Reads an expression and works it out in one pass.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::functions;
use super::number::{Number, Outcome};

const LONGEST: usize = 4096;
const DEEPEST: usize = 64;

pub fn evaluate(expression: &str) -> Outcome<String> {
    if expression.len() > LONGEST {
        return Err(format!("the expression is longer than {LONGEST} bytes"));
    }
    let mut parser = Parser { rest: expression, depth: 0 };
    let result = parser.comparison()?;
    if parser.rest.trim().is_empty() { Ok(result) } else { Err(parser.unexpected()) }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    /// A number, or `True` or `False` for a chain such as `1 < 2 <= 3`.
    fn comparison(&mut self) -> Outcome<String> {
        let (mut left, mut holds) = (self.sum()?, None);
        while let Some(operator) = self.take(&["<=", ">=", "==", "!=", "<", ">"]) {
            let right = self.sum()?;
            let is_so = matches!(
                (left.compare(&right)?, operator),
                (Some(Less), "<" | "<=" | "!=")
                    | (Some(Equal), "<=" | "==" | ">=")
                    | (Some(Greater), ">" | ">=" | "!=")
                    | (None, "!=")
            );
            (left, holds) = (right, Some(is_so && holds != Some(false)));
        }
        Ok(holds.map_or_else(|| left.to_string(), |holds| if holds { "True" } else { "False" }.into()))
    }

    fn sum(&mut self) -> Outcome {
        self.chain(&["+", "-"], |parser| parser.chain(&["*", "//", "/", "%"], Self::signed))
    }

    fn chain(&mut self, operators: &[&'static str], operand: fn(&mut Self) -> Outcome) -> Outcome {
        let mut value = operand(self)?;
        while let Some(operator) = self.take(operators) {
            value = value.apply(operator, &operand(self)?)?;
        }
        Ok(value)
    }

    /// All recursion passes through here.
    fn signed(&mut self) -> Outcome {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(format!("the expression is nested more than {DEEPEST} deep"));
        }
        let value = match self.take(&["-", "+"]) {
            Some("-") => self.signed()?.negated(),
            Some(_) => self.signed()?,
            None => self.power()?,
        };
        self.depth -= 1;
        Ok(value)
    }

    fn power(&mut self) -> Outcome {
        let base = self.atom()?;
        if self.take(&["**"]).is_some() { base.apply("**", &self.signed()?) } else { Ok(base) }
    }

    fn atom(&mut self) -> Outcome {
        if self.take(&["("]).is_some() {
            let value = self.sum()?;
            return self.expect(")").map(|()| value);
        }
        if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return self.number();
        }
        self.take(&["math."]);
        match self.word() {
            "" => Err(self.unexpected()),
            name if self.take(&["("]).is_some() => functions::call(name, &self.arguments()?),
            name => functions::constant(name),
        }
    }

    /// `max(1, 2)` and `max([1, 2])` are the same.
    fn arguments(&mut self) -> Outcome<Vec<Number>> {
        let is_list = self.take(&["["]).is_some();
        let (end, mut values) = (if is_list { "]" } else { ")" }, Vec::new());
        while !self.rest.trim_start().starts_with(end) {
            values.push(self.sum()?);
            if self.take(&[","]).is_none() {
                break;
            }
        }
        if is_list {
            self.expect("]")?;
        }
        self.expect(")").map(|()| values)
    }

    fn number(&mut self) -> Outcome {
        let mut text = self.word().replace('_', "").to_lowercase();
        let radix = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|(prefix, _)| text.starts_with(prefix));
        if let Some(sign) = (radix.is_none() && text.ends_with('e')).then(|| self.take(&["+", "-"])).flatten() {
            text.extend([sign, self.word()]);
        }
        let (digits, radix) = radix.map_or((&*text, 10), |(prefix, radix)| (&text[prefix.len()..], radix));
        match num_bigint::BigInt::parse_bytes(digits.as_bytes(), radix) {
            Some(value) => Number::int(value),
            None => text.parse().map(Number::Float).map_err(|_| format!("`{text}` is not a number")),
        }
    }

    fn word(&mut self) -> &'a str {
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.');
        let word;
        (word, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        word
    }

    fn take(&mut self, symbols: &[&'static str]) -> Option<&'static str> {
        self.rest = self.rest.trim_start();
        let symbol = symbols.iter().find(|symbol| self.rest.starts_with(**symbol))?;
        self.rest = &self.rest[symbol.len()..];
        Some(symbol)
    }

    fn expect(&mut self, symbol: &'static str) -> Outcome<()> {
        self.take(&[symbol]).map(drop).ok_or_else(|| self.unexpected())
    }

    fn unexpected(&self) -> String {
        match self.rest.trim_start().chars().next() {
            Some('^') => "unexpected `^`; write `**` for a power".into(),
            Some(found) => format!("unexpected `{found}`"),
            None => "the expression ends too early".into(),
        }
    }
}
