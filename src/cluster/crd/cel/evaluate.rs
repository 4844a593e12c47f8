//! The value of an [`Expression`]. `None` stands for CEL's errors, such as reading a field that is not set.

use std::borrow::Cow;

use serde_json::Value;

use super::{Expression, Loop, Operator};

/// A variable, and those of the scopes around it.
struct Scope<'a> {
    name: &'a str,
    value: &'a Value,
    outer: Option<&'a Scope<'a>>,
}

impl<'a> Scope<'a> {
    fn get(&self, name: &str) -> Option<&'a Value> {
        if self.name == name {
            return Some(self.value);
        }
        self.outer?.get(name)
    }
}

impl Expression {
    /// Whether the rule is true with `value` as `self`. An error fails it, as it does in the API server.
    pub fn holds_for(&self, value: &Value) -> bool {
        let scope = Scope {
            name: "self",
            value,
            outer: None,
        };
        self.truth(&scope) == Some(true)
    }

    fn truth(&self, scope: &Scope) -> Option<bool> {
        self.value(scope)?.as_bool()
    }

    fn value<'a>(&'a self, scope: &Scope<'a>) -> Option<Cow<'a, Value>> {
        let value = match self {
            Self::Literal(value) => return Some(Cow::Borrowed(value)),
            Self::Variable(name) => return scope.get(name).map(Cow::Borrowed),
            Self::Field(value, name) => match value.value(scope)? {
                Cow::Borrowed(value) => return value.get(name).map(Cow::Borrowed),
                Cow::Owned(value) => value.get(name)?.clone(),
            },
            Self::Conditional {
                condition,
                then,
                otherwise,
            } => {
                let chosen = if condition.truth(scope)? {
                    then
                } else {
                    otherwise
                };
                return chosen.value(scope);
            }
            Self::List(items) => {
                let values = items
                    .iter()
                    .map(|item| Some(item.value(scope)?.into_owned()));
                values.collect::<Option<_>>()?
            }
            Self::Index(list, index) => {
                let index = usize::try_from(index.value(scope)?.as_u64()?).ok()?;
                list.value(scope)?.get(index)?.clone()
            }
            Self::Has(value, name) => value.value(scope)?.as_object()?.contains_key(name).into(),
            Self::Not(value) => (!value.truth(scope)?).into(),
            Self::Binary(left, Operator::Or, right) => {
                any([left, right].map(|side| side.truth(scope)))?.into()
            }
            Self::Binary(left, Operator::And, right) => {
                all([left, right].map(|side| side.truth(scope)))?.into()
            }
            Self::Binary(left, operator, right) => {
                apply(*operator, &*left.value(scope)?, &*right.value(scope)?)?
            }
            Self::Size(value) => size(&*value.value(scope)?)?.into(),
            Self::Type(value) => match &*value.value(scope)? {
                Value::Number(_) => "int".into(),
                Value::String(_) => "string".into(),
                _ => return None,
            },
            Self::Matches(value, pattern) => pattern.is_match(value.value(scope)?.as_str()?).into(),
            Self::Loop {
                list,
                kind,
                variable,
                test,
            } => {
                let test = |value: &Value| {
                    test.truth(&Scope {
                        name: variable,
                        value,
                        outer: Some(scope),
                    })
                };
                run_loop(*kind, list.value(scope)?.as_array()?, test)?
            }
        };
        Some(Cow::Owned(value))
    }
}

/// One true operand decides, even if another is an error.
fn any(operands: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let mut result = Some(false);
    for operand in operands {
        match operand {
            Some(true) => return Some(true),
            Some(false) => {}
            None => result = None,
        }
    }
    result
}

fn all(operands: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let negated = operands.into_iter().map(|operand| Some(!operand?));
    Some(!any(negated)?)
}

fn apply(operator: Operator, left: &Value, right: &Value) -> Option<Value> {
    let truth = match operator {
        Operator::Plus => return Some(left.as_i64()?.checked_add(right.as_i64()?)?.into()),
        Operator::Or => left.as_bool()? || right.as_bool()?,
        Operator::And => left.as_bool()? && right.as_bool()?,
        Operator::Equal => left == right,
        Operator::NotEqual => left != right,
        Operator::Less => left.as_i64()? < right.as_i64()?,
        Operator::LessOrEqual => left.as_i64()? <= right.as_i64()?,
        Operator::Greater => left.as_i64()? > right.as_i64()?,
        Operator::GreaterOrEqual => left.as_i64()? >= right.as_i64()?,
        Operator::In => right.as_array()?.contains(left),
        Operator::StartsWith => left.as_str()?.starts_with(right.as_str()?),
        Operator::EndsWith => left.as_str()?.ends_with(right.as_str()?),
        Operator::Contains => left.as_str()?.contains(right.as_str()?),
    };
    Some(truth.into())
}

fn size(value: &Value) -> Option<usize> {
    match value {
        Value::String(text) => Some(text.chars().count()),
        Value::Array(items) => Some(items.len()),
        Value::Object(fields) => Some(fields.len()),
        _ => None,
    }
}

fn run_loop(kind: Loop, items: &[Value], test: impl Fn(&Value) -> Option<bool>) -> Option<Value> {
    let passing = || {
        let mut passing = Vec::new();
        for item in items {
            if test(item)? {
                passing.push(item.clone());
            }
        }
        Some(passing)
    };
    Some(match kind {
        Loop::All => all(items.iter().map(&test))?.into(),
        Loop::Exists => any(items.iter().map(&test))?.into(),
        Loop::ExistsOne => (passing()?.len() == 1).into(),
        Loop::Filter => passing()?.into(),
    })
}
