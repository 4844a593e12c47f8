//! The lists of kernel modules to load at boot, and modprobe's configuration.

use mcfgd_core::base::{Diagnostic, Diagnostics, text::closest};

use super::format::Format;
use crate::{checks::file::File, kernel};

pub const MODULES_LOAD: Format = Format::lines(
    |file| kernel::MODULES_LOAD.drop_ins.reads(file.path),
    check_list,
);
pub const MODPROBE: Format = Format::lines(
    |file| file.folder() == "/etc/modprobe.d" && file.name_ends_with(&[".conf"]),
    check_modprobe,
);

const MODPROBE_COMMANDS: [&str; 7] = [
    "alias",
    "blacklist",
    "install",
    "options",
    "remove",
    "softdep",
    "weakdep",
];

fn check_list(file: &File, found: &mut Diagnostics) {
    if file.has_byte_order_mark() {
        found.push(file.byte_order_mark_error("systemd-modules-load"));
        return;
    }
    for line in file.lines(&['#', ';']) {
        let remedy = if line.text.contains(['#', ';']) {
            "put the comment on a line of its own"
        } else if line.text.contains(char::is_whitespace) || line.text.contains([',', '=']) {
            "write one module's name on each line; options and `blacklist` belong in /etc/modprobe.d"
        } else if line.text.contains('/') || line.text.contains(".ko") {
            "write the module's name without its folder and without .ko"
        } else {
            continue;
        };
        let fault = Diagnostic::error(
            "systemd takes this whole line for a module's name, and no module has that name",
        );
        found.push(fault.at(&line.place).help(remedy));
    }
}

fn check_modprobe(file: &File, found: &mut Diagnostics) {
    let mut is_continuation = false;
    for line in file.lines(&['#']) {
        let command = line
            .text
            .split_ascii_whitespace()
            .next()
            .unwrap_or_default();
        if !is_continuation && !MODPROBE_COMMANDS.contains(&command) {
            let remedy = match closest(command, MODPROBE_COMMANDS) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "start the line with a command such as `options`; modules to load belong in /etc/modules-load.d".to_owned(),
            };
            found.push(
                Diagnostic::warning("modprobe ignores this line")
                    .at(&line.place)
                    .help(remedy),
            );
        }
        is_continuation = line.text.ends_with('\\');
    }
}
