//! What patches to files and to static pods have in common. The file stays the platform's: whatever the platform
//! writes there later is the new original, and is patched in turn.

use json_patch::{AddOperation, PatchOperation};
use mcfgd_core::{
    base::{Diagnostic, HostPath},
    model::{Origin, PatchType, Rendering},
    stored::{Claim, Form, Item},
};
use serde_json::Value;

use super::{
    disk::unreadable,
    layout::{Layout, Site, Wanted},
};

/// Whether `rendering` has `claim` for the sake of its `staticPodPatches`.
pub fn is_patched_pod(rendering: &Rendering, claim: &Claim) -> bool {
    claim.patched && rendering.patches_of(&claim.declared).is_empty()
}

/// The error says why the patch does not fit.
pub fn edit(document: &mut Value, patch_type: PatchType, content: &Value) -> Result<(), String> {
    if patch_type == PatchType::MergePatch {
        json_patch::merge(document, content);
        return Ok(());
    }
    let mut operations = serde_json::from_value::<json_patch::Patch>(content.clone())
        .map_err(|_| "it is no list of operations".to_owned())?;
    operations
        .0
        .retain(|operation| !is_repeated(document, operation));
    json_patch::patch(document, &operations).map_err(|cause| cause.to_string())
}

/// Whether `operation` appends a map or a `--flag=value` to a list that has it. A person's edit of the patched file
/// does, and a second volume of the same name would keep a pod from starting.
fn is_repeated(document: &Value, operation: &PatchOperation) -> bool {
    let PatchOperation::Add(AddOperation { path, value }) = operation else {
        return false;
    };
    let is_flag = |text: &str| text.starts_with("--") && text.contains('=');
    let list = path
        .as_str()
        .strip_suffix("/-")
        .and_then(|list| document.pointer(list)?.as_array());
    (value.is_object() || value.as_str().is_some_and(is_flag))
        && list.is_some_and(|list| list.contains(value))
}

/// Gives the file at `declared` its patched `text`. `origins` are those of the patches, in order.
pub fn put(
    site: &Site,
    layout: &mut Layout,
    declared: &HostPath,
    text: &str,
    origins: &[&Origin],
) -> Result<(), Diagnostic> {
    let Some((&last, earlier)) = origins.split_last() else {
        return Ok(());
    };
    let form = Form::File(text.into());
    let is_file = |item: &Item| item.bytes().is_some();
    let physical = layout
        .tree()
        .locate(declared)
        .map_err(unreadable(declared))?;
    if let Some(mut wanted) = layout.wanted.remove(&physical)
        && is_file(&wanted.item)
    {
        wanted.item.form = form;
        return layout.add(physical, *wanted);
    }
    let original = site.original(&physical)?;
    let item = match original.clone().filter(is_file) {
        Some(original) => Item { form, ..original },
        None => Item::new(form, 0o600, site.context.owner.ids()),
    };
    let mut overrides = Vec::from_iter(earlier.iter().map(|origin| origin.object.clone()));
    overrides.retain(|object| *object != last.object);
    overrides.dedup();
    let wanted = Wanted {
        claim: Claim {
            declared: declared.clone(),
            object: last.object.clone(),
            unit: None,
            patched: true,
            ssh_user: None,
        },
        origin: last.clone(),
        overrides,
        item,
        original,
        drop_in: None,
    };
    layout.add(physical, wanted)
}
