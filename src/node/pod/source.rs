//! Edits `source` in the host's config.yaml. A packaged daemon may be of any release, and all of them read that.

use mcfgd_analysis::settings::FILE;
use mcfgd_core::{
    base::{Diagnostic, HostPath},
    stored::{Form, Item},
    yaml,
};
use mcfgd_host::Root;
use serde_json::{Map, Value};

use super::files;

const KEY: &str = "source";
const CLUSTER: &str = "cluster";

/// Puts the node in cluster mode, or takes it out.
pub fn set(root: &Root, in_cluster: bool) -> Result<(), Diagnostic> {
    let path = HostPath::clean(FILE);
    let old = files::read(root, &path)?;
    let bytes = old.as_ref().and_then(Item::bytes).unwrap_or_default();
    let Some(text) = edited(bytes, in_cluster)? else {
        return Ok(());
    };
    let new = Item {
        form: Form::File(text.as_str().into()),
        ..old.unwrap_or_else(|| files::file("".into(), 0o644))
    };
    let new = (!text.is_empty()).then_some(new);
    Ok(files::write(root, &vec![(path, new)])?)
}

/// `None` if the file is right as it is.
fn edited(bytes: &[u8], in_cluster: bool) -> Result<Option<String>, Diagnostic> {
    let mut wanted = parse(bytes)?;
    if wanted.remove(KEY).is_some_and(|source| source == CLUSTER) == in_cluster {
        return Ok(None);
    }
    let old = String::from_utf8_lossy(bytes);
    let others = old
        .lines()
        .filter(|line| !line.starts_with(&format!("{KEY}:")));
    let mut text = String::from_iter(others.flat_map(|line| [line, "\n"]));
    if in_cluster {
        wanted.insert(KEY.to_owned(), CLUSTER.into());
        text.push_str(&format!("{KEY}: {CLUSTER}\n"));
    }
    // Editing lines keeps the comments, but does not work for every way of writing YAML.
    if parse(text.as_bytes()).is_ok_and(|settings| settings == wanted) {
        return Ok(Some(text));
    }
    yaml::to_string(&wanted).map(Some)
}

fn parse(bytes: &[u8]) -> Result<Map<String, Value>, Diagnostic> {
    let documents = yaml::parse(FILE, bytes).map_err(Diagnostic::without_lines)?;
    match &Vec::from_iter(documents.iter().map(yaml::Element::to_json))[..] {
        [] | [Value::Null] => Ok(Map::new()),
        [Value::Object(settings)] => Ok(settings.clone()),
        _ => Err(
            Diagnostic::error(format!("{FILE} is not one map of settings"))
                .help("correct the file, or remove it"),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_source_changes() {
        for (old, in_cluster, new) in [
            ("", true, Some("source: cluster\n")),
            (
                "# mine\nrole: a",
                true,
                Some("# mine\nrole: a\nsource: cluster\n"),
            ),
            (
                "source: directory\nrole: a\n",
                true,
                Some("role: a\nsource: cluster\n"),
            ),
            (
                "{role: a, source: directory}",
                true,
                Some("role: a\nsource: cluster\n"),
            ),
            ("source:   'cluster' # mine\n", true, None),
            ("# mine\nsource: cluster\n", false, Some("# mine\n")),
            ("source:\n  cluster\nrole: a\n", false, Some("role: a\n")),
            ("source: cluster\n", false, Some("")),
            ("source: directory\n", false, None),
        ] {
            let edited = edited(old.as_bytes(), in_cluster).unwrap();
            assert_eq!(edited.as_deref(), new, "{old}");
        }
        for broken in ["role: [", "- a", "a: 1\n---\nb: 1\n"] {
            assert!(edited(broken.as_bytes(), true).is_err(), "{broken}");
        }
    }
}
