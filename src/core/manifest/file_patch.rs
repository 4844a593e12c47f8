//! A MachineConfig's `spec.filePatches`.

use toml_edit::DocumentMut;

use super::{
    names::{host_path, path_shape},
    patch,
};
use crate::{
    base::{Diagnostic, Diagnostics, HostPath},
    model::{FileEdit, FilePatch, Origin, PatchType},
    yaml::{Field, Shape},
};

pub fn shape() -> Shape {
    let content = "The patch, as a string: TOML for a TOML file, and otherwise YAML or JSON.";
    Shape::list(
        "Changes to some keys of the node's own TOML, YAML or JSON files.",
        Shape::map("")
            .required("path", path_shape("The file's absolute path on the node."))
            .required("patch", patch::shape(content)),
    )
    .max(100)
}

/// Reads one item.
pub fn read(field: &Field, object: &str, found: &mut Diagnostics) -> Option<FilePatch> {
    let mut fields = field.map(found)?;
    let path = fields
        .require("path", found)
        .and_then(|field| host_path(&field, found));
    let patch = fields
        .require("patch", found)
        .and_then(|field| patch::read(&field, found));
    fields.finish_allowing_blanks(found);
    let (path, (patch_type, content)) = path.zip(patch)?;
    let edit = if is_toml(&path, &content) {
        FileEdit::Toml(found.record(toml_content(&content, patch_type))?)
    } else {
        FileEdit::Yaml(
            patch_type,
            patch::yaml_content(&content, patch_type, found)?,
        )
    };
    let origin = Origin {
        object: object.to_owned(),
        place: Some(field.node.place.clone()),
    };
    Some(FilePatch { path, edit, origin })
}

/// A name such as `crio.conf` does not tell the format, so there the patch does.
fn is_toml(path: &HostPath, content: &Field) -> bool {
    match path.name().rsplit_once('.') {
        Some((_, "toml")) => true,
        Some((_, "yaml" | "yml" | "json")) => false,
        _ => content.node.as_str().is_some_and(|text| {
            text.parse::<DocumentMut>()
                .is_ok_and(|document| !document.is_empty())
        }),
    }
}

fn toml_content(field: &Field, patch_type: PatchType) -> Result<String, Diagnostic> {
    let remedy = "use `type: MergePatch`, and write the tables and keys to set after `content: |`";
    let (PatchType::MergePatch, Some(text)) = (patch_type, field.node.as_str()) else {
        let fault = field.error("must be a MergePatch in TOML, as the file is TOML");
        return Err(fault.help(remedy));
    };
    // The parser's message never quotes the input.
    let document = text.parse::<DocumentMut>().map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = 1 + before.filter(|byte| *byte == b'\n').count();
        field
            .error(format!(
                "is not TOML, in its line {line}: {}",
                error.message()
            ))
            .help(remedy)
    })?;
    if document.iter().all(|(key, _)| key == "version") {
        return Err(field.error("sets no key").help(remedy));
    }
    Ok(text.to_owned())
}
