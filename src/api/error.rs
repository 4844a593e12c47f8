//! Errors that say what was tried.

use kube::core::Status;
use mcfgd_core::base::text::printable;

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {tried}: {}", printable(.cause))]
pub struct ApiError {
    tried: String,
    cause: String,
    /// The server's refusal, if it answered.
    status: Option<Box<Status>>,
}

impl ApiError {
    pub fn new(tried: &str, cause: impl Into<String>) -> Self {
        Self {
            tried: tried.to_owned(),
            cause: cause.into(),
            status: None,
        }
    }

    pub(super) fn refused(tried: &str, cause: String, status: Box<Status>) -> Self {
        Self {
            status: Some(status),
            ..Self::new(tried, cause)
        }
    }

    pub fn cause(&self) -> &str {
        &self.cause
    }

    pub fn status(&self) -> Option<&Status> {
        self.status.as_deref()
    }

    /// The API server's own word that the object is missing. A proxy's 404, or one for a path that is not served,
    /// names no object.
    pub(crate) fn is_not_found(&self) -> bool {
        let names_one = |status: &Status| {
            status
                .details
                .as_ref()
                .is_some_and(|details| !details.name.is_empty())
        };
        self.status().is_some_and(|status| {
            status.code == 404 && status.reason == "NotFound" && names_one(status)
        })
    }

    pub fn is_forbidden(&self) -> bool {
        self.status().is_some_and(|status| status.code == 403)
    }

    /// The object changed since it was read, or exists already.
    pub fn is_conflict(&self) -> bool {
        self.status().is_some_and(|status| status.code == 409)
    }
}
