//! Files whose contents come from a template or from a Secret.

use mcfgd_core::{
    base::Diagnostics,
    manifest,
    model::{Censor, NodeValues, Rendering},
    render,
};
use serde_json::{Value, json};

/// A node's value on the first line, and then the template.
pub fn template(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (value, template) = text.split_once('\n').unwrap_or((&text, ""));
    let mut rendering = with_file(&json!({"template": template}));
    let placeholders = rendering.placeholders().into_iter();
    let values = NodeValues(placeholders.map(|key| (key, value.to_owned())).collect());
    // They travel in an annotation.
    let annotation = serde_json::to_string(&values).unwrap();
    assert_eq!(NodeValues::read(Some(&annotation)), values);
    if rendering.fill_templates(&values).is_ok() {
        let contents = rendering.entries.values().filter_map(|it| it.contents());
        for filled in contents {
            assert_eq!(line_breaks(filled), line_breaks(template.as_bytes()));
        }
    }
}

/// A Secret's value, which another program then quotes.
pub fn secret(bytes: &[u8]) {
    let mut rendering = with_file(&json!({"secretKeyRef": {"name": "a", "key": "k"}}));
    let data = [("k".to_owned(), bytes.to_vec().into())].into();
    let found = &mut Diagnostics::default();
    render::add_secrets(
        &mut rendering,
        &[("a", &data)].into(),
        "fuzz",
        b"key",
        found,
    );
    Censor::of([&rendering]).text(&String::from_utf8_lossy(bytes));
}

fn line_breaks(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte == b'\n').count()
}

fn with_file(contents: &Value) -> Rendering {
    let storage = json!({"files": [{"path": "/etc/a", "contents": contents}]});
    let object = json!({
        "apiVersion": "machineconfiguration.alauda.io/v1alpha1",
        "kind": "MachineConfig",
        "metadata": {"name": "a"},
        "spec": {"config": {"ignition": {"version": "3.4.0"}, "storage": storage}},
    });
    let found = &mut Diagnostics::default();
    let objects = manifest::parse("fuzz", object.to_string().as_bytes(), found);
    render::render(&objects, "worker", found).rendering
}
