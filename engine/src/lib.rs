//! The playbook language, the run state machine, and the subscribers that bring them to life.

mod expr;
mod failure;
mod limits;
mod period;
mod secrets;
mod suggest;
mod verb;

pub use expr::{Template, check_page, render_page};
pub use failure::{Failure, FailureKind};
pub use limits::{Limits, nesting, weight};
pub use period::Period;
pub use secrets::{INGEST_KEYS, Masker, Secrets};
pub use suggest::{explain, explain_at, from_value, suggestion};
pub use verb::{Answer, Call, Contract, Declared, Effect, Findings, Page, Reply, Verb, Verbs, Wait, inline_schema};
