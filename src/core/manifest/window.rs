//! `maintenanceWindows`, in a pool and in the settings.

use std::collections::BTreeSet;

use jiff::civil::Time;

use crate::{
    base::{Diagnostics, text},
    model::{Day, Window, time_zone},
    yaml::{Field, Shape},
};

pub fn shape() -> Shape {
    let time = |description| {
        Shape::string(description).pattern("^ *[0-2]?[0-9](:[0-5][0-9]){0,2} *([aApP][mM])? *$")
    };
    let days = Shape::strings(
        "The days on which it opens, as in `Saturday`, `Sat` or `Mon-Fri`. The default is every day.",
    );
    let zone = Shape::string("An IANA name, as in `Europe/Berlin`. The default is `UTC`.");
    let window = Shape::map("")
        .optional("days", days.min(1))
        .required("start", time("When it opens, as in `22:00`."))
        .required(
            "end",
            time("When it closes. A time before `start` is on the next day."),
        )
        .optional("timeZone", zone);
    let description = "When a Drain or a Reboot may begin. With none, at any time. Other changes and rollbacks never wait.";
    Shape::list(description, window).max(20)
}

/// `None` if any of it is at fault, since the rest would allow other times than were meant.
pub fn read(list: &Field, found: &mut Diagnostics) -> Option<Vec<Window>> {
    let mut faults = Diagnostics::default();
    let items = list.list(&mut faults);
    let windows = Vec::from_iter(items.iter().filter_map(|item| window(item, &mut faults)));
    let is_whole = !faults.has_errors();
    found.extend(faults);
    is_whole.then_some(windows)
}

fn window(field: &Field, found: &mut Diagnostics) -> Option<Window> {
    let mut fields = field.map(found)?;
    let days = match fields.take("days") {
        Some(list) => days(&list, found),
        None => Day::WEEK.into(),
    };
    let start = fields
        .require("start", found)
        .and_then(|field| time(&field, found));
    let end = fields
        .require("end", found)
        .and_then(|field| time(&field, found));
    let zone = match fields.take("timeZone") {
        Some(field) => zone(&field, found),
        None => Some("UTC".to_owned()),
    };
    fields.finish(found);
    let start = start?;
    let end = end?;
    if start == end || start == Clock::EndOfDay {
        let remedy =
            "let `start` be before 24:00 and differ from `end`; a whole day is from 00:00 to 24:00";
        found.push(field.error("is never open").help(remedy));
    }
    Some(Window {
        days,
        start: start.time(),
        end: end.time(),
        time_zone: zone?,
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Clock {
    At(Time),
    /// 24:00.
    EndOfDay,
}

impl Clock {
    fn time(self) -> Time {
        match self {
            Self::At(time) => time,
            Self::EndOfDay => Time::midnight(),
        }
    }
}

fn time(field: &Field, found: &mut Diagnostics) -> Option<Clock> {
    let written = field.node.as_str().unwrap_or_default().replace(' ', "");
    if written == "24:00" {
        return Some(Clock::EndOfDay);
    }
    // Without this, `13:00pm` would be read too.
    let formats: &[&str] = if written.ends_with(['m', 'M']) {
        &["%I%p", "%I:%M%p"]
    } else {
        &["%H:%M", "%H:%M:%S"]
    };
    let time = formats
        .iter()
        .find_map(|format| Time::strptime(format, &written).ok());
    if time.is_none() {
        found.push(
            field
                .error("is not a time of day")
                .help("write it as \"22:30\""),
        );
    }
    time.map(Clock::At)
}

fn zone(field: &Field, found: &mut Diagnostics) -> Option<String> {
    let name = field.string(found)?;
    let known = time_zone(name.trim()).and_then(|zone| Some(zone.iana_name()?.to_owned()));
    if known.is_none() {
        let unknown = field.error(format!("is not a time zone: `{}`", text::brief(name)));
        found.push(unknown.help("give an IANA name, such as Europe/Berlin or UTC"));
    }
    known
}

/// Each item is a day, a range such as `Mon-Fri`, or several of those with commas. One item may stand for the list.
fn days(list: &Field, found: &mut Diagnostics) -> BTreeSet<Day> {
    let items = match list.node.as_str() {
        Some(_) => vec![list.clone()],
        None => list.list(found),
    };
    if items.is_empty() {
        found.push(
            list.error("names no day")
                .help("leave it out for every day"),
        );
    }
    let mut days = BTreeSet::new();
    for item in items {
        for part in item
            .string(found)
            .into_iter()
            .flat_map(|text| text.split(','))
        {
            match range(part) {
                Some(range) => days.extend(range),
                None => {
                    let unknown =
                        item.error(format!("is not a day: `{}`", text::brief(part.trim())));
                    found.push(unknown.help("write it as Saturday, Sat or Mon-Fri"));
                }
            }
        }
    }
    days
}

/// A range may wrap round the week's end, as `Fri-Mon` does.
fn range(text: &str) -> Option<Vec<Day>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let first = day(first)?;
    let last = day(last)?;
    let from_first = Day::WEEK
        .into_iter()
        .cycle()
        .skip_while(|day| *day != first);
    Some(
        from_first
            .take_while(|day| *day != last)
            .chain([last])
            .collect(),
    )
}

/// The name, or at least its first two letters, in any case.
fn day(word: &str) -> Option<Day> {
    let word = word.trim().to_lowercase();
    let is_meant =
        |day: &Day| word.len() >= 2 && format!("{day:?}").to_lowercase().starts_with(&word);
    Day::WEEK.into_iter().find(is_meant)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml;

    fn parse(text: &str) -> Result<String, String> {
        let documents = yaml::parse("test", format!("- {{{text}}}").as_bytes()).unwrap();
        let mut found = Diagnostics::default();
        let windows = read(&Field::document(&documents[0]), &mut found).ok_or(found.summary())?;
        let Window {
            days,
            start,
            end,
            time_zone,
        } = &windows[0];
        let days = String::from_iter(days.iter().map(|day| format!("{day:?}")[..2].to_owned()));
        Ok(format!("{days} {start} {end} {time_zone}"))
    }

    #[test]
    fn days_and_times_are_read_as_people_type_them() {
        for (text, expected) in [
            (
                "start: 22:00, end: 4:30",
                "MoTuWeThFrSaSu 22:00:00 04:30:00 UTC",
            ),
            (
                "days: [SAT, sunday], start: '00:00', end: 24:00",
                "SaSu 00:00:00 00:00:00 UTC",
            ),
            (
                "days: Fri - Mon, start: 10pm, end: 12:30 AM",
                "MoFrSaSu 22:00:00 00:30:00 UTC",
            ),
            (
                "days: 'Tues, Thurs', start: 01:00:00, end: 02:00, timeZone: europe/berlin",
                "TuTh 01:00:00 02:00:00 Europe/Berlin",
            ),
        ] {
            assert_eq!(parse(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn what_is_unclear_is_refused_with_its_place() {
        for (text, expected) in [
            (
                "start: 22, end: 4:00",
                "test:1:11: `[0].start` is not a time of day",
            ),
            ("start: 25:00, end: 4:00", "is not a time of day"),
            ("start: 13:00pm, end: 4:00", "is not a time of day"),
            ("start: 2:00, end: 02:00", "is never open"),
            ("start: 24:00, end: 02:00", "is never open"),
            ("start: 2:00", "has no `end`"),
            ("start: 1:00, end: 2:00, days: [S]", "is not a day: `S`"),
            ("start: 1:00, end: 2:00, days: []", "names no day"),
            (
                "start: 1:00, end: 2:00, timezone: UTC",
                "did you mean `timeZone`",
            ),
            (
                "start: 1:00, end: 2:00, timeZone: UTC+2",
                "is not a time zone",
            ),
            (
                "start: 1:00, end: 2:00, timeZone: ../../etc/passwd",
                "is not a time zone",
            ),
        ] {
            let refusal = parse(text).unwrap_err();
            assert!(refusal.contains(expected), "{text}: {refusal}");
        }
    }
}
