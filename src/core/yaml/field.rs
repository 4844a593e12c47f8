//! Strict reading of a document. A fault is recorded and reading goes on, so that all are reported at once.

use std::time::Duration;

use super::{
    Element, Key, Value,
    shape::{Member, Role, Shape},
};
use crate::base::{self, Diagnostic, Diagnostics, text};

/// A value, and its path in the document for messages.
#[derive(Clone)]
pub struct Field<'a> {
    pub node: &'a Element,
    /// Such as `spec.files[2].mode`; empty for the document itself.
    path: String,
    /// Its declaration, if the document has one.
    shape: Option<&'static Shape>,
}

impl std::fmt::Display for Field<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.path.is_empty() {
            f.write_str("the document")
        } else {
            write!(f, "`{}`", self.path)
        }
    }
}

impl<'a> Field<'a> {
    pub fn document(node: &'a Element) -> Self {
        Self {
            node,
            path: String::new(),
            shape: None,
        }
    }

    /// Has the maps in this value checked against `shape`.
    pub(crate) fn declared_as(self, shape: Option<&'static Shape>) -> Self {
        Self { shape, ..self }
    }

    fn child(&self, key: &str, node: &'a Element) -> Self {
        Self {
            node,
            path: if self.path.is_empty() {
                key.to_owned()
            } else {
                [&self.path, ".", key].concat()
            },
            shape: self.shape.and_then(|shape| shape.member(key)),
        }
    }

    /// An error at this value: its name, then `predicate`.
    pub fn error(&self, predicate: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::error(format!("{self} {predicate}")).at(&self.node.place)
    }

    /// As `error`, for a warning.
    pub fn warning(&self, predicate: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::warning(format!("{self} {predicate}")).at(&self.node.place)
    }

    fn mismatch<T>(&self, wanted: &str, remedy: &str, found: &mut Diagnostics) -> Option<T> {
        found.push(
            self.error(format!("must be {wanted}, not {}", self.node.type_name()))
                .help(remedy),
        );
        None
    }

    pub fn string(&self, found: &mut Diagnostics) -> Option<&'a str> {
        self.node
            .as_str()
            .or_else(|| self.mismatch("a string", "write it as text in quotes", found))
    }

    pub fn boolean(&self, found: &mut Diagnostics) -> Option<bool> {
        match self.node.value {
            Value::Bool(flag) => Some(flag),
            _ => self.mismatch("a boolean", "write true or false, without quotes", found),
        }
    }

    /// A whole number from 0 to `most`.
    pub fn number(&self, most: u32, found: &mut Diagnostics) -> Option<u32> {
        let remedy = || format!("write a whole number from 0 to {most}, without quotes");
        let number = self
            .node
            .as_int()
            .or_else(|| self.mismatch("an integer", &remedy(), found))?;
        let number = u32::try_from(number).ok().filter(|number| *number <= most);
        if number.is_none() {
            found.push(self.error("is out of range").help(remedy()));
        }
        number
    }

    pub fn duration(&self, found: &mut Diagnostics) -> Option<Duration> {
        let remedy = "write a number and its unit, such as 90s, 1h30m or 1d";
        match &self.node.value {
            Value::Int(0) => Some(Duration::ZERO),
            Value::String(text) => {
                let fault = |cause| {
                    self.error(format!("is not a duration: {cause}"))
                        .help(remedy)
                };
                found.record(base::duration(text).map_err(fault))
            }
            _ => self.mismatch("a duration", remedy, found),
        }
    }

    /// The value that goes with this string in `choices`.
    pub fn one_of<T: Clone>(&self, choices: &[(&str, T)], found: &mut Diagnostics) -> Option<T> {
        let word = self.string(found)?;
        let choice = choices.iter().find(|(name, _)| *name == word);
        if choice.is_none() {
            let names = choices.iter().map(|(name, _)| *name);
            found.push(
                self.error(format!("cannot be `{}`", text::brief(word)))
                    .help(suggest(word, names)),
            );
        }
        choice.map(|(_, value)| value.clone())
    }

    /// The items; none if this is no list.
    pub fn list(&self, found: &mut Diagnostics) -> Vec<Self> {
        let Value::List(items) = &self.node.value else {
            return self
                .mismatch("a list", "start each item with `- `", found)
                .unwrap_or_default();
        };
        items
            .iter()
            .enumerate()
            .map(|(at, node)| Self {
                node,
                path: format!("{}[{at}]", self.path),
                shape: self.shape.and_then(Shape::item),
            })
            .collect()
    }

    /// A map with known keys. End its reading with `finish`.
    pub fn map(&self, found: &mut Diagnostics) -> Option<Fields<'a>> {
        let remedy = "write `key: value` lines, indented below it";
        let pairs = self
            .node
            .as_map()
            .or_else(|| self.mismatch("a map", remedy, found))?;
        Some(Fields {
            owner: self.clone(),
            pairs,
            asked: Vec::new(),
            tolerated: Vec::new(),
        })
    }

    /// A map with keys of the user's choosing.
    pub fn pairs(&self, found: &mut Diagnostics) -> Vec<(&'a str, Self)> {
        let pairs = self
            .map(found)
            .map(|fields| fields.pairs)
            .unwrap_or_default();
        pairs
            .iter()
            .map(|(key, node)| (key.name.as_str(), self.child(&text::brief(&key.name), node)))
            .collect()
    }
}

/// A map whose known keys are those that its shape declares, and those that were asked for.
pub struct Fields<'a> {
    owner: Field<'a>,
    pairs: &'a [(Key, Element)],
    asked: Vec<&'static str>,
    /// Keys that are accepted, but never suggested for a misspelt one.
    tolerated: Vec<&'static str>,
}

impl<'a> Fields<'a> {
    /// The value of `key`, unless it is absent or null.
    pub fn take(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.asked.push(key);
        let node = self
            .owner
            .node
            .get(key)
            .filter(|node| !matches!(node.value, Value::Null))?;
        Some(self.owner.child(key, node))
    }

    /// The value of `key`, unless it is absent or blank.
    pub fn filled(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.take(key).filter(|field| !field.node.is_blank())
    }

    /// The items of `key`; none if it is absent or blank.
    pub fn list(&mut self, key: &'static str, found: &mut Diagnostics) -> Vec<Field<'a>> {
        self.filled(key)
            .map(|field| field.list(found))
            .unwrap_or_default()
    }

    /// Accepts `keys` without reading them.
    pub fn tolerate(&mut self, keys: &[&'static str]) {
        self.tolerated.extend(keys);
    }

    pub fn require(&mut self, key: &'static str, found: &mut Diagnostics) -> Option<Field<'a>> {
        let field = self.take(key);
        if field.is_none() {
            found.push(
                self.owner
                    .error(format!("has no `{key}`"))
                    .help(format!("add `{key}`, with a value")),
            );
        }
        field
    }

    /// Reports every key that is unknown or refused.
    pub fn finish(self, found: &mut Diagnostics) {
        self.report(|_, _| true, found);
    }

    /// As `finish`, but lets a key with a blank value pass, unless it looks like a misspelling.
    pub fn finish_allowing_blanks(self, found: &mut Diagnostics) {
        self.report(
            |key, node| !node.is_blank() || text::closest(key, self.offered()).is_some(),
            found,
        );
    }

    fn members(&self) -> &'static [Member] {
        self.owner.shape.map_or(&[], |shape| &shape.members)
    }

    /// The keys that may be suggested for a misspelt one.
    fn offered(&self) -> impl Iterator<Item = &'static str> + Clone {
        let declared = self
            .members()
            .iter()
            .filter(|member| matches!(member.role, Role::Optional | Role::Required))
            .map(|member| member.name);
        let others = self
            .asked
            .iter()
            .copied()
            .filter(|key| self.members().iter().all(|member| member.name != *key));
        declared.chain(others)
    }

    fn knows(&self, key: &str) -> bool {
        let is_declared = |member: &Member| member.name == key && member.role != Role::OnlyInApi;
        self.members().iter().any(is_declared)
            || self.asked.contains(&key)
            || self.tolerated.contains(&key)
    }

    fn refusal(&self, member: &Member) -> Option<Diagnostic> {
        let Role::Refused { remedy } = member.role else {
            return None;
        };
        let (key, node) = self.pairs.iter().find(|(key, _)| key.name == member.name)?;
        if node.is_blank() || member.shape.lists(&node.to_json()) {
            return None;
        }
        let message = format!("{} is not supported", self.owner.child(member.name, node));
        Some(Diagnostic::error(message).at(&key.place).help(remedy))
    }

    fn report(&self, is_fault: impl Fn(&str, &Element) -> bool, found: &mut Diagnostics) {
        debug_assert_eq!(
            self.offered().find(|key| !self.asked.contains(key)),
            None,
            "a field of {} is declared, but never read",
            self.owner
        );
        found.extend(
            self.members()
                .iter()
                .filter_map(|member| self.refusal(member)),
        );
        let unknown =
            |(key, node): &&(Key, Element)| !self.knows(&key.name) && is_fault(&key.name, node);
        // One more than can be shown, so that the list says that it is cut short.
        for (key, node) in self
            .pairs
            .iter()
            .filter(unknown)
            .take(Diagnostics::MOST + 1)
        {
            let message = format!(
                "unknown field {}",
                self.owner.child(&text::brief(&key.name), node)
            );
            found.push(
                Diagnostic::error(message)
                    .at(&key.place)
                    .help(suggest(&key.name, self.offered())),
            );
        }
    }
}

fn suggest<'a>(word: &str, names: impl Iterator<Item = &'a str> + Clone) -> String {
    match text::closest(word, names.clone()) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("expected one of: {}", names.collect::<Vec<_>>().join(", ")),
    }
}
