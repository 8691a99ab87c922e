//! Every type of fact that the host writes. Validation and the docs both read this table.

pub struct Kind {
    pub name: &'static str,
    pub about: &'static str,
    /// The fields that its `data` can have.
    pub fields: &'static [&'static str],
}

macro_rules! kinds {
    ($($constant:ident = $name:literal, $fields:expr, $about:literal;)*) => {
        $(pub const $constant: &str = $name;)*
        pub const ALL: &[Kind] = &[$(Kind { name: $name, about: $about, fields: &$fields }),*];
    };
}

const RUN_HEADER: [&str; 11] = [
    "run",
    "playbook",
    "version",
    "deployed",
    "trigger",
    "ancestors",
    "slot",
    "parent",
    "input",
    "file",
    "credentials",
];

const GRANT: [&str; 14] = [
    "name",
    "tools",
    "read",
    "approve",
    "deploy",
    "namespace",
    "verbs",
    "secrets",
    "hosts",
    "tables",
    "events",
    "queues",
    "review",
    "changed",
];

kinds! {
    BOOT = "Fact.System.Boot", ["version", "playbooks"], "The host started, and has loaded the playbook files.";
    STOPPED = "Fact.System.Stopped", ["unfinished"], "The host stopped in good order.";
    CONFIG_RELOADED = "Fact.Config.Reloaded", ["changed"], "The settings changed. `changed` lists their keys.";
    CONFIG_REJECTED = "Fact.Config.Rejected", ["error"], "An edit of the settings was refused; the last good ones hold.";
    PRUNED = "Fact.Log.Pruned", ["before", "through", "facts", "kept", "kept_digest", "archive", "archive_digest"],
        "So many `facts` up to the `seq` `through` are removed. So many are `kept`, as live state needs them.";
    ERASED = "Fact.Log.Erased", ["seqs"], "The payloads of these facts were erased.";
    RESTORED = "Fact.Log.Restored", ["from", "head", "held"],
        "The log was restored `from` a copy that ended at the `seq` `head`. So many unfinished runs are `held`.";
    FLEET_RECEIVED = "Fact.Fleet.Received", ["host", "fact", "ancestors"],
        "A `fact` of another `host` that a trigger with `host` is after. It changes nothing on this one.";
    MIRROR_DIVERGED = "Fact.Mirror.Diverged", ["host", "mirror_seq", "error"],
        "The log is not the one that its mirror holds, so the host publishes nothing.";
    RECEIVED = "Fact.Http.Received", ["route", "method", "body", "query", "headers"],
        "A request to `/in/{route}`, or a tool call, whose `method` is `MCP` and whose `body` is its arguments.";
    REPLIED = "Fact.Http.Replied", ["status", "body", "run"], "A waiting caller got its answer.";
    TIMED_OUT = "Fact.Http.TimedOut", ["route", "runs"], "No answer came in time. The runs go on.";
    DEPLOYED = "Fact.Playbook.Deployed", ["name", "version", "yaml", "diff", "language", "file", "rollback_to", "credential"],
        "A version of a playbook was installed. `diff` is against the version before. A builder's `credential` bounds its runs.";
    PROPOSED = "Fact.Playbook.Proposed",
        ["name", "action", "base_version", "yaml", "diff", "rights", "backtest", "run_on_load", "rollback_to"],
        "A builder under review asked to `deploy`, `rollback` or `remove`. The fact's `seq` is the proposal's id.";
    ACCEPTED = "Fact.Playbook.Accepted", ["name", "proposal", "comment"], "A proposal was accepted. Its change follows.";
    REJECTED = "Fact.Playbook.Rejected", ["name", "errors", "file", "digest", "proposal"],
        "A playbook, a change beyond a grant, or a `proposal` was refused; nothing changed.";
    REMOVED = "Fact.Playbook.Removed", ["name", "version"], "A playbook was removed.";
    CREDENTIAL_ADDED = "Fact.Credential.Added", GRANT, "A scoped credential was made, with this grant.";
    CREDENTIAL_UPDATED = "Fact.Credential.Updated", GRANT, "A credential now has this grant. `changed` lists what differs.";
    CREDENTIAL_REVOKED = "Fact.Credential.Revoked", ["name", "suspended"], "A credential was revoked, which `suspended` these playbooks.";
    SECRET_WRITTEN = "Fact.Secret.Written", ["key", "digest"], "A secret was set. `digest` is keyed.";
    SECRET_REMOVED = "Fact.Secret.Removed", ["key"], "A secret was removed.";
    RUN_QUEUED = "Fact.Run.Queued", RUN_HEADER, "A run waits for its turn under `concurrency`.";
    RUN_STARTED = "Fact.Run.Started", RUN_HEADER,
        "A run began. `deployed` and `trigger` are the `seq` of its version and of the fact that set it off.";
    RUN_COMPLETED = "Fact.Run.Completed", ["run", "playbook"], "A run ended well.";
    RUN_FAILED = "Fact.Run.Failed", ["run", "playbook", "step", "kind", "error"], "A run failed. `error` is text.";
    RUN_CANCELLED = "Fact.Run.Cancelled", ["run", "playbook"], "A run was cancelled.";
    RUN_RESUMED = "Fact.Run.Resumed", ["run", "playbook"], "A failed run goes on from the step that failed.";
    RUN_SUPPRESSED = "Fact.Run.Suppressed", ["run", "playbook", "trigger", "ancestors"],
        "The loop guard kept a fact of `run` from starting `playbook`. It triggers nothing.";
    STEP_STARTED = "Fact.Step.Started", ["run", "step", "path", "attempt", "verb", "digest", "repeatable", "worker"],
        "A step is about to reach outside, here or on a `worker`. `digest` stands for its arguments.";
    STEP_WAITING = "Fact.Step.Waiting", ["run", "step", "path", "attempt", "verb", "digest", "wait", "deadline", "tool"],
        "A step waits for a time, a fact, a person, a worker or another run, or for the tools that its model has asked for.";
    STEP_COMPLETED = "Fact.Step.Completed",
        ["run", "step", "path", "attempt", "verb", "digest", "output", "reply", "sensitive"],
        "A step, or one item or round of it, gave its output.";
    STEP_FAILED = "Fact.Step.Failed", ["run", "step", "path", "attempt", "verb", "digest", "kind", "error", "retry_at"],
        "An attempt failed. With `retry_at`, another follows.";
    STEP_SKIPPED = "Fact.Step.Skipped", ["run", "step", "path"], "A step's `if` was false.";
    TOOL_CALLED = "Fact.Tool.Called", ["tool", "arguments", "run", "step", "path", "attempt", "verb", "digest", "repeatable", "worker"],
        "A meta-tool was called, or a model called a tool in `run`. Secret arguments are left out.";
    TOOL_RETURNED = "Fact.Tool.Returned", ["tool", "is_error", "run", "step", "path", "attempt", "output", "kind", "error", "retry_at"],
        "A tool answered. A model's tool has its `output` or its `error` here.";
    AUTH_FAILED = "Fact.Auth.Failed", ["address", "user", "listener", "route", "reason"],
        "A sign-in failed, or a route's `auth` refused a request. Only so many a second are recorded.";
    LOCKED_OUT = "Fact.Auth.LockedOut", ["address", "until"], "An address guessed the deploy password too often.";
    SIGNED_IN = "Fact.Auth.SignedIn", ["address", "with"], "Someone signed in to the console, `with` a `credential` or a `link`.";
    SIGNED_OUT = "Fact.Auth.SignedOut", ["address"], "Someone signed out of the console.";
    FIRED = "Fact.Schedule.Fired", ["scheduled_for", "playbook"], "A time of a playbook's `cron` or `every` has come.";
    APPROVAL_REQUESTED = "Fact.Approval.Requested", ["run", "playbook", "step", "path", "message", "approvers", "ask"],
        "A run waits for a person. `ask` is `text` if the answer is their comment.";
    APPROVAL_DECIDED = "Fact.Approval.Decided", ["run", "playbook", "step", "path", "approved", "by", "comment"],
        "A person approved or rejected.";
    PAGE_PUBLISHED = "Fact.Page.Published", ["name", "public", "html"], "A page was published at `/pages/{name}`.";
}

/// The start of users' own types.
pub const APP: &str = "Fact.App.";

/// Whether a fact of this type can be a run's first, which holds its header.
pub(crate) fn opens_run(kind: &str) -> bool {
    kind == RUN_STARTED || kind == RUN_QUEUED
}

/// Accepts only a type that a playbook or a client may emit.
pub fn check_app_type(kind: &str) -> Result<(), String> {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
    if kind.len() <= 200 && kind.strip_prefix(APP).is_some_and(|name| name.split('.').all(is_word)) {
        return Ok(());
    }
    let shown: String = kind.chars().take(80).collect();
    Err(format!(
        "{shown:?} cannot be emitted; a type is `Fact.App.` and then words joined by dots, as in Fact.App.Order.Paid"
    ))
}

/// The host's own types that a type or glob stands for, and whether it can match users' types too.
pub(crate) fn matching(glob: &str) -> (Vec<&'static Kind>, bool) {
    let known = ALL.iter().filter(|kind| factline_store::glob_matches(glob, kind.name)).collect();
    let open = match glob.split_once('*') {
        Some((prefix, _)) => prefix.starts_with(APP) || APP.starts_with(prefix),
        None => check_app_type(glob).is_ok(),
    };
    (known, open)
}

/// Accepts a type or glob that some fact can have.
pub fn check_event(glob: &str) -> Result<(), String> {
    match matching(glob) {
        (known, false) if known.is_empty() => {
            let near = crate::suggestion(glob, ALL.iter().map(|kind| kind.name));
            Err(format!("no fact has the type `{glob}` (your own types start with `{APP}`){near}"))
        }
        _ => Ok(()),
    }
}
