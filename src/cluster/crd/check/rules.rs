//! Runs a schema's CEL rules with no API server.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use cel::{Context, Env, ExecutionError, Program, Value, extractors::This};
use mcfgd_core::{
    base::Diagnostic,
    yaml::{self, Element},
};
use regex_lite::Regex;

pub struct Rules {
    functions: Context<'static, 'static>,
    /// By their text.
    programs: BTreeMap<String, Program>,
}

impl Rules {
    pub fn compile(rules: &[&str]) -> Result<Self, Diagnostic> {
        let env = Arc::new(Env::stdlib());
        let mut programs = BTreeMap::new();
        for rule in rules {
            programs.insert((*rule).to_owned(), env.compile(rule).map_err(own_fault)?);
        }
        let mut functions = Context::with_env(env);
        functions
            .add_function("matches", matches)
            .map_err(own_fault)?;
        Ok(Self {
            functions,
            programs,
        })
    }

    /// As in the API server, a rule that ends in an error does not hold.
    pub fn holds(&self, rule: &str, node: &Element) -> bool {
        let mut scope = self.functions.new_inner_scope();
        scope.add_variable_from_value("self", value(node));
        self.programs
            .get(rule)
            .is_some_and(|program| program.execute(&scope) == Ok(Value::Bool(true)))
    }
}

fn own_fault(cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("the rules of the CRDs do not compile: {cause}"))
        .help("this is a fault in mcfgd: please report it")
}

/// The crate's own `matches` would bring a second engine for regular expressions, with its Unicode tables.
fn matches(This(text): This<Arc<String>>, pattern: Arc<String>) -> Result<bool, ExecutionError> {
    let pattern =
        Regex::new(&pattern).map_err(|cause| ExecutionError::function_error("matches", cause))?;
    Ok(pattern.is_match(&text))
}

/// As the API server sees it: integers are signed, and a field that is null is absent.
fn value(node: &Element) -> Value {
    match &node.value {
        yaml::Value::Null => Value::Null,
        yaml::Value::Bool(flag) => Value::Bool(*flag),
        yaml::Value::Int(number) => {
            i64::try_from(*number).map_or(Value::Float(*number as f64), Value::Int)
        }
        yaml::Value::Float(number) => Value::Float(*number),
        yaml::Value::String(text) => text.as_str().into(),
        yaml::Value::List(items) => Vec::from_iter(items.iter().map(value)).into(),
        yaml::Value::Map(pairs) => pairs
            .iter()
            .filter(|(_, node)| !matches!(node.value, yaml::Value::Null))
            .map(|(key, node)| (key.name.as_str(), value(node)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rules_hold_or_fail_as_in_the_api_server() {
        let value = json!({"a": "x/é", "b": null, "n": 3, "list": [{"on": true}, {}]});
        let value = Element::from_json("test", &value);
        for (rule, expected) in [
            ("has(self.a) && !has(self.b)", true),
            ("size(self.a) == 3 && self.list.size() < 3", true),
            (r"self.a.matches('^x\\/') && self.a.matches(r'\w/')", true),
            ("self.a.matches('^/')", false),
            ("self.n in [1, 2]", false),
            ("self.n in [1, 3]", true),
            ("type(self.n) == int ? self.n >= 3 : false", true),
            ("type(self.a) == int", false),
            ("self.list.all(item, has(item.on))", false),
            ("self.list.exists_one(item, has(item.on))", true),
            // A missing field is an error, which fails the rule unless the other operand decides it.
            ("self.b == 1 || true", true),
            ("!(self.b == 1 && false)", true),
            ("self.b != 1", false),
        ] {
            let rules = Rules::compile(&[rule]).unwrap();
            assert_eq!(rules.holds(rule, &value), expected, "{rule}");
        }
    }
}
