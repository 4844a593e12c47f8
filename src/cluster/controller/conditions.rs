//! Conditions, and the events that their changes call for.

use jiff::Timestamp;

use crate::{base::text::shorten, cluster::crd::Condition};

const LONGEST_MESSAGE: usize = 4096;

#[derive(Debug, PartialEq, Eq)]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

/// When a condition is worth an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tell {
    Never,
    /// A plain event when its reason changes.
    Progress,
    /// A warning when its reason changes.
    Warn,
    /// A warning when its reason or its message changes.
    WarnOfEach,
}

impl Tell {
    pub fn when(self, due: bool) -> Self {
        if due { self } else { Self::Never }
    }
}

pub struct Conditions<'a> {
    before: &'a [Condition],
    now: Timestamp,
    pub list: Vec<Condition>,
    pub events: Vec<Event>,
}

impl<'a> Conditions<'a> {
    pub fn after(before: &'a [Condition], now: Timestamp) -> Self {
        let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
        Self {
            before,
            now,
            list: Vec::new(),
            events: Vec::new(),
        }
    }

    pub fn set(&mut self, name: &str, holds: bool, reason: &str, message: &str, tell: Tell) {
        let status = if holds { "True" } else { "False" };
        let message = shorten(message, LONGEST_MESSAGE).into_owned();
        let same = self
            .before
            .iter()
            .find(|before| before.r#type == name && before.status == status);
        let is_news = same.is_none_or(|before| {
            before.reason != reason || (tell == Tell::WarnOfEach && before.message != message)
        });
        if is_news && tell != Tell::Never {
            self.events.push(Event {
                warning: tell != Tell::Progress,
                reason: reason.into(),
                message: message.clone(),
            });
        }
        self.list.push(Condition {
            r#type: name.into(),
            status: status.into(),
            reason: reason.into(),
            message,
            last_transition_time: same.map_or(self.now, |before| before.last_transition_time),
        });
    }

    /// A condition that holds while there is a fault, given as its reason and message.
    pub fn fault(&mut self, name: &str, fault: Option<&(&str, String)>, tell: Tell) {
        let (reason, message) =
            fault.map_or(("AsExpected", ""), |(reason, message)| (reason, message));
        self.set(
            name,
            fault.is_some(),
            reason,
            message,
            tell.when(fault.is_some()),
        );
    }
}
