//! `trigger` and `tool`.

use serde_json::{Map, Value, json};

use super::grammar::TriggerKeys;
use super::problems::Problems;
use super::{Tool, Trigger};
use crate::expr::Condition;
use crate::kinds;
use crate::pattern::Pattern;

const PLACE: &str = "trigger";
const METHODS: [&str; 8] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "MCP"];

pub(super) fn read(written: &Value, problems: &mut Problems) -> Trigger {
    let keys: TriggerKeys = problems.keys(PLACE, "", written);
    let events: Vec<String> = keys.event.map(Vec::from).unwrap_or_default();
    if events.is_empty() && written.is_object() {
        problems.error(PLACE, "needs an `event`, such as `event: Fact.Http.Received`");
    }
    for event in &events {
        problems.accept(PLACE, "event", kinds::check_event(event));
    }

    let pattern = Pattern::new(events, &keys.filter.unwrap_or_default());
    let is_request = pattern.events == [kinds::RECEIVED];
    for (path, values) in &pattern.filter {
        let key = format!("filter.{path}");
        if values.is_empty() {
            problems.error(PLACE, format!("{key}: an empty list matches nothing; list the values to accept"));
        }
        for value in values {
            let verdict = match path.as_str() {
                _ if value.contains("${") => Err("a filter holds plain values; put expressions in `if`".into()),
                "route" if is_request => check_route(value),
                "method" if is_request && !METHODS.contains(&value.as_str()) => {
                    Err(format!("no request has the method `{value}`{}", crate::suggestion(value, METHODS)))
                }
                _ => Ok(()),
            };
            problems.accept(PLACE, &key, verdict);
        }
    }
    let condition = keys.condition.and_then(|written| problems.accept(PLACE, "if", Condition::parse(&written)));
    Trigger { pattern, condition, max_depth: keys.max_depth.map_or(1, |depth| usize::from(depth).max(1)) }
}

pub(super) fn read_tool(written: &Value, problems: &mut Problems) -> Tool {
    let tool: Tool = problems.keys("tool", "", written);
    if let Some(schema) = &tool.input_schema {
        problems.accept("tool", "input_schema", compile_input_schema(schema));
    }
    tool
}

/// A tool is a route of its own name that only MCP calls reach.
pub(super) fn of_tool(name: &str) -> Trigger {
    let filter = Map::from_iter([("route".into(), json!(name)), ("method".into(), json!("MCP"))]);
    Trigger { pattern: Pattern::new(vec![kinds::RECEIVED.into()], &filter), condition: None, max_depth: 1 }
}

pub fn check_route(route: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    if route.len() <= 128 && route.starts_with(|c: char| c.is_ascii_alphanumeric()) && route.chars().all(allowed) {
        return Ok(());
    }
    Err(format!("{route:?} is not a route; write only the name after /in/, in letters, digits, `-`, `_` and `.`"))
}

/// A tool's schema as a validator. It follows no `$ref` to a file or a URL.
pub fn compile_input_schema(schema: &Map<String, Value>) -> Result<jsonschema::Validator, String> {
    if schema.get("type").is_some_and(|kind| kind != "object") {
        return Err("a tool's arguments are an object; write `type: object` and list them under `properties`".into());
    }
    jsonschema::validator_for(&schema.clone().into()).map_err(|error| format!("not a valid JSON Schema: {error}"))
}
