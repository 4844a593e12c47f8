//! Conditions, and the events that their changes call for.

use jiff::Timestamp;
use mcfgd_core::base::text::{list, shorten};

use crate::crd::{Condition, ConditionType, Reason};

const LONGEST_MESSAGE: usize = 4096;

/// Why a condition is as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub reason: Reason,
    pub message: String,
}

impl Cause {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
        }
    }

    /// A cause whose message lists `items`, if there are any.
    pub fn listing(reason: Reason, items: impl Iterator<Item = String>) -> Option<Self> {
        let message = list(items);
        (!message.is_empty()).then_some(Self { reason, message })
    }
}

/// A cause that needs no message.
impl From<Reason> for Cause {
    fn from(reason: Reason) -> Self {
        Self::new(reason, "")
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Event {
    pub r#type: EventType,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    Normal,
    Warning,
}

/// Which changes of a condition are also an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Announce {
    Never,
    /// A normal event for each new reason.
    Progress,
    /// A warning for each new reason.
    EachReason,
    /// A warning for each new reason or message.
    EachMessage,
}

/// Builds an object's next conditions from those that it has.
pub struct Conditions<'a> {
    before: &'a [Condition],
    now: Timestamp,
    pub list: Vec<Condition>,
    pub events: Vec<Event>,
}

impl<'a> Conditions<'a> {
    pub fn after(before: &'a [Condition], now: Timestamp) -> Self {
        // Kubernetes writes these times in whole seconds.
        let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
        Self {
            before,
            now,
            list: Vec::new(),
            events: Vec::new(),
        }
    }

    pub fn set(&mut self, name: ConditionType, is_true: bool, cause: &Cause, announce: Announce) {
        let message = shorten(&cause.message, LONGEST_MESSAGE).into_owned();
        let unchanged =
            Condition::find(self.before, name).filter(|before| before.is_true() == is_true);
        let has_new_reason = unchanged.is_none_or(|before| !before.has_reason(cause.reason));
        let has_new_message = unchanged.is_none_or(|before| before.message != message);
        let event_type = match announce {
            Announce::Progress if has_new_reason => Some(EventType::Normal),
            Announce::EachReason if has_new_reason => Some(EventType::Warning),
            Announce::EachMessage if has_new_reason || has_new_message => Some(EventType::Warning),
            _ => None,
        };
        if let Some(r#type) = event_type {
            let cause = Cause::new(cause.reason, &message);
            self.events.push(Event { r#type, cause });
        }
        self.list.push(Condition {
            r#type: name.to_string(),
            status: if is_true { "True" } else { "False" }.to_owned(),
            reason: cause.reason.to_string(),
            message,
            last_transition_time: unchanged.map_or(self.now, |before| before.last_transition_time),
        });
    }

    /// The conditions from before, with those replaced that have been set.
    pub fn with_the_rest(&self) -> Vec<Condition> {
        let latest = |before: &'a Condition| {
            let set = self.list.iter().find(|set| set.r#type == before.r#type);
            set.unwrap_or(before).clone()
        };
        self.before.iter().map(latest).collect()
    }

    pub fn set_true(&mut self, name: ConditionType, cause: &Cause, announce: Announce) {
        self.set(name, true, cause, announce);
    }

    pub fn set_false(&mut self, name: ConditionType, cause: &Cause, announce: Announce) {
        self.set(name, false, cause, announce);
    }

    /// For a condition such as Degraded, which is true while there is a cause.
    pub fn true_if(&mut self, name: ConditionType, cause: Option<&Cause>, announce: Announce) {
        match cause {
            Some(cause) => self.set_true(name, cause, announce),
            None => self.set_false(name, &Reason::AsExpected.into(), Announce::Never),
        }
    }

    /// For a condition such as NodesInPools, which is false while there is a cause.
    pub fn false_if(&mut self, name: ConditionType, cause: Option<&Cause>, announce: Announce) {
        match cause {
            Some(cause) => self.set_false(name, cause, announce),
            None => self.set_true(name, &Reason::AsExpected.into(), Announce::Never),
        }
    }
}

/// An object's next status, and the events to record once it is stored.
pub struct NextStatus<T> {
    pub status: T,
    pub events: Vec<Event>,
}
