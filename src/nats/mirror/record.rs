//! How facts lie in a stream: one record each, in as many messages as the broker needs.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use async_nats::HeaderMap;
use async_nats::jetstream::stream::{Config, DiscardPolicy};
use factline_store::{Hash, Seq};
use futures_util::TryStreamExt;
use hex::FromHex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::nats::Broker;

const STREAM_PREFIX: &str = "FACTLINE_FACTS_";

pub fn stream_name(host: &str) -> String {
    format!("{STREAM_PREFIX}{host}")
}

/// At a limit that its operator sets, it refuses new facts and keeps the old.
pub fn stream(host: &str) -> Config {
    let subjects = vec![facts(host, ">"), copies(host, "*")];
    Config { name: stream_name(host), subjects, discard: DiscardPolicy::New, ..Config::default() }
}

/// Each fact, in order and once.
pub fn facts(host: &str, kind: &str) -> String {
    format!("factline.facts.{host}.{kind}")
}

/// A fact once more, as an erasure or a pruning left it.
pub fn copies(host: &str, seq: impl std::fmt::Display) -> String {
    format!("factline.copies.{host}.{seq}")
}

/// Those that have a mirror.
pub async fn hosts(broker: &Broker) -> Result<BTreeSet<String>> {
    let names: Vec<String> = broker.jetstream()?.stream_names().try_collect().await?;
    Ok(names.iter().filter_map(|name| name.strip_prefix(STREAM_PREFIX)).map(str::to_owned).collect())
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub fact: Box<RawValue>,
    /// The playbooks whose runs led to it, for other hosts' loop guards.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<BTreeSet<Seq>>,
}

/// The last fact that a stream holds whole.
#[derive(Clone, Copy, Default)]
pub struct Head {
    pub seq: Seq,
    pub hash: Hash,
}

/// The headers of a message.
pub struct Label {
    pub seq: Seq,
    /// From 1.
    pub part: usize,
    pub parts: usize,
    /// With this message counted, so the last message alone tells where to go on.
    pub head: Head,
}

impl Label {
    pub fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.insert("Factline-Seq", self.seq.to_string());
        headers.insert("Factline-Part", format!("{}/{}", self.part, self.parts));
        headers.insert("Factline-Head", format!("{}/{}", self.head.seq, hex::encode(self.head.hash)));
        headers
    }

    /// None for a message that no host wrote.
    pub fn read(headers: &HeaderMap) -> Option<Self> {
        let text = |name: &str| headers.get(name).map(|value| value.as_str());
        let ((part, parts), (seq, hash)) =
            (text("Factline-Part")?.split_once('/')?, text("Factline-Head")?.split_once('/')?);
        let head = Head { seq: seq.parse().ok()?, hash: Hash::from_hex(hash).ok()? };
        Some(Self {
            seq: text("Factline-Seq")?.parse().ok()?,
            part: part.parse().ok()?,
            parts: parts.parse().ok()?,
            head,
        })
    }
}
