//! A verb's further calls: the tools that a model asks for, and what came of them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Period;

/// One answer that is not the step's last. The engine records it, makes its calls side by side, and
/// then calls the verb again with all turns so far.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// What the verb wants to have back, such as the model's words and their cost.
    pub note: Value,
    pub calls: Vec<ToolCall>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// The model's own name for this call.
    pub id: String,
    /// The name and the arguments, as the model gave them.
    pub tool: String,
    pub arguments: Value,
    pub work: Work,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    /// Any verb, a hidden one too. `with` is data: it is never evaluated, and holds no secret.
    Run { verb: String, with: Value, timeout: Option<Period> },
    /// Nothing is done, and this is the call's error.
    Refuse(String),
}

/// A turn with the output or the error text of each of its calls.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PastTurn {
    pub turn: Arc<Turn>,
    pub results: Vec<Result<Arc<Value>, String>>,
}
