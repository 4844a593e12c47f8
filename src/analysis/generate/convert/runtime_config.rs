//! OpenShift's ContainerRuntimeConfig. The limits become the kubelet's, which holds them for any runtime.

use mcfgd_core::{
    base::Diagnostics,
    manifest::Object,
    yaml::{Element, Field, Fields},
};
use serde_json::{Map, Value, json};

use super::{
    Converter,
    kubelet_config::{add_file, spec_of, with_snippet},
    targets::Target,
};
use crate::kubelet::Distribution;

/// CRI-O and containerd have the same.
const LEVELS: [&str; 7] = ["trace", "debug", "info", "warn", "error", "fatal", "panic"];
const RUNTIMES: [&str; 2] = ["runc", "crun"];

pub fn convert(converter: &Converter, source: &Element, found: &mut Diagnostics) -> Vec<Object> {
    let Some(mut spec) = spec_of(source, found) else {
        return Vec::new();
    };
    let targets = converter.targets(source, spec.take("machineConfigPoolSelector"), found);
    let config = spec.require("containerRuntimeConfig", found);
    spec.finish_allowing_blanks(found);
    let Some((origin, mut fields)) = config.and_then(|it| Some((it.node, it.map(found)?))) else {
        return Vec::new();
    };
    let settings = limits(&mut fields, found);
    if let Some(field) = fields.filled("overlaySize").filter(is_limit) {
        let error = field.error("cannot move: it needs quotas on the node's file system");
        found.push(
            error.help("give the containers a limit on `ephemeral-storage`, as with a LimitRange"),
        );
    }
    let mut choice = |key, known: &[&'static str]| {
        let field = fields.filled(key)?;
        let word = field.one_of(&Vec::from_iter(known.iter().map(|it| (*it, *it))), found)?;
        Some((field, word))
    };
    let (level, runtime) = (
        choice("logLevel", &LEVELS),
        choice("defaultRuntime", &RUNTIMES),
    );
    fields.finish_allowing_blanks(found);

    let mut objects = Vec::new();
    for target in &targets {
        let spec = if converter.host.runs_crio() {
            for_crio(target, &level, &runtime)
        } else {
            for_containerd(converter.host, &level, &runtime, found)
        };
        objects.extend(with_snippet(
            converter, target, &settings, spec, origin, found,
        ));
    }
    objects
}

/// A field, and which of its known words it has.
type Choice<'a> = Option<(Field<'a>, &'static str)>;

/// Zero leaves the default, and a negative number asks for no limit.
fn is_limit(field: &Field) -> bool {
    let is_zero = field.node.as_str() == Some("0") || field.node.as_int() == Some(0);
    !is_zero && !is_negative(field)
}

fn is_negative(field: &Field) -> bool {
    field
        .node
        .as_str()
        .is_some_and(|text| text.starts_with('-'))
        || field.node.as_int().is_some_and(|number| number < 0)
}

fn limits(fields: &mut Fields, found: &mut Diagnostics) -> Map<String, Value> {
    let mut settings = Map::new();
    if let Some(field) = fields.filled("pidsLimit").filter(is_limit) {
        settings.insert("podPidsLimit".to_owned(), field.node.to_json());
        let warning =
            field.warning("becomes the kubelet's `podPidsLimit`, which a pod's containers share");
        found.push(warning.help("raise it if a pod has several busy containers"));
    }
    let log_size = fields.filled("logSizeMax");
    if let Some(field) = log_size.as_ref().filter(|field| is_negative(field)) {
        let warning = field.warning("is left out, since the kubelet always rotates logs");
        found.push(warning.help("give a size, if the kubelet's 10Mi is too little"));
    }
    if let Some(field) = log_size.filter(is_limit) {
        let size = field
            .node
            .as_int()
            .map_or_else(|| field.node.to_json(), |bytes| bytes.to_string().into());
        settings.insert("containerLogMaxSize".to_owned(), size);
    }
    settings
}

fn for_crio(target: &Target, level: &Choice, runtime: &Choice) -> Value {
    let line =
        |(key, choice): (&str, &Choice)| Some(format!("{key} = \"{}\"\n", choice.as_ref()?.1));
    let lines = String::from_iter(
        [("log_level", level), ("default_runtime", runtime)]
            .into_iter()
            .filter_map(line),
    );
    let mut spec = json!({});
    if !lines.is_empty() {
        let path = target.file_in("/etc/crio/crio.conf.d");
        add_file(&mut spec, &path, 0o644, &format!("[crio.runtime]\n{lines}"));
    }
    spec
}

fn for_containerd(
    host: &Distribution,
    level: &Choice,
    runtime: &Choice,
    found: &mut Diagnostics,
) -> Value {
    if let Some((field, "crun")) = runtime {
        let error =
            field.error("cannot move: containerd has no handler for crun until one is added");
        found.push(
            error.help(
                "see runtime-handler.yaml in docs/recipes.md; for CRI-O, give --host openshift",
            ),
        );
    }
    match level {
        Some((field, _)) if host.supervisor.is_some() => {
            let error = field.error(format!(
                "cannot move: {} writes containerd's configuration",
                host.name
            ));
            found.push(error.help(format!("set it in {}'s own configuration", host.name)));
            json!({})
        }
        Some((_, level)) => {
            let patch =
                json!({"type": "MergePatch", "content": format!("[debug]\nlevel = \"{level}\"\n")});
            json!({"filePatches": [{"path": "/etc/containerd/config.toml", "patch": patch}]})
        }
        None => json!({}),
    }
}
