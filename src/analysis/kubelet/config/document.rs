//! One file of configuration: the base file or a snippet.

use std::io;

use mcfgd_core::{
    base::{Content, Diagnostic, HostPath, Place},
    yaml::{self, Element, Repeats},
};
use serde::{Serialize, de::IgnoredAny};
use serde_json::{Map, Value};

use crate::kubelet::schema::{fields::CONFIGURATION, key::Key, secrets::names_secret, types::Type};

const API_VERSION: &str = "kubelet.config.k8s.io/v1beta1";
pub const KIND: &str = "KubeletConfiguration";

#[derive(Clone)]
pub struct Document {
    /// As the kubelet names it.
    pub path: HostPath,
    /// With links followed.
    pub physical: HostPath,
    /// Without `apiVersion` and `kind`. Empty if the file does not parse.
    pub settings: Value,
    /// Why the kubelet cannot load the file.
    pub load_errors: Vec<Diagnostic>,
    /// Where a second document starts.
    pub second_document: Option<Place>,
    root: Option<Element>,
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
        let path = HostPath::clean(name);
        let settings = Value::Object(Map::new());
        let is_secret = content.as_ref().is_ok_and(|bytes| names_secret(bytes));
        let mut document = Self {
            path,
            physical,
            settings,
            load_errors: Vec::new(),
            second_document: None,
            root: None,
            whole,
            is_secret,
        };
        let errors = match content {
            Ok(bytes) => document
                .parse(name, &bytes, repeats)
                .unwrap_or_else(|error| vec![error]),
            Err(error) => vec![
                Diagnostic::error(format!("the file cannot be read: {error}")).at(&document.whole),
            ],
        };
        let stops = |error: Diagnostic| Diagnostic {
            message: format!("the kubelet would not start: {}", error.message),
            ..error
        };
        document.load_errors = errors.into_iter().map(stops).collect();
        let places = document
            .load_errors
            .iter_mut()
            .flat_map(|error| &mut error.places)
            .chain(&mut document.second_document);
        if is_secret {
            for place in places {
                place.text = None;
            }
        }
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
            let error = Diagnostic::error("the file's first document is empty, or is not a map");
            return Err(error.at(&self.whole).help(header));
        };
        self.second_document = documents
            .find(|node| !matches!(node.value, yaml::Value::Null))
            .map(|node| node.place);
        let mut errors = Vec::new();
        if repeats == Repeats::Never {
            errors.extend(self.unsupported_syntax(bytes));
        }
        for (key, expected) in [("apiVersion", API_VERSION), ("kind", KIND)] {
            let found = root.get(key);
            if found.and_then(Element::as_str) != Some(expected) {
                let place = &found.unwrap_or(&root).place;
                errors.push(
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
        Ok(errors)
    }

    /// What is good YAML, but not to the kubelet when it reads a snippet.
    fn unsupported_syntax(&self, bytes: &[u8]) -> Option<Diagnostic> {
        let at = |line: usize| Place {
            line: line.try_into().unwrap_or(u32::MAX),
            column: 1,
            ..self.whole.clone()
        };
        if bytes.trim_ascii_start().starts_with(b"{") {
            let line = serde_json::from_slice::<IgnoredAny>(bytes).err()?.line();
            let error = Diagnostic::error(
                "a file that starts with `{` is read as JSON, and this is not JSON",
            );
            return Some(
                error
                    .at(&at(line))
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

    /// The value that the file gives `key`, in any letter case. If the file replaces a map above the key, say with
    /// a null, it is that value.
    pub(crate) fn value_at(&self, key: &Key) -> Option<&Value> {
        let mut value = &self.settings;
        let mut kind = Some(CONFIGURATION);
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
            value = map.get(part).or_else(alike)?;
            kind = field.map(|field| field.kind);
        }
        Some(value)
    }

    /// The place of `key`, or of as much of it as the file has.
    pub fn place(&self, key: &Key) -> Place {
        let mut node = self.root.as_ref();
        let mut place = &self.whole;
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
            let Some((inner, inner_place)) = found else {
                break;
            };
            node = Some(inner);
            place = inner_place;
        }
        let mut place = place.clone();
        if self.is_secret {
            place.text = None;
        }
        place
    }
}

/// A snippet with these settings, as YAML.
pub fn snippet_text(settings: Value) -> Result<String, Diagnostic> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Snippet {
        api_version: &'static str,
        kind: &'static str,
        #[serde(flatten)]
        settings: Value,
    }
    yaml::to_string(&Snippet {
        api_version: API_VERSION,
        kind: KIND,
        settings,
    })
}
