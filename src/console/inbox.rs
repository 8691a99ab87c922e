//! `/api/inbox`: what waits for a person.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use factline_engine::{Error, count_approvals, pending_approvals};
use factline_store::{Log, Seq};
use serde_json::{Value, json};
use uuid::Uuid;

use super::abridge;
use super::request::{Answer, Parameters, read};
use crate::host::Host;

const PAGE: usize = 50;
const LONGEST_MESSAGE: usize = 32 << 10;
/// Counts stop here, so that they cost no more on a busier host.
pub const MOST_COUNTED: u32 = 1000;

pub async fn show(State(host): State<Arc<Host>>, mut parameters: Parameters) -> Answer {
    let after = parameters.get("after")?.unwrap_or(0);
    parameters.finish()?;
    let inbox = move |host: &Host| {
        let (approvals, next) = approvals(host.engine.log(), None, after)?;
        Ok(json!({"count": count(host)?, "approvals": approvals, "next": next}))
    };
    read(host, inbox).await.map(Json)
}

pub async fn size(State(host): State<Arc<Host>>) -> Answer {
    read(host, |host| Ok(json!({"count": count(host)?}))).await.map(Json)
}

fn count(host: &Host) -> Result<u32, Error> {
    Ok(count_approvals(host.engine.log(), MOST_COUNTED)?)
}

/// One page, oldest first, and where the next begins.
pub fn approvals(log: &Log, run: Option<Uuid>, after: Seq) -> Result<(Vec<Value>, Option<Seq>), Error> {
    let (mut page, mut reached) = (Vec::new(), None);
    for fact in pending_approvals(log, run, after, PAGE as u32 + 1)? {
        if page.len() == PAGE {
            return Ok((page, reached));
        }
        let fact = fact?;
        let mut shown = abridge::shown(&fact, Some(LONGEST_MESSAGE));
        let mut approval = shown["data"].take();
        (approval["seq"], approval["namespace"]) = (fact.seq.into(), shown["namespace"].take());
        approval["requested_at"] = shown["time"].take();
        page.push(approval);
        reached = Some(fact.seq);
    }
    Ok((page, None))
}
