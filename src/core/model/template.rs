//! `contents.template`: text with placeholders, and the values that one node has for them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use super::GROUP;
use crate::base::{Digest, text::is_terminal_control};

/// A node's values travel in one of its annotations, which all together hold 256 KiB.
const LONGEST_VALUE: usize = 4096;
/// A prefix, a slash and a name.
const LONGEST_KEY: usize = 253 + 1 + 63;
const TAG_DIGITS: usize = 16;
const OPEN: &str = "{{";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Placeholder {
    Name,
    Ip,
    Label(String),
    Annotation(String),
}

pub type Placeholders = BTreeSet<Placeholder>;

impl Placeholder {
    /// From what stands between the braces.
    fn parse(text: &str) -> Result<Self, &'static str> {
        let key_in = |map: &str| unquoted(text.strip_prefix(map)?.strip_suffix(']')?.trim());
        let is_key = |key: &str| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
            (1..=LONGEST_KEY).contains(&key.len()) && key.chars().all(is_allowed)
        };
        match (text, key_in("node.labels["), key_in("node.annotations[")) {
            ("node.name", ..) => Ok(Self::Name),
            ("node.ip", ..) => Ok(Self::Ip),
            (_, Some(key), _) | (_, _, Some(key)) if !is_key(key) => {
                Err("a key that no label or annotation can have")
            }
            (_, Some(key), _) => Ok(Self::Label(key.to_owned())),
            // Each change of the file would change the annotation in turn.
            (_, _, Some(key)) if key.starts_with(GROUP) => Err("one of mcfgd's own annotations"),
            (_, _, Some(key)) => Ok(Self::Annotation(key.to_owned())),
            _ => Err("an unknown placeholder"),
        }
    }

    /// For "it has no …".
    fn describe(&self) -> String {
        match self {
            Self::Name => "name".to_owned(),
            Self::Ip => "IP address".to_owned(),
            Self::Label(key) => format!("label {key}"),
            Self::Annotation(key) => format!("annotation {key}"),
        }
    }
}

fn unquoted(text: &str) -> Option<&str> {
    let within = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    within('"').or_else(|| within('\''))
}

impl fmt::Display for Placeholder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name => f.write_str("node.name"),
            Self::Ip => f.write_str("node.ip"),
            Self::Label(key) => write!(f, "node.labels[\"{key}\"]"),
            Self::Annotation(key) => write!(f, "node.annotations[\"{key}\"]"),
        }
    }
}

impl From<Placeholder> for String {
    fn from(placeholder: Placeholder) -> Self {
        placeholder.to_string()
    }
}

impl TryFrom<String> for Placeholder {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text)
    }
}

/// It does not quote the template, which may be private.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("has {what} in its line {line}")]
pub struct TemplateError {
    line: usize,
    what: &'static str,
}

/// Stretches of text, each with the placeholder that follows it.
pub struct Template<'a>(Vec<(&'a str, Option<Placeholder>)>);

impl<'a> Template<'a> {
    pub fn parse(text: &'a str) -> Result<Self, TemplateError> {
        let mut pieces = Vec::new();
        let mut rest = text;
        while let Some(first) = rest.find(OPEN) {
            let fault = |what| TemplateError {
                line: text[..text.len() - rest.len() + first]
                    .matches('\n')
                    .count()
                    + 1,
                what,
            };
            // Of three braces, the first belongs to the text.
            let inside = rest[first..].trim_start_matches('{');
            let before = &rest[..rest.len() - inside.len() - OPEN.len()];
            let (inside, after) = inside
                .split_once("}}")
                .filter(|(inside, _)| !inside.contains('\n'))
                .ok_or_else(|| fault("`{{` with no `}}`"))?;
            if unquoted(inside.trim()) == Some(OPEN) {
                pieces.extend([(before, None), (OPEN, None)]);
            } else {
                let placeholder = Placeholder::parse(inside.trim()).map_err(fault)?;
                pieces.push((before, Some(placeholder)));
            }
            rest = after;
        }
        pieces.push((rest, None));
        Ok(Self(pieces))
    }

    pub fn placeholders(self) -> impl Iterator<Item = Placeholder> {
        self.0
            .into_iter()
            .filter_map(|(_, placeholder)| placeholder)
    }

    /// The parts of the result, in order. `values` must come from [`NodeValues::pick`].
    pub fn fill(&self, values: &'a NodeValues) -> Vec<&'a str> {
        let value = |placeholder: &Option<Placeholder>| {
            let value = placeholder.as_ref().and_then(|key| values.0.get(key));
            value.map_or("", String::as_str)
        };
        let pieces = self.0.iter();
        pieces
            .flat_map(|(text, placeholder)| [*text, value(placeholder)])
            .collect()
    }
}

/// What one node has for some placeholders.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeValues(pub BTreeMap<Placeholder, String>);

impl NodeValues {
    /// From a Node's annotation. What cannot be read counts as no values.
    pub fn read(json: Option<&str>) -> Self {
        json.and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default()
    }

    /// For checks that have no node.
    pub fn samples(wanted: &Placeholders) -> Self {
        let sample = |placeholder: &Placeholder| match placeholder {
            Placeholder::Name => "node1",
            Placeholder::Ip => "192.0.2.1",
            Placeholder::Label(_) | Placeholder::Annotation(_) => "1",
        };
        let pairs = wanted.iter().map(|key| (key.clone(), sample(key).into()));
        Self(pairs.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Leaves out the values that are not `wanted`.
    pub fn only(mut self, wanted: &Placeholders) -> Self {
        self.0.retain(|placeholder, _| wanted.contains(placeholder));
        self
    }

    /// Adds those of `others` that it lacks.
    pub fn or(self, mut others: Self) -> Self {
        others.0.extend(self.0);
        others
    }

    /// Exactly the `wanted` values. The error completes a sentence that starts with the node's name.
    pub fn pick(&self, wanted: &Placeholders) -> Result<Self, String> {
        let is_unsafe = |c: char| is_terminal_control(c) || "\t\u{2028}\u{2029}".contains(c);
        let pick = |key: &Placeholder| match self.0.get(key) {
            None => Err(format!("has no {}", key.describe())),
            Some(value) if value.contains(is_unsafe) => Err(format!(
                "has a line break or a control character in its {}",
                key.describe()
            )),
            Some(value) if value.len() > LONGEST_VALUE => Err(format!(
                "has more than {LONGEST_VALUE} bytes in its {}",
                key.describe()
            )),
            Some(value) => Ok((key.clone(), value.clone())),
        };
        wanted.iter().map(pick).collect::<Result<_, _>>().map(Self)
    }

    /// Tells these values from others. Nodes and the controller compare it across releases, so it must not change.
    pub fn tag(&self) -> Option<String> {
        let line = |(placeholder, value)| format!("{placeholder}={value}\n");
        let lines = String::from_iter(self.0.iter().map(line));
        (!self.is_empty()).then(|| Digest::of(lines.as_bytes()).short(TAG_DIGITS).to_owned())
    }

    /// What a node calls `rendering` once these values are filled in.
    pub fn config_name(&self, rendering: &str) -> String {
        match self.tag() {
            Some(tag) => format!("{rendering}+{tag}"),
            None => rendering.to_owned(),
        }
    }
}

/// The inverse of [`NodeValues::config_name`]: the rendering's name, and the values' tag.
pub fn split_config_name(config: &str) -> (&str, Option<&str>) {
    match config.split_once('+') {
        Some((rendering, tag)) => (rendering, Some(tag)),
        None => (config, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(text: &str, rack: &str) -> Result<String, String> {
        let parse = || Template::parse(text).map_err(|error| error.to_string());
        let values = NodeValues(BTreeMap::from([
            (Placeholder::Name, "a".to_owned()),
            (Placeholder::Label("x.io/rack".to_owned()), rack.to_owned()),
        ]));
        let values = values.pick(&parse()?.placeholders().collect())?;
        Ok(parse()?.fill(&values).concat())
    }

    #[test]
    fn placeholders_are_filled_in_once() {
        for (text, expected) in [
            ("é{{node.name}} {{ node.name }}}}", "éa a}}"),
            ("{{{ node.name }}}", "{a}"),
            ("{{ node.labels['x.io/rack'] }}", "{{ node.name }}"),
            (r#"{{ "{{" }} .Go }}"#, "{{ .Go }}"),
        ] {
            assert_eq!(fill(text, "{{ node.name }}").as_deref(), Ok(expected));
        }
    }

    #[test]
    fn what_cannot_be_filled_in_is_refused() {
        const RACK: &str = r#"{{ node.labels["x.io/rack"] }}"#;
        for (text, rack, words) in [
            ("\n{{ node.nmae }}", "", "unknown placeholder in its line 2"),
            ("{{ node.name\n}}", "", "with no `}}` in its line 1"),
            (r#"{{ node.labels[""] }}"#, "", "a key that no label"),
            (
                r#"{{ node.annotations["machineconfiguration.alauda.io/state"] }}"#,
                "",
                "mcfgd's own",
            ),
            ("{{ node.ip }}", "", "has no IP address"),
            (RACK, "a\nb", "line break"),
            (RACK, "a\u{2028}", "line break"),
            (RACK, "\u{1b}[0m", "control character"),
            (RACK, &"a".repeat(5000), "more than 4096 bytes"),
        ] {
            let error = fill(text, rack).unwrap_err();
            assert!(error.contains(words), "{text}: {error}");
        }
    }

    #[test]
    fn values_keep_their_tag_through_an_annotation() {
        let values = NodeValues::samples(&[Placeholder::Label("a".into())].into());
        let read = NodeValues::read(Some(&serde_json::json!(values).to_string()));
        let name = read.config_name("r");
        assert_eq!(split_config_name(&name), ("r", values.tag().as_deref()));
        assert_eq!(NodeValues::read(Some("{")).config_name("r"), "r");
    }
}
