//! What a verb is. Validation, the reference docs, the JSON Schema and the agent skill all come
//! from one implementation of [`Verb`].

mod answer;
mod call;
pub(crate) mod dispatch;
mod job;
mod registry;
mod turn;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use answer::{Answer, Ask, Page, Reply, Wait};
pub use call::{Attachments, Call, Environment, Playbooks};
pub use job::{Job, Task, Workshop};
pub use registry::{Declared, Verbs, inline_schema};
pub use turn::{PastTurn, ToolCall, Turn, Work};

use crate::{Failure, INGEST_KEYS, Period, Right, Template};

pub trait Verb: Send + Sync + 'static {
    /// The step's `with`. Deny unknown fields; each field's comment is its documentation.
    type Input: DeserializeOwned + JsonSchema + Send;
    /// An object with named fields lets validation catch a reference to a field that it lacks.
    type Output: Serialize + JsonSchema;
    const CONTRACT: Contract;

    /// Dropping the future, as a timeout or a cancel does, must stop the work.
    fn call(
        &self,
        input: Self::Input,
        call: Call,
    ) -> impl Future<Output = Result<Answer<Self::Output>, Failure>> + Send;

    /// Whether this call may be made again when a crash has hidden how it ended.
    fn safe_to_repeat(&self, _input: &Self::Input) -> bool {
        Self::CONTRACT.effect != Effect::Unrepeatable
    }

    /// Faults that the schema of `Input` cannot express, found at deploy.
    fn check(&self, _with: &Template, _findings: &mut Findings) {}

    /// What `with` shows that a builder must be granted, besides the verb, its secrets and the hosts of its
    /// `urls`. This refuses a deploy early; `call` must still [`Call::require`] what it uses.
    fn needs(&self, _with: &Template) -> Vec<Right> {
        Vec::new()
    }

    /// The `mcp_servers` that this step may use, itself or through its tools.
    fn servers(&self, _with: &Template) -> Vec<String> {
        Vec::new()
    }

    /// Names a hidden verb that does this step's work instead. It may depend on `with` alone.
    fn stand_in(&self, _with: &Template) -> Option<&'static str> {
        None
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// Only computes, or asks the engine for something through its [`Answer`]. It is called on the
    /// scheduler's thread before earlier facts are on disk, so it must never wait.
    None,
    /// Reaches outside, and does no harm when done twice.
    Repeatable,
    /// Reaches outside, and might. [`Verb::safe_to_repeat`] can say otherwise for a single call.
    Unrepeatable,
}

#[derive(Debug, Clone, Copy)]
pub struct Contract {
    pub name: &'static str,
    /// A sentence or two, for people and models.
    pub about: &'static str,
    /// A `with`, as YAML. It may read `trigger.body`.
    pub example: &'static str,
    pub effect: Effect,
    /// For each attempt of a step that has no `timeout`.
    pub timeout: Option<Period>,
    /// Arguments that are code and take no `${...}`, each with the argument that takes values instead.
    pub code: &'static [(&'static str, &'static str)],
    /// Arguments in which values are percent-encoded.
    pub urls: &'static [&'static str],
    /// Arguments that map names to values or to operators. Only the author may write an operator.
    pub comparisons: &'static [&'static str],
    /// Arguments that hold a key or a password. A `--var` that reaches one is handled as a secret.
    pub credentials: &'static [&'static str],
    /// Reads [`Call::environment`], so `factline run` keeps its variables, encrypted, until the run is over.
    pub reads_environment: bool,
    /// Answers from [`Call::log`], so it cannot run on a worker.
    pub reads_log: bool,
    /// False for a verb that writes its arguments to the log.
    pub takes_secrets: bool,
    /// Answers the caller that started the run.
    pub replies: bool,
    /// Publishes the page that its `name` argument names.
    pub publishes: bool,
    /// Writes to the diagnostic output and gives `{}`. A replay checks its arguments, and does not call it.
    pub prints: bool,
    /// Gives back its arguments, so that they are the shape of its output.
    pub echoes: bool,
    /// Reached only through [`Verb::stand_in`], or as a model's tool.
    pub hidden: bool,
    /// The verbs that a builder must be granted for it, in place of its own name.
    pub granted_by: Option<&'static [&'static str]>,
}

impl Contract {
    pub const fn new(name: &'static str, effect: Effect, about: &'static str, example: &'static str) -> Self {
        let timeout = if matches!(effect, Effect::None) { None } else { Some(Period::seconds(30)) };
        Self {
            name,
            about,
            example,
            effect,
            timeout,
            code: &[],
            urls: &[],
            comparisons: &[],
            credentials: &[],
            reads_environment: false,
            reads_log: false,
            takes_secrets: true,
            replies: false,
            publishes: false,
            prints: false,
            echoes: false,
            hidden: false,
            granted_by: None,
        }
    }

    pub fn rights(&self) -> impl Iterator<Item = Right> {
        self.granted_by.unwrap_or(std::slice::from_ref(&self.name)).iter().map(|name| Right::verb(name))
    }

    /// A reply that is written as a request names the ingest bearer, and sends it nowhere.
    pub(crate) fn ignores_secret(&self, key: &str) -> bool {
        self.replies && INGEST_KEYS.contains(&key)
    }
}

/// What [`Verb::check`] found. Each message starts with the argument, as in `with.url: ...`.
#[derive(Debug, Default)]
pub struct Findings {
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}
