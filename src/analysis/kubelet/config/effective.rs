//! The effective configuration: what the kubelet runs with.

use mcfgd_core::base::HostPath;
use serde_json::{Value, json};

use super::decode::{is_zero, respell};
use crate::kubelet::{
    discovery::version::Release,
    schema::{fields::CONFIGURATION, go, key::Key, secrets::MASK},
    startup::gates,
};

#[derive(Clone)]
pub struct Config {
    pub values: Value,
    pub release: Release,
    /// The values that `featureGates` has while the kubelet loads its flags and files, before the final one.
    /// It checks the gates' dependencies for each.
    pub interim_gates: Vec<Value>,
    /// A flag with no field keeps the eviction thresholds out of allocatable.
    pub allocatable_ignores_eviction: bool,
}

/// Keys are dotted. What is absent, or of another type, reads as zero.
impl Config {
    pub fn get(&self, key: &str) -> &Value {
        Key::parse(key).get(&self.values).unwrap_or(&Value::Null)
    }

    pub(crate) fn is(&self, key: &str) -> bool {
        self.get(key) == true
    }

    pub(crate) fn int(&self, key: &str) -> i64 {
        self.get(key).as_i64().unwrap_or_default()
    }

    pub fn text(&self, key: &str) -> &str {
        self.get(key).as_str().unwrap_or_default()
    }

    pub(crate) fn nanos(&self, key: &str) -> i64 {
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

    pub(crate) fn is_set(&self, key: &str) -> bool {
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
        respell(CONFIGURATION, &mut shown);
        if let Some(headers) = shown
            .get_mut("staticPodURLHeader")
            .and_then(Value::as_object_mut)
        {
            headers
                .values_mut()
                .for_each(|value| *value = json!([MASK]));
        }
        if self.text("staticPodURL").contains(['@', '?']) {
            shown["staticPodURL"] = MASK.into();
        }
        shown
    }

    /// Merges `value` in at `key`; a null deletes.
    pub fn set(&mut self, key: &Key, value: Value) {
        json_patch::merge(&mut self.values, &key.wrap(value));
    }
}
