//! What a reconcile is doing, as it happens.

use mcfgd_engine::Event;

use super::{DIM, Page, WARN};

pub fn progress(event: &Event) {
    let mut page = Page::default();
    match event {
        Event::Doing(what) => page.lead(DIM, "..", what),
        Event::Trouble(what) => page.lead(WARN, "!!", what),
        Event::Recorded(record) if record.revision.is_none() => {
            page.lead(WARN, "!!", record.reason.clone().unwrap_or_default())
        }
        Event::Note(_) | Event::Recorded(_) | Event::Planned { .. } => return,
    }
    .print_to_stderr();
}
