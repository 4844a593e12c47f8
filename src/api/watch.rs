//! Following a collection: list it, then watch from that list's version. Servers on older etcd cannot stream
//! the list itself.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use kube::{
    api::{ListParams, WatchEvent, WatchParams},
    core::Request,
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use super::{ApiError, Client, object::Versioned};

/// The server ends each watch after a time in this range, which spreads a fleet's requests.
const WATCH_SECONDS: std::ops::Range<u32> = 120..240;
/// A watch that outlasts its time by this much has lost its connection without a word.
const OVERDUE: Duration = Duration::from_secs(10);
/// A watch that ends sooner is not resumed at once, lest that spin.
const SHORTEST: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub enum Delta<T> {
    Put(T),
    Gone(T),
}

/// Which objects to follow.
#[derive(Clone)]
pub struct Query {
    /// For messages: "the Nodes".
    pub what: String,
    pub collection: String,
    pub fields: Option<String>,
    /// Objects in one answer, which bounds the memory that a list takes.
    pub page: u32,
}

impl Client {
    /// Hands every object to `each`, and returns the changes from then on. The stream never ends; after an
    /// error, changes may have been missed, so follow anew.
    pub async fn follow<T>(
        &self,
        query: Query,
        mut each: impl FnMut(T),
    ) -> Result<stream::BoxStream<'static, Result<Delta<T>, ApiError>>, ApiError>
    where
        T: Versioned + Clone + DeserializeOwned + Send + 'static,
    {
        let mut params = ListParams {
            field_selector: query.fields.clone(),
            ..ListParams::default()
        }
        .limit(query.page);
        let version = loop {
            let page = self
                .list(&format!("list {}", query.what), &query.collection, &params)
                .await?;
            page.items.into_iter().for_each(&mut each);
            if page.metadata.r#continue.is_empty() {
                break page.metadata.resource_version;
            }
            params.continue_token = Some(page.metadata.r#continue);
        };
        let watch = Watch {
            client: self.clone(),
            query,
            version,
            events: None,
            opened: Instant::now(),
            length: Duration::ZERO,
        };
        Ok(stream::unfold(watch, |mut watch| async {
            Some((watch.next().await, watch))
        })
        .boxed())
    }
}

struct Watch<T> {
    client: Client,
    query: Query,
    version: String,
    events: Option<stream::BoxStream<'static, kube::Result<WatchEvent<T>>>>,
    opened: Instant,
    length: Duration,
}

impl<T: Versioned + Clone + DeserializeOwned + Send + 'static> Watch<T> {
    async fn next(&mut self) -> Result<Delta<T>, ApiError> {
        let tried = format!("watch {}", self.query.what);
        loop {
            let Some(events) = &mut self.events else {
                self.open(&tried).await?;
                continue;
            };
            let event = timeout_at(self.opened + self.length + OVERDUE, events.next()).await;
            let event =
                event.map_err(|_| ApiError::new(&tried, "the connection has gone silent"))?;
            match event
                .transpose()
                .map_err(|error| self.client.failure(&tried, error))?
            {
                Some(WatchEvent::Added(object) | WatchEvent::Modified(object)) => {
                    self.version.clone_from(&object.metadata().resource_version);
                    return Ok(Delta::Put(object));
                }
                Some(WatchEvent::Deleted(object)) => {
                    self.version.clone_from(&object.metadata().resource_version);
                    return Ok(Delta::Gone(object));
                }
                Some(WatchEvent::Bookmark(bookmark)) => {
                    self.version = bookmark.metadata.resource_version
                }
                Some(WatchEvent::Error(status)) => {
                    return Err(self.client.failure(&tried, kube::Error::Api(status)));
                }
                None if self.opened.elapsed() < SHORTEST => {
                    return Err(ApiError::new(&tried, "the server hung up"));
                }
                None => self.events = None,
            }
        }
    }

    async fn open(&mut self, tried: &str) -> Result<(), ApiError> {
        let seconds = fastrand::u32(WATCH_SECONDS);
        let params = WatchParams {
            field_selector: self.query.fields.clone(),
            ..WatchParams::default()
        }
        .timeout(seconds);
        let request = Request::new(&self.query.collection).watch(&params, &self.version);
        let events = self
            .client
            .finish(
                tried,
                request.map(|request| self.client.inner.request_events(request)),
            )
            .await?;
        self.events = Some(events.boxed());
        (self.opened, self.length) = (Instant::now(), Duration::from_secs(seconds.into()));
        Ok(())
    }
}
