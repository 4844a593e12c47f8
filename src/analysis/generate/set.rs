//! One snippet for each kubelet setting.

use std::collections::BTreeMap;

use mcfgd_core::{
    base::{Content, Diagnostic, Diagnostics, HostPath, Overlay, Planned, Tree},
    model::{Action, Origin},
};

use super::{
    bundle::{Bundle, Encoding, Item, name_part},
    enable::no_snippets,
};
use crate::kubelet::{
    self, Distribution, Facts, Kubelet, NodeSize, Rules, Setting, Snippets, View, Views,
};

/// What `kubelet set` was asked for.
pub struct SetRequest<'a> {
    /// Each is `KEY=VALUE`.
    pub arguments: &'a [String],
    pub role: &'a str,
    /// The kind of host, and the unit to restart on it.
    pub distribution: &'a Distribution,
    pub unit: &'a str,
    /// Every policy gets a Drain, also where the setting does not need one.
    pub drain: bool,
    pub encoding: Encoding,
}

/// The result is of no use if `found` gains an error.
///
/// The snippets are checked against `node` if its kubelet reads snippets, and otherwise on their own.
pub fn set(
    request: &SetRequest,
    node: View,
    rules: &Rules,
    facts: &Facts,
    found: &mut Diagnostics,
) -> String {
    let View { tree, kubelet } = node;
    let (folder, mut files) = match (kubelet.config_dir(), request.distribution.snippets) {
        (Some(folder), _) => (folder.clone(), Overlay::on(tree)),
        (None, Snippets::Always { folder } | Snippets::OnceEnabled { folder, .. }) => {
            (HostPath::clean(folder), Overlay::default())
        }
        (None, Snippets::Never { instead }) => {
            found.push(no_snippets(request.distribution, instead));
            return String::new();
        }
    };
    let mut snippets = Vec::new();
    let mut managed = BTreeMap::new();
    for (part, setting) in parse(request.arguments, found) {
        let object = format!("60-{}-kubelet-{part}", name_part(request.role));
        let path = folder.join(&format!("60-{part}.conf"));
        let placed = setting.snippet().and_then(|text| {
            let content = Content::from(text.as_str());
            let physical = (&files as &dyn Tree)
                .locate(&path)
                .map_err(|error| Diagnostic::error(format!("cannot read {folder}: {error}")))?;
            // With no node, `validate` checks `auto` and percentages as they are.
            let placed = if kubelet.config_dir().is_some() {
                kubelet::for_size(&path, content.clone(), || {
                    NodeSize::of(tree).or(Some(NodeSize::EXAMPLE))
                })?
            } else {
                content.clone()
            };
            files.put(physical.clone(), Planned::File(placed));
            managed.insert(physical, Origin::from(object.clone()));
            Ok(content)
        });
        match placed {
            Ok(content) => snippets.push(Snippet {
                setting,
                object,
                path,
                content,
            }),
            Err(error) => found.push(error),
        }
    }
    let after = View {
        tree: &files,
        kubelet: &kubelet.with_files(&files),
    };
    let mut yaml = String::new();
    for snippet in snippets {
        match snippet.bundle(request, kubelet, after.kubelet).to_yaml() {
            Ok(objects) => yaml += &objects,
            Err(error) => found.push(error),
        }
    }

    let mut findings = Diagnostics::default();
    if kubelet.config_dir().is_some() {
        let views = Views {
            stock: node,
            before: node,
            after,
        };
        kubelet::review(&views, &managed, rules, facts, &mut findings);
    } else {
        kubelet::validate(&files, &managed, None, facts.version, rules, &mut findings);
        if kubelet.unknown().is_none() {
            let warning = Diagnostic::warning("this node's kubelet does not read snippets yet");
            findings.push(warning.help("`mcfgd kubelet enable | mcfgd apply -f -` turns them on"));
        }
    }
    found.extend(findings.into_iter().map(without_lines));
    yaml
}

/// The settings, by the part that each gives to the names of its file and its object.
fn parse(arguments: &[String], found: &mut Diagnostics) -> BTreeMap<String, Setting> {
    let mut settings = BTreeMap::new();
    for argument in arguments {
        let parsed = Setting::parse(argument).unwrap_or_else(|error| {
            found.push(error);
            Vec::new()
        });
        for setting in parsed {
            if let Some(earlier) = settings.insert(name_part(&setting.key()), setting) {
                let error = Diagnostic::error(format!("`{}` is given twice", earlier.key()));
                found.push(error.help("keep one"));
            }
        }
    }
    settings
}

struct Snippet {
    setting: Setting,
    /// The name of its MachineConfig.
    object: String,
    path: HostPath,
    content: Content,
}

impl Snippet {
    /// `before` and `after` are the node's kubelet without the new snippets and with them.
    fn bundle<'a>(self, request: &SetRequest<'a>, before: &Kubelet, after: &Kubelet) -> Bundle<'a> {
        let mut actions = Vec::new();
        if request.drain || self.setting.needs_drain(before, after) {
            actions.push(Action::Drain);
        }
        actions.push(Action::Restart(request.unit.to_owned()));
        let file = Item::File {
            path: self.path,
            mode: if self.setting.is_secret() {
                0o600
            } else {
                0o644
            },
            content: self.content,
        };
        Bundle {
            name: self.object,
            role: request.role,
            encoding: request.encoding,
            items: vec![(file, actions)],
        }
    }
}

/// The user has not seen the generated snippets, so a place in one would not help. The node's own files may be
/// private, so their lines are not quoted.
fn without_lines(mut finding: Diagnostic) -> Diagnostic {
    if finding.object.take().is_some() {
        finding.places.clear();
    }
    for place in &mut finding.places {
        place.text = None;
    }
    finding
}
