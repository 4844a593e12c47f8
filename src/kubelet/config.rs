//! The effective configuration: defaults, the base file, snippets and flags, merged as the kubelet merges them.

use serde_json::{Value, json};

use super::{
    document::Document,
    fields::CONFIGURATION,
    flags::Override,
    gates,
    go::{self, CpuSet},
    older,
    schema::{Key, Type},
    values::{self, decode, is_zero},
    version::Release,
};
use crate::base::HostPath;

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
}

/// What has the last word on a key.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Default,
    Base(&'a Document),
    Snippet(&'a Document),
    Flag(&'a Override),
}

#[derive(Clone)]
pub struct Config {
    pub values: Value,
    pub release: Release,
}

impl Layers {
    pub fn snippets(&self) -> &[Document] {
        self.snippets.as_deref().unwrap_or_default()
    }

    pub fn base_file(&self) -> Option<&Document> {
        if let Base::File(base) = &self.base {
            Some(base)
        } else {
            None
        }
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
                .rfind(|snippet| snippet.says(key).is_some())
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
        };
        config.add_defaults(flag_gates);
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
                    &older::heeded(&snippet.settings, release),
                );
            }
            config.values = decode(CONFIGURATION, &config.values, Type::field_like, release);
            config.add_defaults(flag_gates);
        }
        // Defining their flags resets these two, whether or not the flags are given.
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
        config.count_reserved_cpus();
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

/// Keys are dotted. What is absent, or of another type, reads as zero.
impl Config {
    pub fn get(&self, key: &str) -> &Value {
        Key::parse(key).get(&self.values).unwrap_or(&Value::Null)
    }

    pub fn is(&self, key: &str) -> bool {
        self.get(key) == true
    }

    pub fn int(&self, key: &str) -> i64 {
        self.get(key).as_i64().unwrap_or_default()
    }

    pub fn text(&self, key: &str) -> &str {
        self.get(key).as_str().unwrap_or_default()
    }

    pub fn nanos(&self, key: &str) -> i64 {
        go::duration(self.text(key)).unwrap_or_default()
    }

    pub fn items(&self, key: &str) -> &[Value] {
        self.get(key)
            .as_array()
            .map(Vec::as_slice)
            .unwrap_or_default()
    }

    /// The entries of a map of strings.
    pub fn pairs(&self, key: &str) -> impl Iterator<Item = (&str, &str)> {
        let map = self.get(key).as_object().into_iter().flatten();
        map.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)))
    }

    /// The kubelet runs in `/`.
    pub fn path(&self, key: &str) -> Option<HostPath> {
        Some(self.text(key))
            .filter(|path| !path.is_empty())
            .map(HostPath::clean)
    }

    pub fn is_set(&self, key: &str) -> bool {
        let value = self.get(key);
        !value.is_null()
            && !Key::parse(key)
                .kind()
                .is_some_and(|kind| is_zero(kind, value))
    }

    /// `None` if the gate's default in this release is not known.
    pub fn gate(&self, name: &str) -> Option<bool> {
        gates::is_on(name, self.get("featureGates"), self.release)
    }

    /// As the kubelet's /configz has it, but with secrets masked.
    pub fn shown(&self) -> Value {
        let mut shown = self.values.clone();
        values::respell(CONFIGURATION, &mut shown);
        if let Some(headers) = shown
            .get_mut("staticPodURLHeader")
            .and_then(Value::as_object_mut)
        {
            headers
                .values_mut()
                .for_each(|value| *value = json!([super::MASK]));
        }
        if self.text("staticPodURL").contains(['@', '?']) {
            shown["staticPodURL"] = super::MASK.into();
        }
        shown
    }

    /// Merges `value` in at `key`; a null deletes.
    fn set(&mut self, key: &Key, value: Value) {
        json_patch::merge(&mut self.values, &key.wrap(value));
    }

    fn add_defaults(&mut self, flag_gates: Option<&Value>) {
        let mut gates = flag_gates.cloned().unwrap_or_else(|| json!({}));
        json_patch::merge(
            &mut gates,
            self.values.get("featureGates").unwrap_or(&json!({})),
        );
        let release = self.release;
        let if_on = |gate, value: &str| {
            (gates::is_on(gate, &gates, release) == Some(true)).then(|| value.into())
        };
        let defaults = [
            (
                "nodeStatusReportFrequency",
                self.values.get("nodeStatusUpdateFrequency").cloned(),
            ),
            (
                "serializeImagePulls",
                (self.int("maxParallelImagePulls") > 1).then_some(false.into()),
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
            if let Some(default) = default.filter(|_| self.get(key).is_null()) {
                self.set(&Key::parse(key), default);
            }
        }
        if self.int("podPidsLimit") < 0 {
            self.set(&Key::parse("podPidsLimit"), Value::Null);
        }
        let had_factor = self.is_set("memoryThrottlingFactor");
        values::fill(CONFIGURATION, &mut self.values, release);
        if release >= 37 && !had_factor {
            self.set(&Key::parse("memoryThrottlingFactor"), Value::Null);
        }
    }

    /// `reservedSystemCPUs` takes the place of the CPU in both reservations.
    fn count_reserved_cpus(&mut self) {
        let Some(cpus) = CpuSet::parse(self.text("reservedSystemCPUs")) else {
            return;
        };
        for (map, cpu) in [
            ("kubeReserved", Value::Null),
            ("systemReserved", cpus.count().to_string().into()),
        ] {
            if self.get(map).is_object() {
                self.set(&Key::parse(map).join("cpu"), cpu);
            }
        }
    }
}
