//! OpenShift's KubeletConfig, as one snippet.

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath, Overlay},
    manifest::{self, Object},
    model::Action,
    yaml::{Element, Field, Fields},
};
use serde_json::{Map, Value, json};

use super::{Converter, ignition, policies::Policies, targets::Target};
use crate::{
    generate::enable::{enable_for, no_snippets},
    kubelet::{self, Setting, Snippets},
};

const HIGHEST_VERBOSITY: u32 = 10;

pub fn convert(converter: &Converter, source: &Element, found: &mut Diagnostics) -> Vec<Object> {
    let Some(mut spec) = spec_of(source, found) else {
        return Vec::new();
    };
    let targets = converter.targets(source, spec.take("machineConfigPoolSelector"), found);
    let given = spec.filled("kubeletConfig");
    let pairs = given.iter().flat_map(|field| field.pairs(found));
    let mut settings =
        Map::from_iter(pairs.map(|(key, field)| (key.to_owned(), field.node.to_json())));
    settings.retain(|key, _| key != "apiVersion" && key != "kind");
    if spec
        .filled("autoSizingReserved")
        .and_then(|field| field.boolean(found))
        == Some(true)
    {
        add_default(&mut settings, "systemReserved", "cpu", "auto".into());
        add_default(&mut settings, "systemReserved", "memory", "auto".into());
    }
    if let Some(level) = spec
        .filled("logLevel")
        .and_then(|field| field.number(HIGHEST_VERBOSITY, found))
    {
        add_default(&mut settings, "logging", "verbosity", level.into());
    }
    if let Some(field) = spec.filled("tlsSecurityProfile") {
        let error = field
            .error("cannot move: its profiles are OpenShift's own, and change between releases");
        found.push(error.help("set `tlsMinVersion` and `tlsCipherSuites` under `kubeletConfig`"));
    }
    spec.finish_allowing_blanks(found);

    let origin = given.map_or(source, |field| field.node);
    let mut objects = Vec::new();
    for target in &targets {
        objects.extend(with_snippet(
            converter,
            target,
            &settings,
            json!({}),
            origin,
            found,
        ));
    }
    objects
}

/// Reads what stands around the `spec` of one of OpenShift's objects.
pub fn spec_of<'a>(source: &'a Element, found: &mut Diagnostics) -> Option<Fields<'a>> {
    let mut fields = Field::document(source).map(found)?;
    let spec = fields.require("spec", found);
    fields.tolerate(&["apiVersion", "kind", "metadata", "status"]);
    fields.finish_allowing_blanks(found);
    spec?.map(found)
}

/// A value that the source gives itself wins.
fn add_default(settings: &mut Map<String, Value>, map: &str, key: &str, value: Value) {
    let map = settings.entry(map).or_insert(Value::Null);
    if map.is_null() {
        *map = json!({});
    }
    if let Some(map) = map.as_object_mut() {
        map.entry(key).or_insert(value);
    }
}

/// The objects for a MachineConfig that has `spec` and a snippet with `settings`. Those that make the kubelet read
/// snippets come first, if the host needs them.
pub fn with_snippet(
    converter: &Converter,
    target: &Target,
    settings: &Map<String, Value>,
    mut spec: Value,
    origin: &Element,
    found: &mut Diagnostics,
) -> Vec<Object> {
    let mut objects = Vec::new();
    let mut policies = Policies::new();
    if !settings.is_empty() {
        let host = converter.host;
        let folder = match host.snippets {
            Snippets::Always { folder } => folder,
            Snippets::OnceEnabled { folder, .. } => {
                let enable = found
                    .record(enable_for(host, &target.role))
                    .unwrap_or_default();
                objects = manifest::parse("kubelet enable", enable.as_bytes(), found);
                folder
            }
            Snippets::Never { instead } => {
                found.push(no_snippets(host, instead).at(&origin.place));
                return objects;
            }
        };
        let path = target.file_in(folder);
        let settings = Value::Object(settings.clone());
        let each = Setting::all_in(&settings);
        let mode = if each.iter().any(Setting::is_secret) {
            0o600
        } else {
            0o644
        };
        let text = found
            .record(kubelet::snippet_text(settings))
            .unwrap_or_default();
        add_file(&mut spec, &path, mode, &text);

        let stock = kubelet::inspect(&Overlay::default());
        let drains = each
            .iter()
            .any(|setting| setting.needs_drain(&stock, &stock));
        let restart = Action::Restart(host.unit_for(&target.role).to_owned());
        policies.insert(
            path,
            drains
                .then_some(Action::Drain)
                .into_iter()
                .chain([restart])
                .collect(),
        );
    }
    if spec == json!({}) && !found.has_errors() {
        let warning = Diagnostic::warning(format!(
            "{} changes nothing, so it is left out",
            target.name
        ));
        found.push(
            warning
                .at(&origin.place)
                .help("check that the file is whole"),
        );
        return objects;
    }
    objects.extend(converter.with_policies(target.machine_config(&spec, origin), policies, found));
    objects
}

/// `spec` is a MachineConfig's, and a map.
pub fn add_file(spec: &mut Value, path: &HostPath, mode: u32, text: &str) {
    let config = &mut spec["config"];
    config["ignition"]["version"] = ignition::VERSION.into();
    let files = &mut config["storage"]["files"];
    let mut all = files.as_array().cloned().unwrap_or_default();
    all.push(json!({"path": path, "mode": mode, "contents": {"inline": text}}));
    *files = all.into();
}
