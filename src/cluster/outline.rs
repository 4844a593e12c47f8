//! A rendering without its files' contents, and the edits between two renderings.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::LazyLock,
};

use mcfgd_core::{
    base::Content,
    model::{Body, Placeholders, Rendering},
};
use serde_json::{Value, json};

/// Enough of a rendering to compare it with another, and small enough to keep for every one.
#[derive(Default)]
pub struct Outline {
    /// Each file's contents are replaced by their digest.
    pub rendering: Rendering,
    /// Those of its templates.
    pub placeholders: Placeholders,
    parts: BTreeMap<String, Hashed>,
}

/// The renderings that the API server holds, by name.
pub type Outlines<'a> = BTreeMap<&'a str, &'a Outline>;

/// A node with no rendering, or with one that the API server does not hold, counts as having nothing.
pub fn or_nothing<'a>(outlines: &Outlines<'a>, name: Option<&str>) -> &'a Outline {
    static NOTHING: LazyLock<Outline> = LazyLock::new(Outline::default);
    name.and_then(|name| outlines.get(name).copied())
        .unwrap_or(&NOTHING)
}

/// One thing that a rendering asks for: a path, a policy, a patch and so on.
pub struct Part<T> {
    pub value: T,
    /// The objects that asked for it.
    objects: BTreeSet<String>,
}

type Hashed = Part<u64>;

impl Outline {
    pub fn new(mut rendering: Rendering) -> Self {
        rendering.withhold_secrets();
        let placeholders = rendering.placeholders();
        let digest = |content: &Content| Content::from(content.digest().short(32));
        for (_, entry) in rendering.entries_mut() {
            if let Body::File { contents, append } = &mut entry.body {
                *contents = contents.as_ref().map(digest);
                *append = digest(append);
            }
        }
        let hashed = |Part { value, objects }| Part {
            value: hash(&value),
            objects,
        };
        let parts = parts(&rendering).into_iter();
        Self {
            parts: parts.map(|(place, part)| (place, hashed(part))).collect(),
            placeholders,
            rendering,
        }
    }
}

/// By their place in the rendering, such as `entries /etc/motd` or `policies units a.service`. They are found in its
/// JSON, so that whatever a rendering comes to hold is among them.
pub fn parts(rendering: &Rendering) -> BTreeMap<String, Part<Value>> {
    let mut parts = BTreeMap::new();
    if let Value::Object(fields) = json!(rendering) {
        for (name, value) in fields {
            if !matches!(name.as_str(), "name" | "role" | "objects") {
                add_parts(name, value, &mut parts);
            }
        }
    }
    parts
}

/// A part is a value that has an `origin`, an item of a list, or a plain value.
fn add_parts(place: String, value: Value, parts: &mut BTreeMap<String, Part<Value>>) {
    match value {
        Value::Null => {}
        // A duration is one value, though its JSON has two fields.
        Value::Object(fields)
            if !fields.contains_key("origin") && !fields.contains_key("nanos") =>
        {
            for (name, value) in fields {
                add_parts(format!("{place} {name}"), value, parts);
            }
        }
        // An item's position differs from pool to pool, so its name or else its hash stands for its place.
        Value::Array(items) => {
            for item in items.into_iter().map(part) {
                let name = match item.value["name"].as_str() {
                    Some(name) => name.to_owned(),
                    None => format!("{:x}", hash(&item.value)),
                };
                parts.insert(format!("{place} {name}"), item);
            }
        }
        value => _ = parts.insert(place, part(value)),
    }
}

fn part(mut value: Value) -> Part<Value> {
    let mut objects = BTreeSet::new();
    if let Value::Object(fields) = &mut value {
        let origin = fields.remove("origin");
        let overrides = fields.remove("overrides").unwrap_or_default();
        let names = origin
            .iter()
            .chain(overrides.as_array().into_iter().flatten());
        objects.extend(names.filter_map(Value::as_str).map(str::to_owned));
    }
    Part { value, objects }
}

fn hash(value: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The parts that differ between renderings, each with what it becomes. `None` is a removal.
#[derive(Clone, Default)]
pub struct Edits<'a>(BTreeMap<&'a str, Option<&'a Hashed>>);

impl<'a> Edits<'a> {
    pub fn between(from: &'a Outline, to: &'a Outline) -> Self {
        let mut edits = BTreeMap::new();
        for place in from.parts.keys().chain(to.parts.keys()) {
            let new = to.parts.get(place);
            if !is_same(from.parts.get(place), new) {
                edits.insert(place.as_str(), new);
            }
        }
        Self(edits)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Both must lead to the same rendering.
    pub fn add(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// Drops the edits that `other` makes in just the same way.
    pub fn remove(&mut self, other: &Self) {
        self.0.retain(|place, part| !other.makes(place, *part));
    }

    /// Whether some edit is just the same in both.
    pub fn have_one_in_common(&self, other: &Self) -> bool {
        self.0.iter().any(|(place, part)| other.makes(place, *part))
    }

    /// As [`Self::have_one_in_common`], but it is enough that one object has a share in both results. That is so
    /// when a pool appends its own lines to a file that it inherits.
    pub fn overlap(&self, other: &Self) -> bool {
        let shares_an_object = |place: &str, ours: Option<&Hashed>| match (ours, other.0.get(place))
        {
            (Some(ours), Some(Some(theirs))) => !ours.objects.is_disjoint(&theirs.objects),
            _ => false,
        };
        self.have_one_in_common(other)
            || self
                .0
                .iter()
                .any(|(place, part)| shares_an_object(place, *part))
    }

    fn makes(&self, place: &str, part: Option<&Hashed>) -> bool {
        self.0.get(place).is_some_and(|ours| is_same(*ours, part))
    }
}

fn is_same(one: Option<&Hashed>, other: Option<&Hashed>) -> bool {
    one.map(|part| part.value) == other.map(|part| part.value)
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use mcfgd_core::{
        base::HostPath,
        model::{Action, Entry, Policy},
    };

    /// Each file is `NAME`, or `NAME=CONTENTS@OBJECT`.
    pub fn outline<'a>(files: impl IntoIterator<Item = &'a str>) -> Outline {
        let mut rendering = Rendering::default();
        for file in files {
            let (file, object) = file.split_once('@').unwrap_or((file, file));
            let (name, contents) = file.split_once('=').unwrap_or((file, ""));
            let body = json!({"file": {"contents": Content::from(contents), "append": ""}});
            let entry = json!({"body": body, "overwrite": true, "origin": object, "overrides": []});
            let entry: Entry = serde_json::from_value(entry).unwrap();
            rendering
                .entries
                .insert(HostPath::clean(&format!("/{name}")), entry.into());
        }
        Outline::new(rendering)
    }

    #[test]
    fn two_pools_share_an_edit_by_its_result_or_by_its_object() {
        for (case, one, other, expected) in [
            ("one object", "> a", "b > a b", true),
            ("a copy for each role", "> a=1@x", "> a=1@y", true),
            (
                "one object, with a different result",
                "> a=1@x",
                "> a=2@x",
                true,
            ),
            ("the same removal", "a >", "a b > b", true),
            (
                "the same path, for each its own",
                "> a=1@x",
                "> a=2@y",
                false,
            ),
            ("other paths", "> a", "> b", false),
            ("one has it already", "> a", "a > a b", false),
            ("a renamed object is no edit", "a@x > a@y", "> a@y", false),
        ] {
            let outlines = |text: &str| {
                Vec::from_iter(
                    text.split('>')
                        .map(|files| outline(files.split_whitespace())),
                )
            };
            let one = outlines(one);
            let other = outlines(other);
            let one = Edits::between(&one[0], &one[1]);
            let other = Edits::between(&other[0], &other[1]);
            assert_eq!(one.overlap(&other), expected, "{case}");
            assert_eq!(other.overlap(&one), expected, "{case}");
        }
    }

    #[test]
    fn each_policy_is_a_part_of_its_own() {
        let with_policies = |units: &[&str]| {
            let mut rendering = Rendering::default();
            for unit in units {
                let policy = Policy {
                    actions: vec![Action::Reboot],
                    origin: "cluster".to_owned().into(),
                };
                rendering.policies.units.insert(unit.to_string(), policy);
            }
            Outline::new(rendering)
        };
        let [none, a, b, both] = [&[][..], &["a"], &["b"], &["a", "b"]].map(with_policies);
        assert!(Edits::between(&none, &a).overlap(&Edits::between(&b, &both)));
        assert!(!Edits::between(&none, &a).overlap(&Edits::between(&a, &both)));
    }
}
