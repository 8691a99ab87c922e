//! The host's own log lines, on standard error.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Deserialize;
use tracing::Level;
use tracing_subscriber::filter::{Targets, dynamic_filter_fn};
use tracing_subscriber::prelude::*;

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogSettings {
    format: Format,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Text,
    Json,
}

impl LogSettings {
    pub fn apply(&self) {
        IS_JSON.store(self.format == Format::Json, Ordering::Relaxed);
    }
}

/// Libraries log requests and URLs, which can hold secrets, so only our own crates are heard.
pub fn start(is_host: bool) {
    let own = if is_host { Level::INFO } else { Level::WARN };
    let targets = Targets::new().with_target("factline", own).with_target("factline_verbs", Level::INFO);
    let text = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal());
    let json = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).json().flatten_event(true);
    let (text, json) =
        (text.with_target(false).log_internal_errors(false), json.with_target(false).log_internal_errors(false));
    tracing_subscriber::registry()
        .with(text.with_filter(dynamic_filter_fn(|_, _| !IS_JSON.load(Ordering::Relaxed))))
        .with(json.with_filter(dynamic_filter_fn(|_, _| IS_JSON.load(Ordering::Relaxed))))
        .with(targets)
        .init();
}
