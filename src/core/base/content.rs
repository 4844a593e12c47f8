//! File contents, which may be secrets.
//!
//! Contents that come from the state folder are known by their digest, and are read only when their bytes are first
//! needed. Comparing two contents needs no bytes.

use std::{
    cell::RefCell,
    fmt, io,
    ops::Deref,
    sync::{Arc, OnceLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::digest::Digest;

/// Starts a reference to stored contents. No base64 does.
pub const REFERENCE: &str = "sha256:";
/// The base64 of this many bytes is no longer than a reference.
const LONGEST_INLINE: usize = 48;

/// Bytes that are cheap to clone and that `Debug` never shows.
#[derive(Clone)]
pub struct Content(Arc<Inner>);

enum Inner {
    Given {
        bytes: Vec<u8>,
        digest: OnceLock<Digest>,
    },
    Stored {
        digest: Digest,
        bytes: OnceLock<Vec<u8>>,
        source: Arc<dyn ContentSource>,
    },
}

/// Where stored contents are read from.
pub trait ContentSource: Send + Sync {
    /// On a failure it must keep the error, so that whoever has used the contents can ask for it afterwards.
    fn load(&self, digest: &Digest) -> Option<Vec<u8>>;
}

impl Content {
    pub fn digest(&self) -> &Digest {
        match &*self.0 {
            Inner::Given { bytes, digest } => digest.get_or_init(|| Digest::of(bytes)),
            Inner::Stored { digest, .. } => digest,
        }
    }

    /// The bytes, for anything that writes them.
    pub fn load(&self) -> io::Result<&[u8]> {
        match &*self.0 {
            Inner::Given { bytes, .. } => Ok(bytes),
            Inner::Stored {
                digest,
                bytes,
                source,
            } => match bytes.get() {
                Some(bytes) => Ok(bytes),
                None => {
                    let lost =
                        || io::Error::other("its contents cannot be read from the state folder");
                    let loaded = source.load(digest).ok_or_else(lost)?;
                    Ok(bytes.get_or_init(|| loaded))
                }
            },
        }
    }

    /// Runs `serialize` with each larger content written as a reference. Also returns those contents, to be stored.
    pub fn by_reference<T>(serialize: impl FnOnce() -> T) -> (T, Vec<Self>) {
        REFERENCED.set(Some(Vec::new()));
        let result = serialize();
        (result, REFERENCED.take().unwrap_or_default())
    }

    /// Runs `deserialize` with references standing for contents in `source`. Anywhere else a reference is an error.
    pub fn from_source<T>(source: Arc<dyn ContentSource>, deserialize: impl FnOnce() -> T) -> T {
        SOURCE.set(Some(source));
        let result = deserialize();
        SOURCE.set(None);
        result
    }

    pub fn is_in_memory(&self) -> bool {
        self.given().is_some()
    }

    fn given(&self) -> Option<&[u8]> {
        match &*self.0 {
            Inner::Given { bytes, .. } => Some(bytes),
            Inner::Stored { .. } => None,
        }
    }
}

// serde has no other way to hand a context down to a field.
thread_local! {
    static REFERENCED: RefCell<Option<Vec<Content>>> = const { RefCell::new(None) };
    static SOURCE: RefCell<Option<Arc<dyn ContentSource>>> = const { RefCell::new(None) };
}

/// For the pure checks, which cannot fail. Stored contents that cannot be read look empty here, and their source
/// keeps the error, which voids whatever was worked out from them.
impl Deref for Content {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.load().unwrap_or_default()
    }
}

impl AsRef<[u8]> for Content {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        match (self.given(), other.given()) {
            _ if Arc::ptr_eq(&self.0, &other.0) => true,
            (Some(one), Some(other)) => one == other,
            _ => self.digest() == other.digest(),
        }
    }
}

impl Eq for Content {}

impl Default for Content {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl From<Vec<u8>> for Content {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Inner::Given {
            bytes,
            digest: OnceLock::new(),
        }))
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        text.as_bytes().to_vec().into()
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.given() {
            Some(bytes) => write!(f, "<{} bytes>", bytes.len()),
            None => f.write_str("<stored>"),
        }
    }
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_short = self
            .given()
            .is_some_and(|bytes| bytes.len() <= LONGEST_INLINE);
        let is_referenced = REFERENCED.with_borrow_mut(|referenced| match referenced {
            Some(referenced) if !is_short => {
                referenced.push(self.clone());
                true
            }
            _ => false,
        });
        if is_referenced {
            return serializer.collect_str(&format_args!("{REFERENCE}{}", self.digest()));
        }
        serializer.serialize_str(&BASE64_STANDARD.encode(self.load().map_err(ser::Error::custom)?))
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let digest = text.strip_prefix(REFERENCE).and_then(Digest::parse);
        if let Some((digest, source)) = digest.zip(SOURCE.with_borrow(Clone::clone)) {
            return Ok(Self(Arc::new(Inner::Stored {
                digest,
                bytes: OnceLock::new(),
                source,
            })));
        }
        let bytes = BASE64_STANDARD.decode(text);
        bytes
            .map(Self::from)
            .map_err(|_| de::Error::custom("stored contents are not base64"))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    struct Counting(Content, AtomicUsize);

    impl ContentSource for Counting {
        fn load(&self, _: &Digest) -> Option<Vec<u8>> {
            self.1.fetch_add(1, Ordering::Relaxed);
            Some(self.0.to_vec())
        }
    }

    #[test]
    fn stored_contents_are_read_once_and_only_for_their_bytes() {
        let contents = ["short", &"long ".repeat(20)].map(Content::from);
        let (json, referenced) =
            Content::by_reference(|| serde_json::to_string(&contents).unwrap());
        assert_eq!(referenced, contents[1..]);
        assert!(serde_json::from_str::<[Content; 2]>(&json).is_err());

        let source = Arc::new(Counting(contents[1].clone(), AtomicUsize::new(0)));
        let read: [Content; 2] =
            Content::from_source(source.clone(), || serde_json::from_str(&json).unwrap());
        assert_eq!((&read, source.1.load(Ordering::Relaxed)), (&contents, 0));
        assert_eq!(
            serde_json::to_string(&read).unwrap(),
            serde_json::to_string(&contents).unwrap()
        );
        assert_eq!((read[1].len(), source.1.load(Ordering::Relaxed)), (100, 1));
    }
}
