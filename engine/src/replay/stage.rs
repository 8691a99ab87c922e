//! The surroundings of a replayed run, in which its calls can reach nothing.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use factline_store::Log;
use jiff::Timestamp;
use uuid::Uuid;

use crate::{Call, Limits, Playbook, Secrets, Verbs};

/// What all the replays of one playbook share.
pub(super) struct Stage<'v> {
    pub verbs: &'v Verbs,
    pub blank: Call,
    deadline: Option<Instant>,
}

impl<'v> Stage<'v> {
    /// Its calls can reach no secret, no log and no other playbook.
    pub fn new(
        playbook: &Playbook,
        verbs: &'v Verbs,
        secrets: &Secrets,
        limits: Limits,
        deadline: Option<Instant>,
    ) -> Self {
        let nowhere: Arc<Path> = Path::new("").into();
        let blank = Call {
            run: Uuid::nil(),
            playbook: playbook.name.clone(),
            namespace: "local".into(),
            path: String::new(),
            attempt: 0,
            now: Timestamp::UNIX_EPOCH,
            workspace: nowhere.clone(),
            folder: nowhere,
            limits,
            secrets: secrets.without_values(playbook.secrets()),
            log: Log::absent(),
            turns: Vec::new(),
            servers: BTreeMap::new(),
            environment: Default::default(),
            attachments: Default::default(),
            playbooks: Default::default(),
            from_data: Vec::new(),
            bounds: Default::default(),
        };
        Self { verbs, blank, deadline }
    }

    pub fn limits(&self) -> &Limits {
        &self.blank.limits
    }

    pub fn is_out_of_time(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() > deadline)
    }
}
