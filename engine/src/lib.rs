//! The playbook language, the run state machine, and the subscribers that bring them to life: the
//! scheduler, the hot-reloader and audit. This crate knows no HTTP and no particular verb.

mod admission;
mod audit;
mod catalog;
mod engine;
mod expr;
mod fact_filter;
mod failure;
mod fleet;
#[cfg(test)]
mod fuzz;
mod grant;
mod history;
pub mod kinds;
mod limits;
mod lineage;
mod ops;
mod pattern;
mod period;
mod playbook;
mod projections;
mod replay;
mod run;
mod scheduler;
mod secrets;
mod suggest;
mod upkeep;
mod verb;
mod wording;

pub use admission::{Admission, Policy};
pub use audit::Audit;
pub use catalog::{Catalog, Deployment, Name};
pub use engine::{Engine, Error, Mode, Options};
pub use expr::{FILTERS, Template, check_page, defused, render_page};
pub use fact_filter::FactFilter;
pub use failure::{Failure, FailureKind};
pub use fleet::{Bookmark, Interest, RemoteFact};
pub use grant::{Bounds, Credential, Credentials, Grant, Right, Sight};
pub use history::{Ancestry, Anchors, Proof, Root, Search, Why, verify, why};
pub use kinds::check_app_type;
pub use limits::{Limits, nesting, weight};
pub use lineage::Lineages;
pub use ops::{
    Changed, Deploy, Deployed, Granted, Proposal, Rejected, Removed, Request, Started, Verdict, count_proposals,
    load_secrets, proposals,
};
pub use period::{Period, parse_time};
pub use playbook::{
    Checked, Playbook, Problem, RouteAuth, Schedule, Scheme, Server, Tool, Verifier, check, check_route, check_slug,
    compile_input_schema, playbook_schema,
};
pub use projections::{
    QueueDepth, QueuedCall, Rebuild, RunQuery, RunReport, RunSummary, StepReport, Tally, Ticket, count_approvals,
    count_runs, find_run, held_calls, list_runs, mark, page, page_of_runs, pending_approvals, queue_depths, report,
    waiting_calls, written_secrets,
};
pub use replay::{Backtest, BacktestReport, Difference, TestResult, backtest, run_tests};
pub use run::{FileRun, Status};
pub use scheduler::{Outcome, Response, Restored, RunError};
pub use secrets::{INGEST_KEYS, Masker, Secrets, check_key as check_secret_key};
pub use suggest::{explain, explain_at, from_value, suggestion};
pub use upkeep::{Chosen, Erasure, Pruned, Selection, Upkeep};
pub use verb::{
    Answer, Ask, Attachments, Call, Contract, Declared, Effect, Environment, Findings, Job, Page, PastTurn, Playbooks,
    Reply, Task, ToolCall, Turn, Verb, Verbs, Wait, Work, Workshop, inline_schema,
};
pub use wording::{kind_of, printable, schema_faults};

/// For each thread that may compile or evaluate an expression, whose limits assume this much.
pub const STACK_BYTES: usize = 16 << 20;
