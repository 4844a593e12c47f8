//! Merges the defaults, the base file, snippets and flags as the kubelet does.

use serde_json::{Value, json};

use super::{
    decode::{decode, fill, is_zero},
    document::Document,
    effective::Config,
    merge_before_1_32,
};
use crate::kubelet::{
    discovery::version::Release,
    schema::{fields::CONFIGURATION, flags::Override, go::CpuSet, key::Key, types::Type},
    startup::gates,
};

/// Relative paths under these keys of the base file start from the file's folder.
const PATH_KEYS: [&str; 5] = [
    "staticPodPath",
    "authentication.x509.clientCAFile",
    "tlsCertFile",
    "tlsPrivateKeyFile",
    "resolvConf",
];

#[derive(Clone)]
pub enum Base {
    /// The kubelet has no `--config`.
    None,
    /// Its file is not there, or there is no telling which it is.
    Unknown,
    File(Box<Document>),
}

/// What a configuration is made of, from weakest to strongest.
#[derive(Clone)]
pub struct Layers {
    pub base: Base,
    /// `None` without `--config-dir`, which differs from an empty folder.
    pub snippets: Option<Vec<Document>>,
    pub overrides: Vec<Override>,
    /// The flag `--experimental-allocatable-ignore-eviction`, which has no field to override.
    pub allocatable_ignores_eviction: bool,
}

/// The layer that decides a key's value.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Default,
    Base(&'a Document),
    Snippet(&'a Document),
    Flag(&'a Override),
}

impl Layers {
    pub fn snippets(&self) -> &[Document] {
        self.snippets.as_deref().unwrap_or_default()
    }

    pub(crate) fn base_file(&self) -> Option<&Document> {
        if let Base::File(base) = &self.base {
            Some(base)
        } else {
            None
        }
    }

    /// The base file, then the snippets.
    pub fn files(&self) -> impl Iterator<Item = &Document> {
        self.base_file().into_iter().chain(self.snippets())
    }

    /// The strongest layer that names `key`, also if it only resets it.
    pub fn source(&self, key: &Key) -> Source<'_> {
        let names = |flag: &&Override| match flag.key.top() {
            "featureGates" => key.get(&flag.key.wrap(flag.value.clone())).is_some(),
            _ => flag.key.overlaps(key),
        };
        let flag = self.overrides.iter().find(names).map(Source::Flag);
        let snippet = || {
            self.snippets()
                .iter()
                .rfind(|snippet| snippet.value_at(key).is_some())
                .map(Source::Snippet)
        };
        let base = || {
            self.base_file()
                .filter(|base| key.get(&base.settings).is_some())
                .map(Source::Base)
        };
        flag.or_else(snippet)
            .or_else(base)
            .unwrap_or(Source::Default)
    }

    pub fn merge(&self, release: Release) -> Config {
        let flag_gates = self
            .overrides
            .iter()
            .find(|flag| flag.key.top() == "featureGates")
            .map(|flag| &flag.value);
        let mut config = Config {
            values: self.base_values(release),
            release,
            interim_gates: Vec::from_iter(flag_gates.cloned()),
            allocatable_ignores_eviction: self.allocatable_ignores_eviction,
        };
        add_defaults(&mut config, flag_gates);
        let takes_thresholds =
            config.get("evictionHard").is_null() || config.is("mergeDefaultEvictionSettings");
        if takes_thresholds && !matches!(self.base, Base::None) {
            let mut thresholds = default_thresholds(release);
            json_patch::merge(
                &mut thresholds,
                config.values.get("evictionHard").unwrap_or(&json!({})),
            );
            config.set(&Key::parse("evictionHard"), thresholds);
        }
        if let Some(snippets) = &self.snippets {
            // The kubelet goes through JSON here, which leaves out what is empty.
            for key in ["enforceNodeAllocatable", "evictionHard"].map(Key::parse) {
                if key
                    .kind()
                    .zip(key.get(&config.values))
                    .is_some_and(|(kind, value)| is_zero(kind, value))
                {
                    config.set(&key, Value::Null);
                }
            }
            for snippet in snippets {
                json_patch::merge(
                    &mut config.values,
                    &merge_before_1_32::effective(&snippet.settings, release),
                );
            }
            config.values = decode(CONFIGURATION, &config.values, Type::field_like, release);
            add_defaults(&mut config, flag_gates);
        }
        // The kubelet resets `splitStream` when it defines the flag for it, even if that flag is not given.
        for format in ["text", "json"] {
            let key = Key::parse("logging.options")
                .join(format)
                .join("splitStream");
            if key.get(&config.values).is_some() {
                config.set(&key, Value::Null);
            }
        }
        for Override { key, value, .. } in &self.overrides {
            if key.top() != "featureGates" {
                config.set(key, Value::Null);
            }
            config.set(key, value.clone());
        }
        count_reserved_cpus(&mut config);
        config
    }

    fn base_values(&self, release: Release) -> Value {
        let base = match &self.base {
            Base::File(base) => base,
            Base::Unknown => return json!({}),
            Base::None => {
                let authentication =
                    json!({"anonymous": {"enabled": true}, "webhook": {"enabled": false}});
                return json!({"authentication": authentication, "authorization": {"mode": "AlwaysAllow"}, "readOnlyPort": 10255});
            }
        };
        let mut values = decode(CONFIGURATION, &base.settings, Type::field, release);
        for key in PATH_KEYS.map(Key::parse) {
            let path = key.get(&values).and_then(Value::as_str);
            if let Some(relative) = path.filter(|path| !path.is_empty() && !path.starts_with('/')) {
                let patch = key.wrap(base.path.parent().join(relative).as_str().into());
                json_patch::merge(&mut values, &patch);
            }
        }
        values
    }
}

fn default_thresholds(release: Release) -> Value {
    let mut thresholds = json!({
        "memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%", "imagefs.available": "15%",
    });
    if release >= 30 {
        thresholds["imagefs.inodesFree"] = "5%".into();
    }
    thresholds
}

fn add_defaults(config: &mut Config, flag_gates: Option<&Value>) {
    let mut gates = flag_gates.cloned().unwrap_or_else(|| json!({}));
    json_patch::merge(
        &mut gates,
        config.values.get("featureGates").unwrap_or(&json!({})),
    );
    let release = config.release;
    let if_on = |gate, value: &str| {
        (gates::is_on(gate, &gates, release) == Some(true)).then(|| value.into())
    };
    let defaults = [
        (
            "nodeStatusReportFrequency",
            config.values.get("nodeStatusUpdateFrequency").cloned(),
        ),
        (
            "serializeImagePulls",
            (config.int("maxParallelImagePulls") > 1).then_some(false.into()),
        ),
        ("failCgroupV1", (release >= 35).then_some(true.into())),
        (
            "crashLoopBackOff.maxContainerRestartPeriod",
            if_on("KubeletCrashLoopBackOffMax", "5m0s"),
        ),
        (
            "imagePullCredentialsVerificationPolicy",
            if_on(
                "KubeletEnsureSecretPulledImages",
                "NeverVerifyPreloadedImages",
            ),
        ),
    ];
    for (key, default) in defaults {
        if let Some(default) = default
            && config.get(key).is_null()
        {
            config.set(&Key::parse(key), default);
        }
    }
    config.interim_gates.push(gates);
    if config.int("podPidsLimit") < 0 {
        config.set(&Key::parse("podPidsLimit"), Value::Null);
    }
    let had_factor = config.is_set("memoryThrottlingFactor");
    fill(CONFIGURATION, &mut config.values, release);
    if release >= 37 && !had_factor {
        config.set(&Key::parse("memoryThrottlingFactor"), Value::Null);
    }
}

/// `reservedSystemCPUs` takes the place of the CPU in both reservations.
fn count_reserved_cpus(config: &mut Config) {
    let Some(cpus) = CpuSet::parse(config.text("reservedSystemCPUs")) else {
        return;
    };
    for (map, cpu) in [
        ("kubeReserved", Value::Null),
        ("systemReserved", cpus.count().to_string().into()),
    ] {
        if config.get(map).is_object() {
            config.set(&Key::parse(map).join("cpu"), cpu);
        }
    }
}
