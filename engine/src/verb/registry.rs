//! The verbs that a host knows, with their types erased.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::{Answer, Call, Contract, Effect, Findings, Verb};
use crate::{Failure, FailureKind, Right, Template, from_value};

#[derive(Default, Clone)]
pub struct Verbs(BTreeMap<&'static str, Arc<Declared>>);

impl Verbs {
    pub fn add<V: Verb>(&mut self, verb: V) {
        self.0.insert(V::CONTRACT.name, Declared::new(verb));
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Declared>> {
        self.0.get(name)
    }

    /// Those that a playbook may name, in order.
    pub fn listed(&self) -> impl Iterator<Item = &Arc<Declared>> {
        self.0.values().filter(|verb| !verb.contract.hidden)
    }
}

pub struct Declared {
    pub contract: Contract,
    pub(crate) verb: Box<dyn AnyVerb>,
    schemas: OnceLock<(Value, Value)>,
}

impl Declared {
    fn new<V: Verb>(verb: V) -> Arc<Self> {
        Arc::new(Self { contract: V::CONTRACT, verb: Box::new(Arc::new(verb)), schemas: OnceLock::new() })
    }

    /// Holds the place of a misspelt verb, so that the rest of its playbook can still be checked.
    pub(crate) fn unknown() -> Arc<Self> {
        Self::new(Unknown)
    }

    pub(crate) fn is_unknown(&self) -> bool {
        self.contract.name == Unknown::CONTRACT.name
    }

    pub fn input_schema(&self) -> &Value {
        &self.schemas.get_or_init(|| self.verb.schemas()).0
    }

    pub fn output_schema(&self) -> &Value {
        &self.schemas.get_or_init(|| self.verb.schemas()).1
    }
}

impl std::fmt::Debug for Declared {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.contract.name)
    }
}

struct Unknown;

impl Verb for Unknown {
    type Input = Value;
    type Output = Value;
    const CONTRACT: Contract = Contract { replies: true, ..Contract::new("unknown", Effect::None, "", "") };

    async fn call(&self, _: Value, _: Call) -> Result<Answer, Failure> {
        Err(FailureKind::Internal.because("a playbook with an unknown verb was run"))
    }
}

/// A call whose arguments are accepted. Nothing happens until `answer` is polled.
pub(crate) struct Prepared {
    pub safe_to_repeat: bool,
    pub answer: BoxFuture<'static, Result<Answer, Failure>>,
}

pub(crate) trait AnyVerb: Send + Sync {
    fn schemas(&self) -> (Value, Value);
    fn accepts(&self, arguments: Value) -> Result<(), String>;
    fn prepare(&self, arguments: Value, call: Call) -> Result<Prepared, Failure>;
    fn check(&self, with: &Template, findings: &mut Findings);
    fn needs(&self, with: &Template) -> Vec<Right>;
    fn servers(&self, with: &Template) -> Vec<String>;
    fn stand_in(&self, with: &Template) -> Option<&'static str>;
}

impl<V: Verb> AnyVerb for Arc<V> {
    fn schemas(&self) -> (Value, Value) {
        (inline_schema::<V::Input>(), inline_schema::<V::Output>())
    }

    fn accepts(&self, arguments: Value) -> Result<(), String> {
        from_value::<V::Input>(arguments).map(drop)
    }

    fn prepare(&self, arguments: Value, call: Call) -> Result<Prepared, Failure> {
        let refused = |cause| FailureKind::Arguments.because(format!("{}: {cause}", V::CONTRACT.name));
        let input: V::Input = from_value(arguments).map_err(refused)?;
        let verb = self.clone();
        let safe_to_repeat = verb.safe_to_repeat(&input);
        let answer = async move {
            let answer = verb.call(input, call).await?;
            answer.try_map(serde_json::to_value).map_err(|error| FailureKind::Internal.because(error))
        };
        Ok(Prepared { safe_to_repeat, answer: answer.boxed() })
    }

    fn check(&self, with: &Template, findings: &mut Findings) {
        V::check(self, with, findings);
    }

    fn needs(&self, with: &Template) -> Vec<Right> {
        V::needs(self, with)
    }

    fn servers(&self, with: &Template) -> Vec<String> {
        V::servers(self, with)
    }

    fn stand_in(&self, with: &Template) -> Option<&'static str> {
        V::stand_in(self, with)
    }
}

/// A schema with no `$ref`, which is easier on models and on our own checks.
pub fn inline_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}
