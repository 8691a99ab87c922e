//! A scripted model: the test says what it answers, and when. Hosted models cannot run in tests.

use std::thread::scope;

use serde_json::{Value, json};

use super::{Call, Outcome, Peer, model_shapes};

/// Speaks as OpenAI, Anthropic, Gemini or Ollama, by the request's path. Each answer counts 100 tokens in and 10 out.
pub struct Model(pub Peer);

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    OpenAi,
    Anthropic,
    Gemini,
    Ollama,
}

impl Model {
    pub fn new() -> Self {
        Self(Peer::new())
    }

    /// A playbook of one `llm.chat` step, `ask`, on this server. `with` is more of its arguments, in flow style.
    pub fn playbook(&self, model: &str, with: &str) -> String {
        let with = format!("{{model: '{model}', api_base: '{}v1', {with}}}", self.0.url());
        format!("name: ask\nsteps:\n  - id: ask\n    run: llm.chat\n    with: {with}\n")
    }

    /// Runs `command` while `script` answers it.
    pub fn during(&self, command: impl FnOnce() -> Outcome + Send, script: impl FnOnce()) -> Outcome {
        scope(|threads| {
            let command = threads.spawn(command);
            script();
            let outcome = command.join().unwrap();
            self.0.assert_not_called();
            outcome
        })
    }

    /// Waits for the next request, and insists on its provider's documented shape.
    #[track_caller]
    pub fn asked(&self) -> Asked {
        let call = self.0.accept();
        let body = call.json();
        let target = call.head[0].strip_prefix("POST ").and_then(|rest| rest.split(' ').next()).expect("a POST");
        let (dialect, check): (_, fn(&Call, &Value)) = match target {
            "/v1/chat/completions" => (Dialect::OpenAi, model_shapes::openai),
            "/v1/messages" => (Dialect::Anthropic, model_shapes::anthropic),
            "/api/chat" => (Dialect::Ollama, model_shapes::ollama),
            _ if target.ends_with(":generateContent") => (Dialect::Gemini, model_shapes::gemini),
            _ => panic!("no provider serves {target}"),
        };
        assert_eq!(call.header("content-type"), Some("application/json"));
        check(&call, &body);
        Asked { call, body, dialect }
    }
}

pub struct Asked {
    pub call: Call,
    pub body: Value,
    dialect: Dialect,
}

impl Asked {
    /// What the model has been told of all its tool calls, in order.
    pub fn results(&self) -> Vec<String> {
        let all = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let (list, parts, pointer) = match self.dialect {
            Dialect::OpenAi | Dialect::Ollama => ("messages", None, "/content"),
            Dialect::Anthropic => ("messages", Some("content"), "/content"),
            Dialect::Gemini => ("contents", Some("parts"), "/functionResponse/response/content"),
        };
        let holders = all(&self.body[list]).into_iter().flat_map(|message| match parts {
            Some(parts) => all(&message[parts]),
            None => Vec::from_iter((message["role"] == "tool").then_some(message)),
        });
        holders.filter_map(|holder| Some(holder.pointer(pointer)?.as_str()?.to_owned())).collect()
    }

    pub fn say(self, text: &str) {
        self.answer(text, &[]);
    }

    /// Calls tools, each by name with its arguments. In OpenAI's shape, text is sent as the arguments' raw JSON.
    pub fn use_tools(self, calls: &[(&str, Value)]) {
        self.answer("", calls);
    }

    fn answer(self, text: &str, calls: &[(&str, Value)]) {
        let earlier = self.results().len();
        let each = |shape: &dyn Fn(String, &str, &Value) -> Value| -> Vec<Value> {
            let numbered = calls.iter().zip(earlier..);
            numbered.map(|((name, arguments), number)| shape(format!("call_{number}"), name, arguments)).collect()
        };
        let body = match self.dialect {
            Dialect::OpenAi => {
                let calls = each(&|id, name, arguments| {
                    let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
                    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
                });
                let (message, reason) = match calls.is_empty() {
                    true => (json!({"role": "assistant", "content": text}), "stop"),
                    false => (json!({"role": "assistant", "content": null, "tool_calls": calls}), "tool_calls"),
                };
                json!({
                    "choices": [{"index": 0, "message": message, "finish_reason": reason}],
                    "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
                })
            }
            Dialect::Anthropic => {
                let thought = json!({"type": "thinking", "thinking": "Hm.", "signature": model_shapes::SIGNATURE});
                let calls =
                    each(&|id, name, input| json!({"type": "tool_use", "id": id, "name": name, "input": input}));
                let (content, reason) = match calls.is_empty() {
                    true => (vec![json!({"type": "text", "text": text})], "end_turn"),
                    false => ([vec![thought], calls].concat(), "tool_use"),
                };
                json!({"content": content, "stop_reason": reason, "usage": {"input_tokens": 100, "output_tokens": 10}})
            }
            Dialect::Gemini => {
                let mut parts = each(&|_, name, args| json!({"functionCall": {"name": name, "args": args}}));
                match parts.first_mut() {
                    Some(first) => first["thoughtSignature"] = model_shapes::SIGNATURE.into(),
                    None => parts.push(json!({"text": text})),
                }
                json!({
                    "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
                    "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110},
                })
            }
            Dialect::Ollama => {
                let calls = each(&|_, name, arguments| json!({"function": {"name": name, "arguments": arguments}}));
                let message = json!({"role": "assistant", "content": text, "tool_calls": calls});
                json!({"message": message, "done_reason": "stop", "prompt_eval_count": 100, "eval_count": 10})
            }
        };
        self.call.answer(200, body);
    }
}
