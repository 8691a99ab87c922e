//! Between JSON and SQLite's five types.

use base64::prelude::{BASE64_STANDARD, Engine};
use factline_store::parse_json;
use rusqlite::types::{Value as Stored, ValueRef};
use serde_json::{Number, Value};

pub fn to_stored(value: &Value) -> Stored {
    match value {
        Value::Null => Stored::Null,
        Value::Bool(truth) => Stored::Integer((*truth).into()),
        Value::Number(number) => exactly(number).unwrap_or_else(|| Stored::Text(number.to_string())),
        Value::String(text) => Stored::Text(text.clone()),
        Value::Array(_) | Value::Object(_) => Stored::Text(value.to_string()),
    }
}

/// `None` for a number that would lose digits. As text it keeps them, unless its column converts it.
fn exactly(number: &Number) -> Option<Stored> {
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    let real = || number.as_f64().filter(|real| digits(&format!("{real:e}")) == digits(number.as_str()));
    number.as_i64().map(Stored::Integer).or_else(|| real().map(Stored::Real))
}

/// `declared` is the column's type in upper case. It brings back the booleans and JSON that SQLite lacks.
pub fn to_json(stored: ValueRef, declared: &str, max_depth: usize) -> Value {
    match stored {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(truth @ (0 | 1)) if declared.starts_with("BOOL") => (truth == 1).into(),
        ValueRef::Integer(integer) => integer.into(),
        ValueRef::Real(real) => Number::from_f64(real).map_or_else(|| real.to_string().into(), Value::Number),
        ValueRef::Text(bytes) => {
            let text = String::from_utf8_lossy(bytes);
            let is_json = declared.starts_with("JSON") && text.starts_with(['{', '[']);
            is_json.then(|| parse_json(&text, max_depth).ok()).flatten().unwrap_or_else(|| text.into())
        }
        ValueRef::Blob(bytes) => BASE64_STANDARD.encode(bytes).into(),
    }
}
