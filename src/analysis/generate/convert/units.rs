//! A unit's `enabled` and `mask` as drop-ins.

use std::collections::BTreeSet;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath, Place, text::brief},
    model::Action,
    unit::{self, NEVER_HOLDS},
    yaml::Element,
};
use serde_json::json;

use super::{edit, policies::Policies};

/// Every boot that runs a kubelet reaches it.
const TARGET: &str = "multi-user.target";
const MASK: &str = "zz-mask.conf";

/// A drop-in that turns `subject` on or off.
struct Switch {
    subject: String,
    /// The unit that gets the drop-in.
    unit: String,
    name: String,
    line: String,
    place: Place,
}

/// `spec` is a MachineConfig's, and `masked` has the masks on its nodes.
/// Returns the policies that put the new drop-ins into effect.
pub fn translate(spec: &mut Element, masked: &BTreeSet<&str>, found: &mut Diagnostics) -> Policies {
    let mut policies = Policies::new();
    let Some(units) = edit::list(spec, &["config", "systemd", "units"]) else {
        return policies;
    };
    let mut switches = Vec::from_iter(units.iter().filter_map(|unit| unmask(unit, masked)));
    switches.extend(units.iter_mut().filter_map(|unit| take_switch(unit, found)));
    for switch in switches {
        let Switch {
            subject,
            unit,
            name,
            line,
            place,
        } = switch;
        let path = HostPath::clean(&format!("/etc/systemd/system/{unit}.d/{name}"));
        policies.insert(path, vec![Action::DaemonReload, Action::Restart(subject)]);
        let drop_in = json!({"name": name, "contents": format!("[Unit]\n{line}\n")});
        match units.iter_mut().find(|it| unit_name(it) == Some(&unit)) {
            Some(entry) => edit::push(entry, "dropins", Element::placed(&place, &drop_in)),
            None => units.push(Element::placed(
                &place,
                &json!({"name": unit, "dropins": [drop_in]}),
            )),
        }
    }
    units.retain(|unit| {
        unit_name(unit).is_none() || unit.as_map().is_none_or(|pairs| pairs.len() > 1)
    });
    policies
}

/// For `mask: false`, an idle drop-in at the path of another source's mask, so that the later object still wins.
fn unmask(unit: &Element, masked: &BTreeSet<&str>) -> Option<Switch> {
    let subject = unit_name(unit).filter(|name| masked.contains(name))?;
    (edit::flag(unit, "mask") == Some(false)).then(|| Switch {
        subject: subject.to_owned(),
        unit: subject.to_owned(),
        name: MASK.to_owned(),
        line: "# Not masked.".to_owned(),
        place: unit.place.clone(),
    })
}

pub fn unit_name(unit: &Element) -> Option<&str> {
    unit.get("name")?
        .as_str()
        .filter(|name| unit::check_name(name).is_ok())
}

fn take_switch(unit: &mut Element, found: &mut Diagnostics) -> Option<Switch> {
    let subject = unit_name(unit)?.to_owned();
    let enabled = edit::take_flag(unit, "enabled");
    if let Some((key, contents)) = edit::take(unit, &["contents"])
        && !contents.is_blank()
    {
        let error = Diagnostic::error(format!(
            "the unit {} cannot move: mcfgd never writes a whole unit",
            brief(&subject)
        ));
        let recipe = nearest_recipe(&subject, enabled.map(|(_, flag)| flag));
        found.push(
            error
                .at(&key.place)
                .help(format!("ship it in the OS image, or {recipe}")),
        );
        return None;
    }
    let mask = edit::take_flag(unit, "mask");
    if let Some((_, false)) = mask {
        // It stays, so that a node on which the unit is masked refuses the object.
        edit::put(unit, &["mask"], &json!(false));
    }
    match (mask, enabled) {
        (Some((key, true)), _) | (_, Some((key, true))) if subject.contains("@.") => {
            let error = Diagnostic::error(format!(
                "`{}` cannot move: {subject} is a template",
                key.name
            ));
            found.push(
                error
                    .at(&key.place)
                    .help("name each instance, as in getty@tty1.service"),
            );
            None
        }
        (Some((key, true)), _) => Some(Switch {
            unit: subject.clone(),
            name: MASK.to_owned(),
            line: NEVER_HOLDS.join("="),
            place: key.place,
            subject,
        }),
        (_, Some((key, true))) => Some(Switch {
            unit: TARGET.to_owned(),
            name: format!("50-enable-{subject}.conf"),
            line: format!("Wants={subject}"),
            place: key.place,
            subject,
        }),
        (_, Some((key, false))) => {
            let error = Diagnostic::error(format!(
                "`enabled: false` cannot move: mcfgd never deletes the link that enables {subject}"
            ));
            let remedy = "write `mask: true` if the unit must never run, or remove the field if the OS does not enable it";
            found.push(error.at(&key.place).help(remedy));
            None
        }
        (_, None) => None,
    }
}

fn nearest_recipe(name: &str, enabled: Option<bool>) -> &'static str {
    match name.rsplit('.').next() {
        Some("mount" | "automount" | "swap") => {
            "use a line in /etc/fstab: see mount.yaml in docs/recipes.md"
        }
        Some("service") if enabled == Some(false) => {
            "change the OS's own unit with `dropins`; to turn it off, write only `mask: true`"
        }
        Some("service") => {
            "run its command before the kubelet starts: see before-kubelet.yaml in docs/recipes.md; \
             if the OS has the unit, change it with `dropins`"
        }
        _ => {
            "turn on one that the OS has, and change it with `dropins`: see unit-on.yaml in docs/recipes.md"
        }
    }
}
