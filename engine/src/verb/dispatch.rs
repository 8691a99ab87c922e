//! The one way that a verb gets called. Secrets go in here, and are masked here on the way out.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use serde_json::Value;

use super::{Answer, Call, Wait};
use crate::run::{Path, Run};
use crate::{Effect, Failure, FailureKind, Masker, Secrets, Template, weight};

pub(crate) struct Dispatch<F> {
    /// Of the arguments with each secret's key in place of its value, so a rotation does not change it.
    pub digest: String,
    pub safe_to_repeat: bool,
    pub answer: F,
}

/// Works out a call's arguments and hands them to its verb. Nothing happens until `answer` is polled.
///
/// `sensitive` masks what the run has taken from its `sensitive` steps.
pub(crate) fn prepare(
    run: &Run,
    path: Path,
    call: Call,
    sensitive: Option<Arc<Masker>>,
) -> Result<Dispatch<impl Future<Output = Result<Answer, Failure>> + Send + use<>>, Failure> {
    let step = &run.playbook.steps[path.step];
    let mut arguments = run.arguments(path, &|key| Ok(format!("${{secret.{key}}}")), &call.limits)?;
    for name in step.verb.contract.comparisons {
        refuse_operators_in_data(name, step.with.get(name), &arguments[name])?;
    }
    let digest = call.secrets.digest(&serde_json::to_vec(&arguments).unwrap_or_default());
    if step.uses_secrets {
        arguments = run.arguments(path, &|key| call.secrets.get(key), &call.limits)?;
    }
    let screen = Screen {
        secrets: call.secrets.clone(),
        sensitive,
        keeps_output: step.sensitive,
        limit: call.limits.output_bytes,
    };
    if !step.verb.contract.takes_secrets && !step.verb.contract.echoes {
        // These verbs show their arguments to people, in places that no later masking reaches.
        screen.mask(&mut arguments);
    }
    let prepared = step.verb.verb.prepare(arguments, call)?;

    // A step without an effect spends its timeout on the wait that it asks for.
    let timeout = step.timeout.filter(|_| step.verb.contract.effect != Effect::None);
    let answer = async move {
        let work = AssertUnwindSafe(prepared.answer).catch_unwind();
        let ended =
            match timeout {
                None => work.await,
                Some(limit) => tokio::time::timeout(limit.0, work).await.unwrap_or_else(|_| {
                    Ok(Err(FailureKind::Timeout
                        .because(format!("timed out after {limit}; the step's `timeout` sets this"))))
                }),
            };
        screen
            .pass(ended.unwrap_or_else(|_| Err(FailureKind::Internal.because("the verb crashed; please report this")))?)
    };
    Ok(Dispatch { digest, safe_to_repeat: prepared.safe_to_repeat, answer })
}

/// With `id: ${trigger.body.id}`, a caller who sends `{"id": {"gt": 0}}` must not match every row.
fn refuse_operators_in_data(argument: &str, written: Option<&Template>, value: &Value) -> Result<(), Failure> {
    let Some(Template::Map(fields)) = written else { return Ok(()) };
    match fields.iter().find(|(key, field)| matches!(field, Template::Expression(_)) && value[key].is_object()) {
        Some((key, _)) => {
            Err(FailureKind::Arguments.because(format!("{argument}.{key}: expected a plain value, found a map")))
        }
        None => Ok(()),
    }
}

struct Screen {
    secrets: Secrets,
    sensitive: Option<Arc<Masker>>,
    /// The output is stored encrypted, so it can stay whole.
    keeps_output: bool,
    limit: usize,
}

impl Screen {
    fn mask(&self, value: &mut Value) {
        self.secrets.masker().mask(value);
        self.sensitive.iter().for_each(|masker| masker.mask(value));
    }

    fn mask_text(&self, text: &mut String) {
        self.secrets.masker().mask_text(text);
        self.sensitive.iter().for_each(|masker| masker.mask_text(text));
    }

    fn admit(&self, value: &mut Value, masked: bool) -> Result<(), Failure> {
        if weight(value) > self.limit {
            let cause = format!("the output is past the limit of {} bytes (`limits.output_bytes`)", self.limit);
            return Err(FailureKind::Limit.because(cause));
        }
        if masked {
            self.mask(value);
        }
        Ok(())
    }

    fn pass(&self, mut answer: Answer) -> Result<Answer, Failure> {
        match &mut answer {
            Answer::Done(output) => self.admit(output, !self.keeps_output)?,
            Answer::Emit { data, .. } | Answer::Run { input: data, .. } => self.admit(data, true)?,
            Answer::Reply(reply, _) => {
                self.admit(&mut reply.body, true)?;
                reply.headers.iter_mut().for_each(|(_, value)| self.mask_text(value));
            }
            Answer::Publish(page, _) => {
                let mut html = Value::String(std::mem::take(&mut page.html));
                self.admit(&mut html, true)?;
                page.html = factline_store::scalar_text(&html).into_owned();
            }
            Answer::Wait(Wait::Approval { message, .. }) => self.mask_text(message),
            Answer::Wait(Wait::Event { filter, .. }) => filter.values_mut().for_each(|value| self.mask(value)),
            Answer::Wait(_) => {}
        }
        Ok(answer)
    }
}
