//! Permission modes, and the mistakes that come of writing them in decimal.

use super::version::Version;
use crate::{
    base::{Diagnostic, Diagnostics},
    yaml::{Field, Shape, Value},
};

const SPECIAL_BITS: u32 = 0o7000;
const OWNER_READS: u32 = 0o400;
/// In decimal these are 504, 505 and 511, whose digits look like a mode too.
const COMMON: [u32; 3] = [0o770, 0o771, 0o777];

pub fn shape() -> Shape {
    Shape::int64("Permission bits. Write them in octal, as in 0644.")
        .rule("self >= 0 && self <= 4095", "must be between 0 and 07777")
        .rule(
            "!(self in [600, 640, 644, 660, 664, 666, 700, 750, 755, 770, 775, 777])",
            "looks like an octal mode written in decimal; write it with a leading zero, as in 0644",
        )
}

pub fn read(field: &Field, version: Version, found: &mut Diagnostics) -> Option<u32> {
    let remedy = "write it in octal with a leading zero and no quotes, such as 0644, or in decimal, such as 420";
    let Value::Int(number) = field.node.value else {
        found.push(
            field
                .error(format!(
                    "must be an integer, not {}",
                    field.node.type_name()
                ))
                .help(remedy),
        );
        return None;
    };
    let mode = u32::try_from(number).ok().filter(|mode| *mode <= 0o7777);
    let meant = with_leading_zero(number);
    let Some(mode) = mode else {
        found.push(match meant {
            Some(meant) => missing_zero(field, number, meant),
            None => field.error("is not between 0 and 07777").help(remedy),
        });
        return None;
    };
    let has_special_bits = mode & SPECIAL_BITS != 0;
    // 644 is 01204, which nobody wants. 1517 is 02755, which somebody may.
    if let Some(meant) = meant
        && has_special_bits
        && !is_usual(mode)
        && (mode < 1000 || is_usual(meant))
    {
        found.push(missing_zero(field, number, meant));
        return None;
    }
    if has_special_bits && !version.has_special_bits() {
        let fault = field.error(format!(
            "is 0{mode:o}, but Ignition before 3.6.0 drops setuid, setgid and sticky bits"
        ));
        let plain = mode & !SPECIAL_BITS;
        found.push(fault.help(format!(
            "set `ignition.version` to 3.6.0 to have them, or write 0{plain:o}"
        )));
        return None;
    }
    Some(mode)
}

/// For a valid `mode`, such as 400, that is far more often meant as octal.
pub fn slip(field: &Field, mode: u32) -> Option<Diagnostic> {
    let meant = with_leading_zero(mode.into())?;
    // As in 111, which would let anyone write.
    let makes_more_sense = owner_may_do_most(meant) && !is_usual(mode);
    let is_slip = mode & SPECIAL_BITS == 0
        && mode != meant
        && !COMMON.contains(&mode)
        && (is_usual(meant) || makes_more_sense);
    is_slip.then(|| {
        let way_out = format!("if you do mean 0{mode:o}, list the path in `spec.uncheckedPaths`");
        missing_zero(field, mode.into(), meant)
            .note(&way_out)
            .slip()
    })
}

/// The mode that the digits of `number` would be in octal.
fn with_leading_zero(number: i128) -> Option<u32> {
    let mode = u32::from_str_radix(&number.to_string(), 8).ok();
    mode.filter(|mode| *mode <= 0o7777)
}

fn missing_zero(field: &Field, number: i128, meant: u32) -> Diagnostic {
    field
        .error(format!(
            "is {number} in decimal, which is 0{number:o} in octal"
        ))
        .help(format!(
            "for 0{meant:o}, write 0{meant:o} in YAML or {meant} in JSON"
        ))
}

fn is_usual(mode: u32) -> bool {
    mode & OWNER_READS != 0 && owner_may_do_most(mode)
}

/// Whether the owner may do all that anyone else may.
fn owner_may_do_most(mode: u32) -> bool {
    let owner = mode >> 6 & 7;
    let others = (mode >> 3 | mode) & 7;
    others & !owner == 0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml;

    fn mode(text: &str, version: Version) -> (Option<u32>, Diagnostics) {
        let mut found = Diagnostics::default();
        (
            read(
                &Field::document(&yaml::parse("t", text.as_bytes()).unwrap()[0]),
                version,
                &mut found,
            ),
            found,
        )
    }

    #[test]
    fn each_spelling_reads_alike() {
        for (text, value) in [
            ("420", 0o644),
            ("0644", 0o644),
            ("0o644", 0o644),
            ("0", 0),
            ("256", 0o400),
            ("511", 0o777),
            ("504", 0o770),
            ("04755", 0o4755),
            ("04111", 0o4111),
            ("1023", 0o1777),
            ("1517", 0o2755),
        ] {
            assert_eq!(
                mode(text, Version::Three(6)),
                (Some(value), Diagnostics::default()),
                "{text}"
            );
        }
    }

    #[test]
    fn mistakes_are_refused_with_what_was_meant() {
        for (text, hint) in [
            ("644", "write 0644 in YAML or 420 in JSON"),
            ("600", "write 0600"),
            ("755", "write 0755"),
            ("777", "write 0777"),
            ("1777", "write 01777"),
            ("2755", "write 02755"),
            ("4755", "write 04755"),
            ("'0644'", "no quotes"),
            ("0689", "must be an integer"),
            ("-1", "between"),
            ("0100644", "between"),
        ] {
            let (mode, found) = mode(text, Version::Three(6));
            assert!(
                mode.is_none() && found.summary().contains(hint),
                "{text}: {found:?}"
            );
        }
    }

    #[test]
    fn only_numbers_that_look_like_a_usual_mode_are_slips() {
        let node = &yaml::parse("t", b"0").unwrap()[0];
        let slips = (0..=0o7777).filter(|mode| slip(&Field::document(node), *mode).is_some());
        let expected = [
            100, 101, 110, 111, 200, 202, 220, 222, 300, 301, 302, 303, 310, 311, 312, 313, 322,
            323, 330, 331, 400, 404, 440, 444, 500, 501, 510,
        ];
        assert_eq!(Vec::from_iter(slips), expected);
    }

    #[test]
    fn special_bits_are_never_dropped() {
        for version in [Version::Two, Version::Three(5)] {
            assert!(mode("01777", version).1.summary().contains("to 3.6.0"));
        }
    }
}
