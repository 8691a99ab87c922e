//! A fact as one line of JSON, with all that it takes to hash it again.

use hex::FromHex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Data, Entry, Error, Fact, Hash, Origin, Result, Seq};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Line<'a, Text> {
    pub seq: Seq,
    id: Text,
    time: Text,
    #[serde(rename = "type")]
    kind: Text,
    source: Text,
    actor: Text,
    namespace: Text,
    correlation_id: Text,
    cause: Option<Seq>,
    #[serde(borrow)]
    data: &'a RawValue,
    hash: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    salt: Option<String>,
    /// In place of `salt`, if the payload was erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
    /// The hash that it is chained to, unless that is on the line above.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<String>,
}

impl<'a> Line<'a, &'a str> {
    pub fn of(entry: &Entry<'a>, previous: Option<&Hash>) -> Result<Self> {
        let (seq, [id, time, kind, source, actor, namespace, correlation_id]) = (entry.seq, entry.envelope);
        Ok(Self {
            seq,
            id,
            time,
            kind,
            source,
            actor,
            namespace,
            correlation_id,
            cause: entry.cause,
            data: serde_json::from_str(entry.data).map_err(|cause| Error::Damaged { seq, cause: cause.to_string() })?,
            hash: hex::encode(entry.hash),
            salt: entry.salt.map(hex::encode),
            digest: entry.is_erased().then(|| hex::encode(entry.digest)),
            previous: previous.map(hex::encode),
        })
    }
}

impl<Text: AsRef<str>> Line<'_, Text> {
    pub fn entry(&self) -> Option<Entry<'_>> {
        let Self { seq, id, time, kind, source, actor, namespace, correlation_id, cause, data, .. } = self;
        let envelope = [id, time, kind, source, actor, namespace, correlation_id].map(Text::as_ref);
        let (hash, salt) =
            (Hash::from_hex(&self.hash).ok()?, self.salt.as_ref().map(FromHex::from_hex).transpose().ok()?);
        let entry = Entry { seq: *seq, hash, envelope, cause: *cause, salt, digest: [0; 32], data: data.get() };
        entry.with_digest(self.digest.as_ref().map(Hash::from_hex).transpose().ok()?).ok()
    }

    pub fn fact(&self) -> Option<Fact> {
        let origin = Origin {
            source: serde_json::from_value(self.source.as_ref().into()).ok()?,
            actor: self.actor.as_ref().into(),
            namespace: self.namespace.as_ref().into(),
            correlation_id: self.correlation_id.as_ref().parse().ok()?,
            cause: self.cause,
        };
        Some(Fact {
            seq: self.seq,
            id: self.id.as_ref().parse().ok()?,
            time: self.time.as_ref().parse().ok()?,
            kind: self.kind.as_ref().to_owned().into(),
            origin,
            data: Data::stored(self.data.get().to_owned()),
            hash: Hash::from_hex(&self.hash).ok()?,
            is_erased: self.digest.is_some(),
            host: None,
            salt: [0; 16],
        })
    }
}

impl Fact {
    /// Reads a fact's own JSON, or that of a [`crate::Copied`]. It checks no hash.
    pub fn parse(json: &str) -> Option<Self> {
        serde_json::from_str::<Line<String>>(json).ok()?.fact()
    }
}
