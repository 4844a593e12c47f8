//! `/etc/fstab`. A file system that cannot be mounted sends the next boot into emergency mode.

use std::collections::BTreeSet;

use mcfgd_core::base::{Diagnostic, Diagnostics, HostPath};

use super::format::Format;
use crate::checks::file::{File, Line};

pub const FORMAT: Format = Format::lines(|file| file.is("/etc/fstab"), check);

const FIELDS: &str = "write DEVICE MOUNT-POINT TYPE OPTIONS 0 0, with commas between the options and \\040 for a space";
/// Options that are often misspelt. No other option is within one letter of them.
const COMMON_OPTIONS: [&str; 5] = ["defaults", "nofail", "noauto", "noatime", "_netdev"];
/// The ways to name a device by a tag, each with the folder in which udev links it.
const TAGS: [(&str, &str); 4] = [
    ("UUID=", "/dev/disk/by-uuid"),
    ("LABEL=", "/dev/disk/by-label"),
    ("PARTUUID=", "/dev/disk/by-partuuid"),
    ("PARTLABEL=", "/dev/disk/by-partlabel"),
];

fn check(file: &File, found: &mut Diagnostics) {
    if file.has_byte_order_mark() {
        found.push(file.byte_order_mark_error("mount"));
        return;
    }
    let mut mount_points = BTreeSet::new();
    for line in file.lines(&['#']) {
        let fields = line.text.split_ascii_whitespace();
        let fields = Vec::from_iter(fields.take_while(|field| !field.starts_with('#')));
        let refuse = |cause: &str| {
            Diagnostic::error(format!("mount cannot use this line: {cause}"))
                .at(&line.place)
                .help(FIELDS)
        };
        let [device, mount_point, kind, rest @ ..] = fields.as_slice() else {
            found.push(refuse("it has fewer than three fields"));
            continue;
        };
        let options = Vec::from_iter(
            rest.first()
                .into_iter()
                .flat_map(|options| options.split(',')),
        );
        let is_swap = *kind == "swap";
        if rest
            .iter()
            .skip(1)
            .take(2)
            .any(|number| number.parse::<i32>().is_err())
        {
            found.push(refuse("its fifth or sixth field is not a number"));
        } else if !is_swap && !mount_point.starts_with('/') && *mount_point != "none" {
            found.push(refuse("its mount point is not an absolute path"));
        } else if kind.split(',').any(|word| COMMON_OPTIONS.contains(&word)) {
            found.push(refuse("it has options in place of the type"));
        } else if TAGS.iter().any(|(tag, _)| device == tag) {
            found.push(refuse("its device is empty"));
        } else {
            check_options(file, &line, &options, found);
            check_device(file, &line, device, &options, found);
            if !is_swap
                && mount_point.starts_with('/')
                && !mount_points.insert(HostPath::clean(mount_point))
            {
                let warning = Diagnostic::warning(
                    "an earlier line has the same mount point, so systemd ignores this one",
                );
                found.push(warning.at(&line.place).help("keep one of the two"));
            }
        }
    }
}

fn check_options(file: &File, line: &Line, options: &[&str], found: &mut Diagnostics) {
    for option in options {
        let is_near =
            |known: &&str| option.len() < 10 && strsim::damerau_levenshtein(option, known) == 1;
        if let Some(meant) = COMMON_OPTIONS.into_iter().find(is_near) {
            let message = format!(
                "the mount fails if its file system does not know the option {}",
                file.quote(option)
            );
            found.push(
                Diagnostic::warning(message)
                    .at(&line.place)
                    .help(format!("did you mean `{meant}`?")),
            );
        }
    }
}

/// Only a warning, because the device may be attached before the next boot.
fn check_device(file: &File, line: &Line, device: &str, options: &[&str], found: &mut Diagnostics) {
    let is_optional = options
        .iter()
        .any(|option| matches!(*option, "nofail" | "noauto" | "x-systemd.automount"));
    let tagged = TAGS.iter().find_map(|(tag, folder)| {
        Some(HostPath::clean(folder).join(device.strip_prefix(tag)?.trim_matches('"')))
    });
    let path = tagged.unwrap_or_else(|| HostPath::clean(device));
    if file.node.is_live
        && !is_optional
        && path.is_within("/dev")
        && matches!(file.node.tree.target_kind(&path), Ok(None))
    {
        let message = format!(
            "the node has no device {}, and would not finish a boot without it",
            file.quote(device)
        );
        found.push(
            Diagnostic::warning(message)
                .at(&line.place)
                .help("correct the device, or add the option `nofail`"),
        );
    }
}
