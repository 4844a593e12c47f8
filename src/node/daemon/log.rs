//! The log of the daemon and the controller: to the journal under systemd, and otherwise to standard error.

use std::{
    env, fmt, io,
    os::unix::net::UnixDatagram,
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
};

use mcfgd_analysis::settings::LogLevel;
use mcfgd_core::base::text::shorten;
use tracing::{
    Event, Level, Metadata, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    Layer,
    filter::dynamic_filter_fn,
    layer::{Context, SubscriberExt},
    util::SubscriberInitExt,
};

const JOURNAL_SOCKET: &str = "/run/systemd/journal/socket";
/// Keeps an entry well within the size of one datagram.
const LONGEST_FIELD: usize = 16 << 10;

static SHOWS_DEBUG: AtomicBool = AtomicBool::new(false);

pub fn start(level: LogLevel) {
    set_level(level);
    let journal = env::var_os("JOURNAL_STREAM").and_then(|_| Journal::open().ok());
    let layer = match journal {
        Some(journal) => journal.boxed(),
        None => tracing_subscriber::fmt::layer()
            .with_writer(io::stderr)
            .with_target(false)
            .boxed(),
    };
    let filter = dynamic_filter_fn(|metadata, _| is_shown(metadata));
    tracing_subscriber::registry()
        .with(layer.with_filter(filter))
        .init();
}

/// `MCFGD_LOG=debug` in the environment beats the setting.
pub fn set_level(level: LogLevel) {
    let is_forced = env::var("MCFGD_LOG").is_ok_and(|value| value.eq_ignore_ascii_case("debug"));
    SHOWS_DEBUG.store(is_forced || level == LogLevel::Debug, Ordering::Relaxed);
}

/// The libraries' own records may quote requests, and so the contents of files.
fn is_shown(metadata: &Metadata) -> bool {
    let most = if SHOWS_DEBUG.load(Ordering::Relaxed) {
        Level::DEBUG
    } else {
        Level::INFO
    };
    metadata.target().starts_with("mcfgd") && *metadata.level() <= most
}

/// journald's native protocol. The crates for it block when journald hangs, and a rollback must not wait for a log.
struct Journal {
    socket: UnixDatagram,
    /// Entries that the journal had no room for, since the last one that it took.
    lost: AtomicU64,
}

impl Journal {
    fn open() -> io::Result<Self> {
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket,
            lost: AtomicU64::new(0),
        })
    }

    fn send(&self, entry: &Entry) -> bool {
        self.socket.send_to(&entry.0, JOURNAL_SOCKET).is_ok()
    }
}

impl<S: Subscriber> Layer<S> for Journal {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut entry = Entry::new(*event.metadata().level());
        event.record(&mut entry);
        if !self.send(&entry) {
            self.lost.fetch_add(1, Ordering::Relaxed);
            return;
        }
        let lost = self.lost.swap(0, Ordering::Relaxed);
        if lost > 0 {
            let mut notice = Entry::new(Level::WARN);
            notice.add(
                "MESSAGE",
                &format!("{lost} log entries were lost, as the journal did not take them"),
            );
            if !self.send(&notice) {
                self.lost.fetch_add(lost, Ordering::Relaxed);
            }
        }
    }
}

struct Entry(Vec<u8>);

impl Entry {
    fn new(level: Level) -> Self {
        let priority = match level {
            Level::ERROR => "3",
            Level::WARN => "4",
            Level::INFO => "5",
            _ => "6",
        };
        let mut entry = Self(Vec::new());
        entry.add("PRIORITY", priority);
        entry.add("SYSLOG_IDENTIFIER", "mcfgd");
        entry
    }

    /// With its length, so that no value can pass for another field.
    fn add(&mut self, name: &str, value: &str) {
        let value = shorten(value, LONGEST_FIELD);
        let length = (value.len() as u64).to_le_bytes();
        self.0
            .extend([name.as_bytes(), b"\n", &length, value.as_bytes(), b"\n"].concat());
    }
}

impl Visit for Entry {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.add("MESSAGE", value),
            name => self.add(&format!("MCFGD_{}", name.to_uppercase()), value),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
