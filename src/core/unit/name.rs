//! Unit names: `prefix.type`, the template `prefix@.type` and its instance `prefix@instance.type`.

use std::fmt;

const LONGEST_NAME: usize = 255;

/// Each type of unit, with its own section if it has one.
pub const TYPES: [(&str, Option<&str>); 11] = [
    ("service", Some("Service")),
    ("socket", Some("Socket")),
    ("mount", Some("Mount")),
    ("automount", Some("Automount")),
    ("swap", Some("Swap")),
    ("timer", Some("Timer")),
    ("path", Some("Path")),
    ("slice", Some("Slice")),
    ("scope", Some("Scope")),
    ("target", None),
    ("device", None),
];

/// Accepts a unit name with its type suffix. The error is the cause.
pub fn check_name(name: &str) -> Result<(), String> {
    Name::parse(name).map(drop).map_err(str::to_owned)
}

pub fn is_type(text: &str) -> bool {
    TYPES.iter().any(|(suffix, _)| *suffix == text)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name<'a> {
    pub prefix: &'a str,
    /// Empty in a template.
    pub instance: Option<&'a str>,
    pub suffix: &'a str,
}

impl<'a> Name<'a> {
    pub fn parse(name: &'a str) -> Result<Self, &'static str> {
        let (stem, suffix) = name
            .rsplit_once('.')
            .filter(|(_, suffix)| is_type(suffix))
            .ok_or("it does not end in a unit type such as `.service`")?;
        let (prefix, instance) = stem
            .split_once('@')
            .map_or((stem, None), |(prefix, rest)| (prefix, Some(rest)));
        if name.len() > LONGEST_NAME {
            Err("it is longer than 255 bytes")
        } else if !stem
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ":-_.\\@".contains(c))
        {
            Err("it has a character other than ASCII letters, digits and `:-_.\\@`")
        } else if prefix.is_empty() {
            Err("it has nothing before its type or its `@`")
        } else {
            Ok(Self {
                prefix,
                instance,
                suffix,
            })
        }
    }

    /// The template that this name is an instance of.
    pub fn template(self) -> Option<Self> {
        self.real_instance().map(|_| Self {
            instance: Some(""),
            ..self
        })
    }

    /// This name, with the instance of `other` if it is a template.
    pub fn instantiated_like(self, other: Self) -> Self {
        match (self.instance, other.instance) {
            (Some(""), Some(_)) => Self {
                instance: other.instance,
                ..self
            },
            _ => self,
        }
    }

    fn real_instance(self) -> Option<&'a str> {
        self.instance.filter(|instance| !instance.is_empty())
    }

    /// The names whose `.d` folders apply to this one, most specific first: `a-b@c`, `a-b@`, `a-`, `a-@c`, `a-@`.
    pub fn family(self) -> Vec<String> {
        let mut family = Vec::new();
        self.add_family(&mut family);
        family
    }

    fn add_family(self, family: &mut Vec<String>) {
        let text = self.to_string();
        if family.contains(&text) {
            return;
        }
        family.push(text);
        if let Some(template) = self.template() {
            template.add_family(family);
        }
        let trimmed = self.prefix.strip_suffix('-').unwrap_or(self.prefix);
        if let Some(prefix) = trimmed
            .rfind('-')
            .filter(|dash| *dash > 0)
            .and_then(|dash| trimmed.get(..=dash))
        {
            Self {
                prefix,
                instance: self.real_instance(),
                ..self
            }
            .add_family(family);
        }
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.instance {
            Some(instance) => write!(f, "{}@{instance}.{}", self.prefix, self.suffix),
            None => write!(f, "{}.{}", self.prefix, self.suffix),
        }
    }
}
