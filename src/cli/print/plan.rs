//! A plan, for people and as JSON.

use mcfgd_analysis::plan::{Cause, PathChange, Plan, Verb};
use mcfgd_core::{
    base::{Diagnostics, text},
    model::Action,
    render::Skipped,
    stored::Step,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{BOLD, DIM, Page, WARN, diff};
use crate::Shown;

pub fn summary(plan: &Plan) -> String {
    format!(
        "{}, {}",
        text::count(plan.changes.len(), "path"),
        text::count(plan.actions.len(), "action")
    )
}

/// Of a long plan this prints the beginning, and returns the rest.
pub fn page(plan: &Plan, skipped: &[Skipped], shown: Shown) -> Page {
    let mut page = Page::default();
    for change in &plan.changes {
        let verb = match change.verb {
            Verb::Create => "create",
            Verb::Replace => "replace",
            Verb::Update => "update",
            Verb::Remove => "remove",
            Verb::Restore => "restore",
        };
        page.lead(
            BOLD,
            &format!("{verb} {}", change.step.path),
            format!("({})", remarks(change).join("; ")),
        );
        diff::show(&mut page, &change.step, shown);
        page.print_if_long();
    }
    let mut folders: Vec<_> = plan.folders.iter().collect();
    folders.sort_by_key(|step| &step.path);
    for step in folders {
        let verb = if step.after.is_some() {
            "create"
        } else {
            "remove"
        };
        page.lead(DIM, &format!("{verb} {}/", step.path), "");
    }
    if !plan.settings.is_empty() {
        let value = |value: &Value| {
            if value.is_null() {
                "(not set)".to_owned()
            } else {
                value.to_string()
            }
        };
        page.line("")
            .lead(BOLD, "Kubelet settings:", "")
            .table(plan.settings.iter().map(|setting| {
                [
                    format!(
                        "  {}: {} → {}",
                        setting.key,
                        value(&setting.old),
                        value(&setting.new)
                    ),
                    format!("({})", setting.effect),
                ]
            }));
    }
    if let Some(forecast) = &plan.forecast
        && !forecast.allocatable.is_empty()
    {
        page.line("").lead(BOLD, "Allocatable:", "");
        for change in &forecast.allocatable {
            page.line(format!("  {change}"));
        }
    }
    for pod in &plan.pods {
        if pod.is_removed {
            page.line("")
                .line(format!("The kubelet stops the static pod {}.", pod.name));
            continue;
        }
        let added = pod
            .priority_added
            .map(|number| format!(", with `priority: {number}` added to match its class"));
        page.line("").line(format!(
            "The kubelet starts the static pod {} anew{}.",
            pod.name,
            added.unwrap_or_default()
        ));
    }
    if !plan.actions.is_empty() {
        page.line("").lead(BOLD, "Actions:", "");
        page.table(plan.actions.iter().map(|planned| {
            [
                format!("  {}", planned.action),
                format!("({})", text::list(&planned.reasons)),
            ]
        }));
        for path in &plan.resets {
            page.line(format!("  {path} is removed while the kubelet is stopped"));
        }
    }
    if plan.does_something() {
        page.line("");
    }
    let without_policy = plan
        .changes
        .iter()
        .filter(|change| change.policy.is_none() && !change.is_patched_pod);
    let without_policy = text::list(without_policy.map(|change| &change.step.path));
    if !without_policy.is_empty() {
        page.lead(
            WARN,
            "No policy,",
            format!("so nothing is restarted for: {without_policy}"),
        );
    }
    for drift in &plan.drift {
        page.lead(
            WARN,
            "Drift,",
            format!("left as it is: {} ({})", drift.path, drift.difference),
        );
    }
    for Skipped { name, role } in skipped {
        page.lead(
            WARN,
            "Skipped:",
            format!(
                "{name} is for the role {role}, and this node is {}.",
                plan.ledger.rendering.role
            ),
        );
    }
    page
}

fn remarks(change: &PathChange) -> Vec<String> {
    let mut remarks = vec![change.claim.object.clone()];
    if change.claim.declared != change.step.path {
        remarks.push(format!("declared as {}", change.claim.declared));
    }
    if !change.overrides.is_empty() {
        remarks.push(format!("overrides {}", text::list(&change.overrides)));
    }
    if change.verb == Verb::Replace {
        remarks.push("the original is kept".to_owned());
    }
    match change.cause {
        Cause::Desired => {}
        Cause::Drift => remarks.push("repairs drift".to_owned()),
        Cause::Resized => remarks.push("the node's size changed".to_owned()),
        Cause::Renewed => remarks.push("the platform rewrote it".to_owned()),
    }
    if let Some(policy) = &change.policy
        && policy.actions == [Action::None]
    {
        remarks.push(format!("no action, by the {}", policy.describe()));
    }
    remarks
}

pub fn json(
    plan: Option<&Plan>,
    skipped: &[Skipped],
    found: &Diagnostics,
    shown: Shown,
    result: impl Serialize,
) -> Value {
    let change = |change: &PathChange| {
        json!({
            "path": change.step.path,
            "declaredPath": change.claim.declared,
            "object": change.claim.object,
            "change": change.verb,
            "cause": change.cause,
            "overrides": change.overrides,
            "policy": change.policy.as_ref().map(|policy| policy.describe()),
            "diff": diff::lines(&change.step, shown),
        })
    };
    let folder = |step: &Step| {
        let verb = if step.after.is_some() {
            Verb::Create
        } else {
            Verb::Remove
        };
        json!({ "path": step.path, "change": verb })
    };
    json!({
        "result": result,
        "config": plan.map(|plan| &plan.ledger.rendering.name),
        "files": Vec::from_iter(plan.iter().flat_map(|plan| &plan.changes).map(change)),
        "directories": Vec::from_iter(plan.iter().flat_map(|plan| &plan.folders).map(folder)),
        "kubeletSettings": Vec::from_iter(plan.iter().flat_map(|plan| &plan.settings)),
        "forecast": plan.and_then(|plan| plan.forecast.as_ref()),
        "actions": Vec::from_iter(plan.iter().flat_map(|plan| &plan.actions)),
        "drift": Vec::from_iter(plan.iter().flat_map(|plan| &plan.drift)),
        "skipped": skipped,
        "diagnostics": Vec::from_iter(found.iter().chain(plan.iter().flat_map(|plan| plan.standing.iter()))),
    })
}
