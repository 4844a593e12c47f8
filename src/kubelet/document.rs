//! One file of configuration: the base file or a snippet.

use std::io;

use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::{
    API_VERSION, KIND,
    fields::CONFIGURATION,
    schema::{Key, Type},
};
use crate::{
    base::{Content, Diagnostic, HostPath, Place},
    yaml::{self, Node, Repeats},
};

#[derive(Clone)]
pub struct Document {
    /// As the kubelet names it.
    pub path: HostPath,
    /// With links followed.
    pub physical: HostPath,
    /// Without `apiVersion` and `kind`. Empty if the file does not parse.
    pub settings: Value,
    /// Why the kubelet cannot load the file.
    pub fatal: Vec<Diagnostic>,
    /// Where a second document starts.
    pub surplus: Option<Place>,
    root: Option<Node>,
    whole: Place,
    /// It names a setting that may hold a secret, so no line of it is quoted.
    is_secret: bool,
}

impl Document {
    /// `name` stands for the file in messages. The kubelet lets a key repeat in its base file, but not in a snippet.
    pub fn new(
        name: &str,
        physical: HostPath,
        content: io::Result<Content>,
        repeats: Repeats,
    ) -> Self {
        let whole = Place::whole(name);
        let (path, settings) = (HostPath::clean(name), Value::Object(Map::new()));
        let is_secret = content.as_ref().is_ok_and(|bytes| names_secret(bytes));
        let mut document = Self {
            path,
            physical,
            settings,
            fatal: Vec::new(),
            surplus: None,
            root: None,
            whole,
            is_secret,
        };
        let faults = match content {
            Ok(bytes) => document
                .parse(name, &bytes, repeats)
                .unwrap_or_else(|fault| vec![fault]),
            Err(error) => vec![
                Diagnostic::error(format!("the file cannot be read: {error}")).at(&document.whole),
            ],
        };
        let stops = |fault: Diagnostic| Diagnostic {
            message: format!("the kubelet would not start: {}", fault.message),
            ..fault
        };
        document.fatal = faults.into_iter().map(stops).collect();
        let places = document
            .fatal
            .iter_mut()
            .flat_map(|fault| &mut fault.places)
            .chain(&mut document.surplus);
        places
            .filter(|_| is_secret)
            .for_each(|place| place.text = None);
        document
    }

    fn parse(
        &mut self,
        name: &str,
        bytes: &[u8],
        repeats: Repeats,
    ) -> Result<Vec<Diagnostic>, Diagnostic> {
        let header = format!("start the file with `apiVersion: {API_VERSION}` and `kind: {KIND}`");
        let mut documents = yaml::parse_all(name, bytes, repeats)?.into_iter();
        let Some(root) = documents.next().filter(|root| root.as_map().is_some()) else {
            let fault = Diagnostic::error("the file's first document is empty, or is not a map");
            return Err(fault.at(&self.whole).help(header));
        };
        self.surplus = documents
            .find(|node| !matches!(node.value, yaml::Value::Null))
            .map(|node| node.place);
        let mut faults = Vec::from_iter(
            self.dialect_fault(bytes)
                .filter(|_| repeats == Repeats::Never),
        );
        for (key, expected) in [("apiVersion", API_VERSION), ("kind", KIND)] {
            let found = root.get(key);
            if found.and_then(Node::as_str) != Some(expected) {
                let place = &found.unwrap_or(&root).place;
                faults.push(
                    Diagnostic::error(format!("`{key}` must be {expected}"))
                        .at(place)
                        .help(&header),
                );
            }
        }
        self.settings = root.to_json();
        if let Some(settings) = self.settings.as_object_mut() {
            settings.retain(|name, _| !matches!(name.as_str(), "apiVersion" | "kind"));
        }
        self.root = Some(root);
        Ok(faults)
    }

    /// What is good YAML, but not to the kubelet when it reads a snippet.
    fn dialect_fault(&self, bytes: &[u8]) -> Option<Diagnostic> {
        let at = |line: usize| Place {
            line: line.try_into().unwrap_or(u32::MAX),
            column: 1,
            ..self.whole.clone()
        };
        if bytes.trim_ascii_start().starts_with(b"{") {
            let error = serde_json::from_slice::<IgnoredAny>(bytes).err()?;
            let fault = Diagnostic::error(
                "a file that starts with `{` is read as JSON, and this is not JSON",
            );
            return Some(
                fault
                    .at(&at(error.line()))
                    .help("write it as JSON, or without the outer braces"),
            );
        }
        (1..)
            .zip(bytes.split(|byte| *byte == b'\n'))
            .find_map(|(number, line)| {
                let (cause, remedy) = match line {
                    [b'\t', ..] if matches!(line.trim_ascii(), [] | [b'#', ..]) => {
                        ("a line starts with a tab", "remove it")
                    }
                    _ if line.starts_with(b"%YAML 1.2") => {
                        ("only YAML 1.1 is read", "remove the line")
                    }
                    _ => return None,
                };
                Some(Diagnostic::error(cause).at(&at(number)).help(remedy))
            })
    }

    /// What the file says at `key`, in any case, or the null or other value that replaces what holds `key`.
    pub fn says(&self, key: &Key) -> Option<&Value> {
        let (mut value, mut kind) = (&self.settings, Some(CONFIGURATION));
        for part in key.parts() {
            let Value::Object(map) = value else { break };
            let field = kind.and_then(|kind: Type| kind.field(part));
            let alike = || {
                let is_it = |name| {
                    kind.and_then(|kind| kind.field_like(name))
                        .is_some_and(|like| like.name == part)
                };
                map.iter()
                    .find(|(name, _)| field.is_some() && is_it(name))
                    .map(|(_, value)| value)
            };
            (value, kind) = (map.get(part).or_else(alike)?, field.map(|field| field.kind));
        }
        Some(value)
    }

    /// The place of `key`, or of as much of it as the file has.
    pub fn place(&self, key: &Key) -> Place {
        let (mut node, mut place) = (self.root.as_ref(), &self.whole);
        for part in key.parts() {
            let found = match node.map(|node| &node.value) {
                Some(yaml::Value::Map(pairs)) => pairs
                    .iter()
                    .find(|(name, _)| name.name == *part)
                    .map(|(name, node)| (node, &name.place)),
                Some(yaml::Value::List(items)) => part
                    .parse()
                    .ok()
                    .and_then(|at: usize| items.get(at))
                    .map(|node| (node, &node.place)),
                _ => None,
            };
            let Some(found) = found else { break };
            (node, place) = (Some(found.0), found.1);
        }
        Place {
            text: place.text.clone().filter(|_| !self.is_secret),
            ..place.clone()
        }
    }
}

/// Whether `text` has `staticPodURL` or `staticPodURLHeader`. It need not parse, and may be misspelt or UTF-16.
pub fn names_secret(text: &[u8]) -> bool {
    let letters = text.iter().filter(|byte| byte.is_ascii_alphabetic());
    String::from_iter(letters.map(|byte| char::from(byte.to_ascii_lowercase())))
        .contains("staticpodurl")
}
