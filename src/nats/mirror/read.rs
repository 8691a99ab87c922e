//! Reading a mirror in order, with each record put together again.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use async_nats::jetstream::Message;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;

use super::record::{self, Label, Record};
use crate::nats::Broker;

const MESSAGES_PER_PULL: usize = 128;
const QUIET: Duration = Duration::from_secs(1);
const CONSUMER_LIFE: Duration = Duration::from_secs(30);

/// Its reader keeps its own place, so nothing is acknowledged. After an error it is of no more use.
pub struct Reader {
    consumer: PullConsumer,
    messages: pull::Stream,
    delivered: u64,
    partial: Option<Partial>,
    /// A quiet second has passed though messages wait.
    is_stalled: bool,
    /// Nothing lay behind the last message.
    pub is_at_end: bool,
}

struct Partial {
    label: Label,
    stored: Timestamp,
    bytes: Vec<u8>,
}

pub struct Read {
    pub record: Record,
    pub is_copy: bool,
    /// Of its last message.
    pub position: u64,
    /// When the broker got its first.
    pub stored: Timestamp,
}

impl Reader {
    pub async fn open(broker: &Broker, host: &str, deliver_policy: DeliverPolicy) -> Result<Self> {
        let (ack_policy, inactive_threshold) = (AckPolicy::None, CONSUMER_LIFE);
        let config = pull::Config { deliver_policy, ack_policy, inactive_threshold, ..Default::default() };
        let consumer = broker.jetstream()?.create_consumer_on_stream(config, record::stream_name(host)).await?;
        let messages =
            consumer.stream().max_messages_per_batch(MESSAGES_PER_PULL).expires(QUIET * 5).messages().await?;
        Ok(Self { consumer, messages, delivered: 0, partial: None, is_stalled: false, is_at_end: false })
    }

    /// What has come by now. It is empty after a quiet second.
    pub async fn next(&mut self) -> Result<Vec<Read>> {
        let (mut records, mut next) = (Vec::new(), tokio::time::timeout(QUIET, self.messages.next()).await.ok());
        if next.is_none() {
            let state = self.consumer.info().await?;
            ensure!(state.delivered.consumer_sequence == self.delivered, "messages were lost on the way");
            self.is_at_end = state.num_pending == 0;
            ensure!(self.is_at_end || !self.is_stalled, "the broker sends nothing");
            self.is_stalled = !self.is_at_end;
        }
        while let Some(message) = next {
            records.extend(self.take(&message.context("the broker ended the subscription")??)?);
            next = (records.len() < MESSAGES_PER_PULL).then(|| self.messages.next().now_or_never()).flatten();
        }
        Ok(records)
    }

    /// A record that a failure cut short is published again from its first part.
    fn take(&mut self, message: &Message) -> Result<Option<Read>> {
        let info = message.info().map_err(|error| anyhow!(error))?;
        self.delivered += 1;
        ensure!(info.consumer_sequence == self.delivered, "messages were lost on the way");
        (self.is_at_end, self.is_stalled) = (info.pending == 0, false);
        let malformed = || {
            tracing::warn!("message {} of {} is malformed, and is passed over", info.stream_sequence, info.stream);
            Ok(None)
        };
        let Some(label) = message.headers.as_ref().and_then(Label::read) else { return malformed() };
        let (stored, mut bytes) = match self.partial.take() {
            _ if label.part == 1 => (Timestamp::from_nanosecond(info.published.unix_timestamp_nanos())?, Vec::new()),
            Some(it) if (it.label.seq, it.label.part + 1) == (label.seq, label.part) => (it.stored, it.bytes),
            _ => return Ok(None),
        };
        bytes.extend_from_slice(&message.payload);
        if label.part < label.parts {
            self.partial = Some(Partial { label, stored, bytes });
            return Ok(None);
        }
        let Ok(record) = serde_json::from_slice(&bytes) else { return malformed() };
        let is_copy = message.subject.starts_with("factline.copies.");
        Ok(Some(Read { record, is_copy, position: info.stream_sequence, stored }))
    }
}
