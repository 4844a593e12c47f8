//! Just enough of CEL to run the CRDs' own rules with no API server. A test holds the rules to this subset.
//!
//! The crates for CEL bring a parser generator's runtime, which every node's daemon would keep in memory.

mod evaluate;
mod parse;

pub use self::parse::parse;

pub enum Expression {
    Literal(serde_json::Value),
    Variable(String),
    List(Vec<Expression>),
    Field(Box<Expression>, String),
    Index(Box<Expression>, Box<Expression>),
    /// `has(value.field)`.
    Has(Box<Expression>, String),
    Not(Box<Expression>),
    Binary(Box<Expression>, Operator, Box<Expression>),
    Conditional {
        condition: Box<Expression>,
        then: Box<Expression>,
        otherwise: Box<Expression>,
    },
    Size(Box<Expression>),
    Type(Box<Expression>),
    Matches(Box<Expression>, regex_lite::Regex),
    /// As in `list.all(variable, test)`.
    Loop {
        list: Box<Expression>,
        kind: Loop,
        variable: String,
        test: Box<Expression>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    Plus,
    StartsWith,
    EndsWith,
    Contains,
}

#[derive(Clone, Copy)]
pub enum Loop {
    All,
    Exists,
    ExistsOne,
    Filter,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rules_hold_or_fail_as_in_cel() {
        let value = json!({"a": "x/é", "n": 3, "list": [{"on": true}, {}], "namespace": "b"});
        for (rule, expected) in [
            ("has(self.a) && !has(self.b)", true),
            ("size(self.a) == 3 && self.list.size() < 3", true),
            (
                "self.a.startsWith('x') && self.a.endsWith(\"é\") && self.a.contains('/')",
                true,
            ),
            (r"self.a.matches('^x\\/') && self.a.matches(r'\w/')", true),
            ("self.n in [1, 2]", false),
            ("self.list[0].on && [1, 2][1] == 2", true),
            ("type(self.n) == int ? self.n >= 3 : false", true),
            ("(has(self.a) ? 1 : 0) + (has(self.n) ? 1 : 0) <= 1", false),
            ("true || false && false", true),
            ("self.list.all(item, has(item.on))", false),
            ("self.list.exists_one(item, has(item.on))", true),
            ("[has(self.a), has(self.b)].filter(x, x).size() == 1", true),
            ("self.__namespace__ != ''", true),
            // A missing field is an error, which fails the rule unless the other operand decides it.
            ("self.b == 1 || true", true),
            ("!(self.b == 1 && false)", true),
            ("self.b != 1", false),
        ] {
            assert_eq!(parse(rule).unwrap().holds_for(&value), expected, "{rule}");
        }
    }

    #[test]
    fn what_lies_outside_the_subset_is_not_guessed_at() {
        let deep = "(".repeat(1000);
        for rule in [
            "",
            "self.a +",
            "duration(self) > 1",
            "self.lowerAscii()",
            "a b",
            "'open",
            &deep,
        ] {
            assert!(parse(rule).is_none(), "{rule}");
        }
    }
}
