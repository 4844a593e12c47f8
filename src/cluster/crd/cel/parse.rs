//! From the text of a rule to an [`Expression`], by recursive descent.

use regex_lite::Regex;

use super::{Expression, Loop, Operator};

/// Bounds the depth of the recursion, here and in the evaluation.
const LONGEST_RULE: usize = 600;

/// From the operators that bind least to those that bind most. A symbol comes before those that it starts with.
const LEVELS: [&[(&str, Operator)]; 4] = [
    &[("||", Operator::Or)],
    &[("&&", Operator::And)],
    &[
        ("==", Operator::Equal),
        ("!=", Operator::NotEqual),
        ("<=", Operator::LessOrEqual),
        (">=", Operator::GreaterOrEqual),
        ("<", Operator::Less),
        (">", Operator::Greater),
        ("in ", Operator::In),
    ],
    &[("+", Operator::Plus)],
];

/// `None` for text that is not in the subset.
pub fn parse(rule: &str) -> Option<Expression> {
    if rule.len() > LONGEST_RULE {
        return None;
    }
    let mut parser = Parser { rest: rule };
    let expression = parser.expression()?;
    parser.rest.trim().is_empty().then_some(expression)
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// Takes `symbol` if it comes next.
    fn take(&mut self, symbol: &str) -> Option<()> {
        self.rest = self.rest.trim_start().strip_prefix(symbol)?;
        Some(())
    }

    fn word(&mut self) -> Option<&'a str> {
        let text = self.rest.trim_start();
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.rest = rest;
        (!word.is_empty()).then_some(word)
    }

    fn expression(&mut self) -> Option<Expression> {
        let condition = self.binary(&LEVELS)?;
        if self.take("?").is_none() {
            return Some(condition);
        }
        let then = self.until(":")?;
        Some(Expression::Conditional {
            condition: condition.into(),
            then: then.into(),
            otherwise: self.expression()?.into(),
        })
    }

    /// An expression, and then `end`.
    fn until(&mut self, end: &str) -> Option<Expression> {
        let expression = self.expression()?;
        self.take(end)?;
        Some(expression)
    }

    fn binary(&mut self, levels: &[&[(&str, Operator)]]) -> Option<Expression> {
        let Some((level, tighter)) = levels.split_first() else {
            return self.unary();
        };
        let mut left = self.binary(tighter)?;
        while let Some((_, operator)) = level.iter().find(|(symbol, _)| self.take(symbol).is_some())
        {
            left = Expression::Binary(left.into(), *operator, self.binary(tighter)?.into());
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<Expression> {
        if self.take("!").is_some() {
            return Some(Expression::Not(self.unary()?.into()));
        }
        let mut value = self.primary()?;
        loop {
            if self.take("[").is_some() {
                value = Expression::Index(value.into(), self.until("]")?.into());
                continue;
            }
            if self.take(".").is_none() {
                return Some(value);
            }
            let name = self.word()?;
            value = match self.take("(") {
                Some(()) => self.method(value.into(), name)?,
                // Kubernetes writes a field that is one of CEL's keywords as `__namespace__`.
                None => Expression::Field(value.into(), name.trim_matches('_').to_owned()),
            };
        }
    }

    fn method(&mut self, value: Box<Expression>, name: &str) -> Option<Expression> {
        let call = match name {
            "size" => Expression::Size(value),
            "matches" => Expression::Matches(value, Regex::new(&self.string()?).ok()?),
            "startsWith" => {
                Expression::Binary(value, Operator::StartsWith, self.expression()?.into())
            }
            "endsWith" => Expression::Binary(value, Operator::EndsWith, self.expression()?.into()),
            "contains" => Expression::Binary(value, Operator::Contains, self.expression()?.into()),
            "all" => self.loop_over(value, Loop::All)?,
            "exists" => self.loop_over(value, Loop::Exists)?,
            "exists_one" => self.loop_over(value, Loop::ExistsOne)?,
            "filter" => self.loop_over(value, Loop::Filter)?,
            _ => return None,
        };
        self.take(")")?;
        Some(call)
    }

    fn loop_over(&mut self, list: Box<Expression>, kind: Loop) -> Option<Expression> {
        let variable = self.word()?.to_owned();
        self.take(",")?;
        Some(Expression::Loop {
            list,
            kind,
            variable,
            test: self.expression()?.into(),
        })
    }

    fn primary(&mut self) -> Option<Expression> {
        if self.take("(").is_some() {
            return self.until(")");
        }
        if self.take("[").is_some() {
            return self.list();
        }
        if let Some(text) = self.string() {
            return Some(Expression::Literal(text.into()));
        }
        let word = self.word()?;
        if self.take("(").is_some() {
            return match (word, self.until(")")?) {
                ("has", Expression::Field(value, name)) => Some(Expression::Has(value, name)),
                ("size", value) => Some(Expression::Size(value.into())),
                ("type", value) => Some(Expression::Type(value.into())),
                _ => None,
            };
        }
        Some(match word {
            // A type stands for its name, which is also what `type()` gives.
            "int" | "string" => Expression::Literal(word.into()),
            // Numbers, `true` and `false` are written as in JSON.
            _ => match word.parse() {
                Ok(value) => Expression::Literal(value),
                Err(_) => Expression::Variable(word.to_owned()),
            },
        })
    }

    fn list(&mut self) -> Option<Expression> {
        let mut items = vec![self.expression()?];
        while self.take(",").is_some() {
            items.push(self.expression()?);
        }
        self.take("]")?;
        Some(Expression::List(items))
    }

    /// Takes nothing unless a whole string comes next.
    fn string(&mut self) -> Option<String> {
        let text = self.rest.trim_start();
        let is_raw = text.starts_with('r');
        let mut chars = text.strip_prefix('r').unwrap_or(text).chars();
        let quote = chars.next().filter(|c| matches!(c, '\'' | '"'))?;
        let mut string = String::new();
        loop {
            match chars.next()? {
                c if c == quote => break,
                '\\' if !is_raw => string.push(match chars.next()? {
                    'n' => '\n',
                    'r' => '\r',
                    c @ ('\\' | '\'' | '"') => c,
                    _ => return None,
                }),
                c => string.push(c),
            }
        }
        self.rest = chars.as_str();
        Some(string)
    }
}
