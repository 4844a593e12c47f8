//! One snippet for each kubelet setting.

use std::collections::BTreeMap;

use super::bundle::{Bundle, Item, name_part};
use crate::{
    base::{Content, Diagnostic, Diagnostics, HostPath, Overlay, Planned, Tree},
    kubelet::{self, Facts, Rules, SNIPPET_FOLDER, Setting, UNIT, View, Views},
    model::{Action, Origin},
};

/// `arguments` are `KEY=VALUE`. The result is of no use if `found` gains an error.
///
/// The snippets are checked against `node` if its kubelet reads snippets, and otherwise on their own.
pub fn set(
    arguments: &[String],
    role: &str,
    node: View,
    rules: &Rules,
    facts: &Facts,
    found: &mut Diagnostics,
) -> String {
    let mut settings = BTreeMap::new();
    for argument in arguments {
        for setting in Setting::parse(argument)
            .map_err(|fault| found.push(fault))
            .unwrap_or_default()
        {
            if let Some(earlier) = settings.insert(name_part(&setting.key()), setting) {
                found.push(
                    Diagnostic::error(format!("`{}` is given twice", earlier.key()))
                        .help("keep one"),
                );
            }
        }
    }
    let View { tree, kubelet } = node;
    let folder = kubelet
        .config_dir()
        .cloned()
        .unwrap_or_else(|| HostPath::clean(SNIPPET_FOLDER));
    let mut files = if kubelet.config_dir().is_some() {
        Overlay::on(tree)
    } else {
        Overlay::default()
    };
    let (mut snippets, mut managed) = (Vec::new(), BTreeMap::new());
    for (part, setting) in &settings {
        let (path, name) = (
            folder.join(&format!("60-{part}.conf")),
            format!("60-{}-kubelet-{part}", name_part(role)),
        );
        let made = setting.snippet().and_then(|snippet| {
            let content = Content::from(snippet.as_str());
            let physical = (&files as &dyn Tree).locate(&path);
            let physical = physical
                .map_err(|error| Diagnostic::error(format!("cannot read {folder}: {error}")))?;
            files.put(physical.clone(), Planned::File(content.clone()));
            managed.insert(physical, Origin::from(name.clone()));
            Ok((
                setting,
                name,
                Item::File {
                    path,
                    mode: if setting.is_secret() { 0o600 } else { 0o644 },
                    content,
                },
            ))
        });
        snippets.extend(made.map_err(|fault| found.push(fault)));
    }
    let after = View {
        tree: &files,
        kubelet: &kubelet::inspect(&files),
    };
    let mut yaml = String::new();
    for (setting, name, item) in snippets {
        let drain = setting
            .needs_drain([kubelet, after.kubelet])
            .then_some(Action::Drain);
        let actions = drain
            .into_iter()
            .chain([Action::Restart(UNIT.to_owned())])
            .collect();
        let bundle = Bundle {
            name,
            role,
            items: vec![(item, actions)],
        };
        yaml += &bundle
            .to_yaml()
            .map_err(|fault| found.push(fault))
            .unwrap_or_default();
    }

    let mut findings = Diagnostics::default();
    if kubelet.config_dir().is_some() {
        kubelet::review(
            &Views {
                stock: node,
                before: node,
                after,
            },
            &managed,
            rules,
            facts,
            &mut findings,
        );
    } else {
        kubelet::validate(&files, &managed, None, facts.version, rules, &mut findings);
        if kubelet.unknown().is_none() {
            let warning = Diagnostic::warning("this node's kubelet does not read snippets yet");
            findings.push(warning.help("`mcfgd kubelet enable | mcfgd apply -f -` turns them on"));
        }
    }
    // Nobody has seen the lines of these snippets, and the messages name the keys. The node's files may be private.
    found.extend(findings.into_iter().map(|mut finding| {
        finding
            .places
            .iter_mut()
            .for_each(|place| place.text = None);
        match finding.object {
            Some(_) => Diagnostic {
                places: Vec::new(),
                object: None,
                ..finding
            },
            None => finding,
        }
    }));
    yaml
}
