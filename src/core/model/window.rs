//! Maintenance windows: when a Drain or a Reboot may begin.

use std::{collections::BTreeSet, fmt};

use jiff::{
    SignedDuration, Timestamp, ToSpan,
    civil::{Date, Time},
    tz::{self, TimeZone, TimeZoneDatabase},
};
use serde::{Deserialize, Serialize};

/// Daylight saving can skip a weekly window once, so its next opening is at most two weeks away.
const HORIZON_DAYS: i64 = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Day {
    Monday,
    Tuesday,
    Wednesday,
    Thursday,
    Friday,
    Saturday,
    Sunday,
}

impl Day {
    pub const WEEK: [Self; 7] = [
        Self::Monday,
        Self::Tuesday,
        Self::Wednesday,
        Self::Thursday,
        Self::Friday,
        Self::Saturday,
        Self::Sunday,
    ];

    fn of(date: Date) -> Self {
        Self::WEEK[usize::from(date.weekday().to_monday_zero_offset().unsigned_abs())]
    }
}

/// It is open exactly while the clock on the wall in its time zone is between `start` and `end`. So an hour that
/// daylight saving skips is lost, and one that it repeats counts twice.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// The days on which it opens.
    pub days: BTreeSet<Day>,
    pub start: Time,
    /// Unless this is after `start`, it is on the next day.
    pub end: Time,
    pub time_zone: String,
}

/// The host's rules for a zone are likely to be the newer ones. Those built in serve a host that has none.
pub fn time_zone(name: &str) -> Option<TimeZone> {
    let built_in = || TimeZoneDatabase::bundled().get(name);
    tz::db().get(name).or_else(|_| built_in()).ok()
}

impl Window {
    /// A window in a zone that is not known here stays closed.
    fn is_open(&self, at: Timestamp) -> bool {
        let Some(zone) = time_zone(&self.time_zone) else {
            return false;
        };
        let local = zone.to_datetime(at);
        let opens_on = |date| self.days.contains(&Day::of(date));
        let has_opened_today = opens_on(local.date()) && local.time() >= self.start;
        if self.start < self.end {
            return has_opened_today && local.time() < self.end;
        }
        let opened_yesterday = local.date().yesterday().is_ok_and(opens_on);
        has_opened_today || (opened_yesterday && local.time() < self.end)
    }

    /// Every instant of the coming days at which it might open or close.
    fn edges(&self, now: Timestamp) -> Vec<Timestamp> {
        let Some(zone) = time_zone(&self.time_zone) else {
            return Vec::new();
        };
        let mut edges = Vec::new();
        let dates = zone.to_datetime(now).date().series(1.day());
        for date in dates.take(HORIZON_DAYS as usize + 1) {
            for time in [self.start, self.end] {
                let instants = zone.to_ambiguous_timestamp(date.to_datetime(time));
                edges.extend(instants.earlier());
                edges.extend(instants.later());
            }
        }
        let horizon = SignedDuration::from_hours(24 * HORIZON_DAYS);
        let clock_changes = zone.following(now).map(|change| change.timestamp());
        edges.extend(clock_changes.take_while(|at| at.duration_since(now) < horizon));
        edges
    }
}

/// Lists of windows that all apply, such as a pool's and a node's own. An empty list is always open.
pub struct Schedule<'a>(pub &'a [&'a [Window]]);

impl Schedule<'_> {
    pub(crate) fn is_open(&self, at: Timestamp) -> bool {
        let is_open =
            |list: &&[Window]| list.is_empty() || list.iter().any(|window| window.is_open(at));
        self.0.iter().all(is_open)
    }

    /// When it next opens or closes. `None` if it never does.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let windows = self.0.iter().copied().flatten();
        let edges = BTreeSet::from_iter(windows.flat_map(|window| window.edges(now)));
        let is_open = self.is_open(now);
        edges
            .into_iter()
            .find(|at| *at > now && self.is_open(*at) != is_open)
    }

    /// `None` while it is open.
    pub fn closed(&self, now: Timestamp) -> Option<Closed> {
        if self.is_open(now) {
            return None;
        }
        let first = self.0.iter().copied().flatten().next()?;
        Some(Closed {
            opens: self.next_change(now),
            time_zone: first.time_zone.clone(),
        })
    }
}

/// No window is open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Closed {
    /// `None` if the pool's windows and the node's are never open together.
    pub opens: Option<Timestamp>,
    /// The zone to show that time in.
    pub time_zone: String,
}

impl fmt::Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(opens) = self.opens else {
            return f.write_str("no maintenance window opens within two weeks; check that the node's and the pool's overlap");
        };
        let local = opens.to_zoned_datetime(time_zone(&self.time_zone).unwrap_or(TimeZone::UTC));
        write!(
            f,
            "the next maintenance window opens on {}",
            local.strftime("%a %Y-%m-%d at %H:%M %Q")
        )
    }
}

/// What a node's pool says about draining or rebooting it. It is not part of the rendering, so that editing it
/// starts no rollout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DisruptionLimits {
    pub windows: Vec<Window>,
    /// The rollout stands still, so no drain may begin or go on.
    pub paused: bool,
    /// No window applies, not even the node's own: the pool is being rolled back, or the node has no pods yet.
    pub urgent: bool,
}

impl DisruptionLimits {
    /// From the Node's annotation. One that cannot be read allows nothing, until the controller writes it again.
    pub fn read(annotation: Option<&str>) -> Self {
        let unreadable = Self {
            paused: true,
            ..Self::default()
        };
        annotation.map_or_else(Self::default, |json| {
            serde_json::from_str(json).unwrap_or(unreadable)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `DAYS START END ZONE`, where Monday is 1.
    fn window(text: &str) -> Window {
        let [days, start, end, zone] = Vec::from_iter(text.split(' ')).try_into().unwrap();
        Window {
            days: days
                .bytes()
                .map(|digit| Day::WEEK[usize::from(digit - b'1')])
                .collect(),
            start: start.parse().unwrap(),
            end: end.parse().unwrap(),
            time_zone: zone.to_owned(),
        }
    }

    /// 2026-01-05 is a Monday. Berlin's clocks skip 02:00 to 03:00 on 2026-03-29, and repeat it on 2026-10-25.
    #[test]
    fn windows_open_and_close_by_the_local_clock() {
        let night = "6 22:00 04:00 Europe/Berlin";
        for (text, now, expected) in [
            (
                "1234567 02:00 04:00 UTC",
                "01-05T01:59",
                "opens 01-05T02:00",
            ),
            (
                "1234567 02:00 04:00 UTC",
                "01-05T02:00",
                "closes 01-05T04:00",
            ),
            (
                "1234567 02:00 04:00 UTC",
                "01-05T04:00",
                "opens 01-06T02:00",
            ),
            ("67 00:00 00:00 UTC", "01-10T12:00", "closes 01-12T00:00"),
            (
                "1 01:00 02:00 Asia/Kathmandu",
                "01-05T00:00",
                "opens 01-11T19:15",
            ),
            (night, "01-10T02:00", "opens 01-10T21:00"),
            (night, "01-11T02:00", "closes 01-11T03:00"),
            (night, "07-06T00:00", "opens 07-11T20:00"),
            (night, "03-28T21:00", "closes 03-29T02:00"),
            (night, "10-24T20:00", "closes 10-25T03:00"),
            (
                "7 02:00 03:00 Europe/Berlin",
                "03-23T00:00",
                "opens 04-05T00:00",
            ),
            (
                "7 02:30 04:00 Europe/Berlin",
                "03-29T00:00",
                "opens 03-29T01:00",
            ),
            (
                "7 01:00 02:30 Europe/Berlin",
                "03-29T00:30",
                "closes 03-29T01:00",
            ),
            (
                "7 01:00 02:30 Europe/Berlin",
                "10-25T00:40",
                "opens 10-25T01:00",
            ),
        ] {
            let windows = [window(text)];
            let schedule = Schedule(&[&windows]);
            let now = format!("2026-{now}Z").parse().unwrap();
            let verb = if schedule.is_open(now) {
                "closes"
            } else {
                "opens"
            };
            let change = schedule.next_change(now).unwrap().strftime("%m-%dT%H:%M");
            assert_eq!(format!("{verb} {change}"), expected, "{text} at {now}");
        }
    }

    #[test]
    fn the_nodes_windows_and_the_pools_must_both_be_open() {
        let now = "2026-01-05T00:00Z".parse().unwrap();
        let pool = [
            window("3 01:00 03:00 Europe/Berlin"),
            window("6 01:00 09:00 UTC"),
        ];
        let closed = |node: &[Window]| Schedule(&[&pool, node]).closed(now).unwrap().to_string();
        assert!(closed(&[]).ends_with("Wed 2026-01-07 at 01:00 Europe/Berlin"));
        assert!(
            closed(&[window("1234567 05:00 06:00 UTC")])
                .ends_with("Sat 2026-01-10 at 06:00 Europe/Berlin")
        );
        assert!(closed(&[window("2 05:00 06:00 UTC")]).contains("overlap"));
        assert!(
            closed(&[window("1234567 00:00 00:00 Mars/Olympus")]).contains("no maintenance window")
        );
        assert_eq!(Schedule(&[&[], &[]]).closed(now), None);
    }
}
