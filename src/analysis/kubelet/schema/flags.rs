//! The kubelet's flags, and the settings that they override.

use mcfgd_core::base::{
    HostPath,
    text::{brief, closest},
};
use serde_json::{Value, json};

use super::{
    fields::CONFIGURATION,
    go,
    key::Key,
    types::{Field, Type},
};
use crate::kubelet::{
    discovery::version::{EXPECTED, Release},
    startup::problem::{Consequence, Problem, is_typo},
};

/// Flags that take a value and have no field.
const PLAIN: &str = "application-metrics-count-limit boot-id-file bootstrap-kubeconfig cert-dir cloud-config \
    cloud-provider config config-dir container-hints containerd containerd-namespace event-storage-age-limit \
    event-storage-event-limit experimental-mounter-path global-housekeeping-interval hostname-override \
    housekeeping-interval image-credential-provider-bin-dir image-credential-provider-config kubeconfig lock-file \
    machine-id-file maximum-dead-containers maximum-dead-containers-per-container minimum-container-ttl-duration \
    node-ip node-labels pod-infra-container-image root-dir runtime-cgroups storage-driver-buffer-duration \
    storage-driver-db storage-driver-host storage-driver-password storage-driver-table storage-driver-user";
/// Flags that need no value and have no field.
const SWITCHES: &str = "enable-load-reader exit-on-lock-contention experimental-allocatable-ignore-eviction help \
    keep-terminated-pod-volumes log-cadvisor-usage register-schedulable seccomp-default storage-driver-secure version";
/// Flags that have been removed, each with the first release that lacks it.
const REMOVED: [(&str, Release); 4] = [
    ("keep-terminated-pod-volumes", 31),
    ("cloud-config", 34),
    ("register-schedulable", 34),
    ("pod-infra-container-image", 35),
];
/// Its value may be a secret, so it has no `Debug`.
#[derive(Clone)]
pub struct Flag {
    /// With no dashes before it.
    pub name: String,
    pub value: String,
    /// The unit file, drop-in or environment file that gave it.
    pub file: HostPath,
}

/// What one or more uses of a flag make of a setting.
#[derive(Clone)]
pub struct Override {
    pub key: Key,
    pub value: Value,
    pub flag: Flag,
}

/// The flags in order. A word that is no flag becomes one with an empty name.
pub fn parse<'a>(mut words: impl Iterator<Item = (&'a String, &'a HostPath)>) -> Vec<Flag> {
    let mut flags = Vec::new();
    let fields = with_fields();
    while let Some((word, file)) = words.next() {
        let (name, value) = match (word.strip_prefix("--"), word.strip_prefix("-v")) {
            (Some(""), _) => continue,
            (Some(long), _) => long
                .split_once('=')
                .map_or((long, None), |(name, value)| (name, Some(value))),
            (_, Some(level)) => (
                "v",
                (!level.is_empty()).then(|| level.trim_start_matches('=')),
            ),
            _ => ("", Some(word.as_str())),
        };
        let name = name.replace('_', "-");
        let takes_value = match fields.iter().find(|(_, field)| field.flag == name) {
            Some((_, field)) => !matches!(field.kind, Type::Bool),
            None => PLAIN.split(' ').any(|plain| plain == name),
        };
        let value = match value {
            Some(value) => value.to_owned(),
            None if takes_value => words
                .next()
                .map(|(word, _)| word.clone())
                .unwrap_or_default(),
            None => "true".to_owned(),
        };
        flags.push(Flag {
            name,
            value,
            file: file.clone(),
        });
    }
    flags
}

/// The value of the last use of a flag; `None` if there is none, or if that is empty.
pub fn last<'a>(flags: &'a [Flag], name: &str) -> Option<&'a str> {
    let flag = flags.iter().rfind(|flag| flag.name == name)?;
    Some(flag.value.as_str()).filter(|value| !value.is_empty())
}

/// Every field that has a flag.
pub fn with_fields() -> Vec<(Key, &'static Field)> {
    fn below(key: &Key, kind: Type) -> Vec<(Key, &'static Field)> {
        let own_or_inner = |field: &'static Field| match field.flag {
            "" => below(&key.join(field.name), field.kind),
            _ => vec![(key.join(field.name), field)],
        };
        kind.fields().iter().flat_map(own_or_inner).collect()
    }
    below(&Key::default(), CONFIGURATION)
}

/// A flag replaces the files' whole value, but several uses of one for a list or a map add up.
pub fn overrides(flags: &[Flag]) -> Vec<Override> {
    let of_field = |(key, field): (Key, &Field)| {
        let mut sum = Value::Null;
        let mut last = None;
        for flag in flags.iter().filter(|flag| flag.name == field.flag) {
            let Some(value) = value(field, &flag.value) else {
                continue;
            };
            // Taints are the one list that a later use replaces.
            sum = if field.flag == "register-with-taints" {
                value
            } else {
                add(sum, value)
            };
            last = Some(flag);
        }
        Some(Override {
            key,
            value: sum,
            flag: last?.clone(),
        })
    };
    with_fields().into_iter().filter_map(of_field).collect()
}

fn add(earlier: Value, later: Value) -> Value {
    match (earlier, later) {
        (Value::Array(first), Value::Array(second)) => first.into_iter().chain(second).collect(),
        (Value::Object(mut first), Value::Object(second)) => {
            for (name, value) in second {
                let slot = first.entry(name).or_insert(Value::Null);
                *slot = add(slot.take(), value);
            }
            Value::Object(first)
        }
        (_, later) => later,
    }
}

/// Why the kubelet would refuse `flag` itself, whatever the other settings.
pub fn check(flag: &Flag, release: Release) -> Option<Problem> {
    let fields = with_fields();
    let name = flag.name.as_str();
    let shown = brief(&flag.name);
    let problem = |consequence, cause, remedy: &str| {
        Some(Problem::new(consequence, Vec::new(), cause, remedy))
    };
    let known = || {
        PLAIN
            .split(' ')
            .chain(SWITCHES.split(' '))
            .chain(fields.iter().map(|(_, field)| field.flag))
    };
    let field = fields
        .iter()
        .map(|(_, field)| field)
        .find(|field| field.flag == name);
    let is_removed = REMOVED
        .iter()
        .any(|(removed, since)| *removed == name && release >= *since);
    if name.is_empty() {
        problem(
            Consequence::Stops,
            "its command line has a word that is no flag".into(),
            "write each flag as --name=value",
        )
    } else if is_removed || field.is_some_and(|field| field.since > release) {
        problem(
            Consequence::Stops,
            format!("this release has no flag `--{shown}`"),
            "remove it",
        )
    } else if !known().any(|known| known == name) {
        // Distributions add flags of their own, so only a near miss is sure to be wrong.
        match closest(name, known()).filter(|near| is_typo(name, near)) {
            Some(near) if EXPECTED.contains(&release) => problem(
                Consequence::Stops,
                format!("it has no flag `--{shown}`"),
                &format!("did you mean `--{near}`?"),
            ),
            _ => problem(
                Consequence::Uncertain,
                format!(
                    "mcfgd does not know the flag `--{shown}`, which stops a kubelet that lacks it"
                ),
                "look for it in `kubelet --help`",
            ),
        }
    } else if field.is_some_and(|field| value(field, &flag.value).is_none()) {
        problem(
            Consequence::Stops,
            format!("it cannot read the value of `--{shown}`"),
            "`kubelet --help` gives the form",
        )
    } else {
        None
    }
}

fn value(field: &Field, text: &str) -> Option<Value> {
    let items = || text.split(',').filter(|item| !item.is_empty());
    match (field.flag, field.kind) {
        ("eviction-hard" | "eviction-soft", _) => pairs(text, '<', |value| Some(value.into())),
        ("feature-gates", _) => pairs(text, '=', |value| go::boolean(value).map(Value::from)),
        ("manifest-url-header", _) => items().try_fold(json!({}), |sum, item| {
            Some(add(sum, pairs(item, ':', |value| Some(json!([value])))?))
        }),
        ("register-with-taints", _) => items().map(taint).collect(),
        ("reserved-memory", _) => text
            .split(';')
            .filter(|item| !item.is_empty())
            .map(reservation)
            .collect(),
        ("vmodule", _) => items().map(module_level).collect(),
        (_, Type::Map(..)) => pairs(text, '=', |value| Some(value.into())),

        (_, Type::List(_)) => Some(items().map(|item| item.trim_matches('"')).collect()),
        (_, Type::Bool) => go::boolean(text).map(Value::from),
        (_, Type::Int { .. }) => go::integer(text).map(Value::from),
        (_, Type::Duration(_) | Type::DurationOrNanos) => {
            go::duration(text).map(|nanos| go::duration_text(nanos).into())
        }
        _ => Some(text.into()),
    }
}

/// `a=1,b=2` as a map.
fn pairs(text: &str, separator: char, value: fn(&str) -> Option<Value>) -> Option<Value> {
    let pair = |item: &str| {
        let (name, text) = item.split_once(separator)?;
        Some((name.trim().to_owned(), value(text.trim())?))
    };
    text.split(',')
        .filter(|item| !item.is_empty())
        .map(pair)
        .collect()
}

/// `key=value:Effect`, of which only the key is needed.
fn taint(text: &str) -> Option<Value> {
    let (pair, effect) = text.split_once(':').unwrap_or((text, ""));
    match pair.split_once('=') {
        Some(_) if effect.is_empty() => None,
        Some((key, value)) if !value.is_empty() => {
            Some(json!({"key": key, "value": value, "effect": effect}))
        }
        _ => Some(json!({"key": pair.trim_end_matches('='), "effect": effect})),
    }
}

/// `0:memory=1Gi,hugepages-2Mi=2Mi`.
fn reservation(text: &str) -> Option<Value> {
    let (node, limits) = text.split_once(':')?;
    Some(
        json!({"numaNode": node.parse::<i32>().ok()?, "limits": pairs(limits, '=', |value| Some(value.into()))?}),
    )
}

/// `pattern=3`.
fn module_level(text: &str) -> Option<Value> {
    let (pattern, level) = text.split_once('=')?;
    Some(json!({"filePattern": pattern, "verbosity": level.parse::<u32>().ok()?}))
}
