//! Which facts a reader wants.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use uuid::Uuid;

use crate::{Fact, Seq};

/// Every condition that is set must hold. The default matches all facts.
#[derive(Debug, Clone, Default)]
pub struct Query {
    /// Types or globs, of which one must match.
    pub kinds: Vec<String>,
    pub actor: Option<Arc<str>>,
    pub correlation_id: Option<Uuid>,
    /// The direct cause.
    pub cause: Option<Seq>,
    /// Dotted paths, each with the text that its value must have.
    pub fields: Vec<(String, String)>,
    /// Inclusive.
    pub since: Option<Timestamp>,
    /// Exclusive.
    pub until: Option<Timestamp>,
    /// Exclusive.
    pub after: Seq,
    /// Exclusive.
    pub before: Option<Seq>,
}

impl Query {
    pub fn matches(&self, fact: &Fact) -> bool {
        let has = |(path, wanted): &(String, String)| {
            fact.at(path).is_some_and(|value| scalar_text(&value) == wanted.as_str())
        };
        fact.seq > self.after
            && self.before.is_none_or(|seq| fact.seq < seq)
            && (self.kinds.is_empty() || self.kinds.iter().any(|glob| glob_matches(glob, &fact.kind)))
            && self.actor.as_ref().is_none_or(|actor| *actor == fact.origin.actor)
            && self.correlation_id.is_none_or(|id| id == fact.origin.correlation_id)
            && self.cause.is_none_or(|seq| Some(seq) == fact.origin.cause)
            && self.since.is_none_or(|time| fact.time >= time)
            && self.until.is_none_or(|time| fact.time < time)
            && self.fields.iter().all(has)
    }
}

/// Text as it is, and anything else as JSON.
pub fn scalar_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => Cow::Borrowed(text),
        Value::Number(number) => Cow::Borrowed(number.as_str()),
        other => Cow::Owned(other.to_string()),
    }
}

/// `*` stands for any run of characters, dots included. Nothing else is special.
pub fn glob_matches(glob: &str, text: &str) -> bool {
    let Some((prefix, wild)) = glob.split_once('*') else { return glob == text };
    let (middle, suffix) = wild.rsplit_once('*').unwrap_or(("", wild));
    text.strip_prefix(prefix)
        .and_then(|rest| rest.strip_suffix(suffix))
        .and_then(|rest| middle.split('*').try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}
