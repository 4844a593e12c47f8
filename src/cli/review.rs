//! The difference between two sets of objects, for people and as JSON.

use std::time::Duration;

use jiff::SignedDuration;
use mcfgd_cluster::commands::diff::{FieldChange, RoleDiff, planned};
use mcfgd_core::{
    base::{HostPath, Planned, text},
    model::{Account, Action, Body, Entry, FileEdit, Rendering, Test},
    stored::{Form, Item, Step},
};
use mcfgd_host::facts;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Shown,
    print::{BOLD, Page, WARN, diff},
};

/// One path, or the patches of one file or static pod.
struct ShownChange {
    verb: &'static str,
    subject: String,
    object: String,
    remarks: Vec<String>,
    step: Step,
}

pub fn page(pools: &[FieldChange], roles: &[RoleDiff], shown: Shown) -> Page {
    let mut page = Page::default();
    if !pools.is_empty() {
        add_fields(&mut page, "Pools:", pools);
        page.line("");
    }
    for role in roles {
        add_role(&mut page, role, shown);
        page.line("");
    }
    page
}

fn add_role(page: &mut Page, role: &RoleDiff, shown: Shown) {
    let paths = text::count(role.forecast.paths.len(), "path");
    page.lead(
        BOLD,
        &format!("== {}:", role.new.role),
        format!("{paths}, as {}", role.new.name),
    );
    for change in paths_of(role).iter().chain(&patches_of(role)) {
        let title = format!("{} {}", change.verb, change.subject);
        page.lead(BOLD, &title, format!("({})", change.object));
        for remark in &change.remarks {
            page.line(format!("    {remark}"));
        }
        diff::show(page, &change.step, shown);
    }
    if !role.kubelet_settings.is_empty() {
        let rows = role.kubelet_settings.iter().map(|setting| {
            let change = arrow(&setting.key, &setting.old, &setting.new);
            [change, format!("({})", setting.effect)]
        });
        page.lead(BOLD, "Kubelet settings:", "").table(rows);
    }
    if !role.fields.is_empty() {
        add_fields(page, "Other changes:", &role.fields);
    }
    if !role.forecast.actions.is_empty() {
        page.lead(BOLD, "Actions:", role.forecast.actions.join(", "));
    }
    if !role.forecast.without_policy.is_empty() {
        let paths = text::list(&role.forecast.without_policy);
        page.lead(
            WARN,
            "No policy,",
            format!("so nothing is restarted for: {paths}"),
        );
    }
}

fn add_fields(page: &mut Page, title: &str, fields: &[FieldChange]) {
    page.lead(BOLD, title, "");
    for field in fields {
        page.line(arrow(&field.name, &field.old, &field.new));
    }
}

fn arrow(name: &str, old: &Value, new: &Value) -> String {
    let show = |value: &Value| match value {
        Value::Null => "(not set)".to_owned(),
        value => as_text(value).unwrap_or_else(|| value.to_string()),
    };
    format!("  {name}: {} → {}", show(old), show(new))
}

/// A policy's actions, a health check, a setting or a duration, in the words of a manifest.
fn as_text(value: &Value) -> Option<String> {
    if let Ok(actions) = Vec::<Action>::deserialize(&value["actions"]) {
        return Some(text::list(actions));
    }
    if let Some(setting) = value.get("value") {
        return Some(setting.as_str().map_or(setting.to_string(), str::to_owned));
    }
    let Ok(test) = Test::deserialize(&value["test"]) else {
        let duration = Duration::deserialize(value.as_object().map(|_| value)?).ok()?;
        return Some(format!("{:#}", SignedDuration::try_from(duration).ok()?));
    };
    let test = match test {
        Test::Exec(command) => format!("exec {command:?}"),
        Test::HttpGet { url, headers } if headers.is_empty() => format!("httpGet {url}"),
        Test::HttpGet { url, headers } => {
            format!("httpGet {url} with the headers {}", json!(headers))
        }
        Test::TcpSocket { host, port } => format!("tcpSocket {host}:{port}"),
        Test::PodsReady {
            namespace,
            selector,
        } => format!("podsReady in {namespace} for {}", json!(selector)),
    };
    Some(format!("{test} within {}", as_text(&value["timeout"])?))
}

pub fn json(roles: &[RoleDiff], shown: Shown) -> Value {
    let list = |changes: Vec<ShownChange>, subject: &str| {
        Value::from_iter(changes.into_iter().map(|change| {
            let lines = [change.remarks, diff::lines(&change.step, shown)].concat();
            json!({subject: change.subject, "change": change.verb, "object": change.object, "diff": lines})
        }))
    };
    Value::from_iter(roles.iter().map(|role| {
        json!({
            "role": role.new.role,
            "config": role.new.name,
            "files": list(paths_of(role), "path"),
            "staticPodPatches": list(patches_of(role), "target"),
            "kubeletSettings": role.kubelet_settings,
            "otherChanges": role.fields,
            "actions": role.forecast.actions,
            "withoutPolicy": role.forecast.without_policy,
        })
    }))
}

fn verb(old: Option<&Entry>, new: Option<&Entry>) -> &'static str {
    match (old, new) {
        (None, Some(new)) if appends(new) => "append",
        (None, _) => "create",
        (_, None) => "remove",
        _ => "update",
    }
}

fn paths_of(role: &RoleDiff) -> Vec<ShownChange> {
    let change = |path: &HostPath| {
        let old = role.old.entry(path);
        let new = role.new.entry(path);
        if old == new {
            return None;
        }
        let step = Step {
            path: path.clone(),
            before: old.map(item),
            after: new.map(item),
            is_secret: role.old.is_secret(path) || role.new.is_secret(path),
        };
        Some(ShownChange {
            verb: verb(old, new),
            subject: path.to_string(),
            object: new.or(old)?.origin.object.clone(),
            remarks: new.map_or_else(Vec::new, |new| remarks(old, new)),
            step,
        })
    };
    let paths = role.forecast.paths.iter();
    let changes = paths.flat_map(|path| [change(path), file_patches(role, path)]);
    changes.flatten().collect()
}

/// Only a node knows whether the file is private, so its patches are shown as if it were.
fn file_patches(role: &RoleDiff, path: &HostPath) -> Option<ShownChange> {
    let [old, new] = [&role.old, &role.new].map(|rendering| rendering.edits_of(path));
    let as_file = |edits: &[&FileEdit]| {
        private_file(edits.iter().map(|edit| match edit {
            FileEdit::Toml(text) => format!("{}\n", text.trim_end()),
            FileEdit::Yaml(_, content) => format!("{content:#}\n"),
        }))
    };
    let last = |rendering: &Rendering| Some(rendering.patches_of(path).pop()?.origin.clone());
    let origin = last(&role.new).or_else(|| last(&role.old))?;
    (old != new).then(|| ShownChange {
        verb: "patch",
        subject: path.to_string(),
        object: origin.object,
        remarks: Vec::new(),
        step: Step {
            path: path.clone(),
            before: as_file(&old),
            after: as_file(&new),
            is_secret: false,
        },
    })
}

fn private_file(texts: impl Iterator<Item = String>) -> Option<Item> {
    let text = String::from_iter(texts);
    let file = Form::File(text.as_str().into());
    (!text.is_empty()).then(|| Item::new(file, 0o600, facts::owner().ids()))
}

/// Only a node can look up the owner's name, so [`remarks`] shows the owner and this gives the usual one.
fn item(entry: &Entry) -> Item {
    let item = |form, mode| Item::new(form, entry.mode.unwrap_or(mode), facts::owner().ids());
    match planned(entry) {
        Planned::File(content) => item(Form::File(content), 0o644),
        Planned::Link(target) => item(Form::Link(target), 0o777),
        _ => item(Form::Folder, 0o755),
    }
}

fn remarks(old: Option<&Entry>, new: &Entry) -> Vec<String> {
    let mut remarks = Vec::new();
    match old.map(owner) {
        Some(old) if old != owner(new) => remarks.push(format!("(owner {old} → {})", owner(new))),
        None if owner(new) != "root:root" => remarks.push(format!("(owner {})", owner(new))),
        _ => {}
    }
    remarks.extend(new.secret().map(|secret| format!("(from {secret})")));
    if new.template().is_some() {
        remarks.push("(a template, which each node fills in)".to_owned());
    }
    if appends(new) {
        remarks.push("(appended to the node's own file)".to_owned());
    }
    remarks
}

fn appends(entry: &Entry) -> bool {
    matches!(entry.body, Body::File { contents: None, .. })
}

fn owner(entry: &Entry) -> String {
    let name = |account: &Option<Account>| match account {
        None | Some(Account::Id(0)) => "root".to_owned(),
        Some(Account::Id(id)) => id.to_string(),
        Some(Account::Name(name)) => name.clone(),
    };
    format!("{}:{}", name(&entry.user), name(&entry.group))
}

/// A static pod's manifest is private, and so its patches are shown as a private file.
fn patches_of(role: &RoleDiff) -> Vec<ShownChange> {
    let change = |pod: &String| {
        let as_file = |rendering: &Rendering| {
            let patches = rendering
                .static_pod_patches
                .iter()
                .filter(|patch| patch.target == *pod);
            private_file(patches.map(|patch| format!("{:#}\n", patch.content)))
        };
        let mut patches = role
            .new
            .static_pod_patches
            .iter()
            .chain(&role.old.static_pod_patches);
        Some(ShownChange {
            verb: "patch",
            subject: pod.clone(),
            object: patches
                .find(|patch| patch.target == *pod)?
                .origin
                .object
                .clone(),
            remarks: vec!["(the kubelet starts this static pod anew)".to_owned()],
            step: Step {
                path: HostPath::clean(pod),
                before: as_file(&role.old),
                after: as_file(&role.new),
                is_secret: false,
            },
        })
    };
    role.forecast
        .static_pods
        .iter()
        .filter_map(change)
        .collect()
}
