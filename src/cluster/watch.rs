//! One watch request, read an event at a time.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{AsyncBufReadExt, StreamExt};
use kube::api::WatchParams;
use kube::core::Status;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::client::{call, parse};
use super::list::{Versioned, read};
use super::watched::{Selector, Watched, requests};
use super::{ApiError, Cluster};
use crate::types::within::Within;

/// The server ends each watch after this long. That bounds how long a dead connection, or a
/// revoked permission, goes unnoticed.
const WATCH_SECONDS: u32 = 25;
const SILENCE_LIMIT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);

pub struct WatchStream(BoxStream<'static, std::io::Result<String>>);

pub enum StreamEvent<T> {
    /// Added or modified.
    Applied(T),
    Deleted(T),
    /// Only the resourceVersion has moved on.
    Bookmark(String),
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl WatchStream {
    /// `None` when the server ends the watch.
    pub async fn next<T: Watched>(&mut self) -> Result<Option<StreamEvent<T>>, ApiError> {
        let line = timeout(SILENCE_LIMIT, self.0.next()).await.map_err(|_| ApiError::TimedOut)?;
        let Some(line) = line else { return Ok(None) };
        let line = line.map_err(|_| ApiError::Unreachable("the watch broke off".into()))?;
        let Line { kind, object } = parse(&line)?;
        let event = match kind {
            "ERROR" => return Err(ApiError::from(&parse::<Status>(object.get())?)),
            "BOOKMARK" => None,
            "DELETED" => read(object.get()).map(StreamEvent::Deleted),
            _ => read(object.get()).map(StreamEvent::Applied),
        };
        // An object that cannot be read is skipped as a bookmark is.
        Ok(Some(match event {
            Some(event) => event,
            None => {
                StreamEvent::Bookmark(parse::<Versioned>(object.get())?.metadata.resource_version)
            }
        }))
    }
}

impl Cluster {
    pub async fn watch<T: Watched>(
        &self,
        within: &Within,
        version: &str,
    ) -> Result<WatchStream, ApiError> {
        let requests = requests::<T>(within);
        let mut params = WatchParams::default().timeout(WATCH_SECONDS);
        (params.label_selector, params.field_selector) = T::SELECTOR.parameters();
        let request = if T::METADATA_ONLY {
            requests.watch_metadata(&params, version)
        } else {
            requests.watch(&params, version)
        };
        let body =
            call(self.client.request_stream(request.map_err(kube::Error::BuildRequest)?)).await?;
        Ok(WatchStream(body.lines().boxed()))
    }

    /// Explains why `verb`, which is "list" or "watch", failed.
    pub async fn diagnose_watch<T: Watched>(
        &self,
        verb: &str,
        within: &Within,
        error: &ApiError,
    ) -> String {
        let action = format!("{verb} {}", T::RESOURCE.name);
        if *error == ApiError::NotFound {
            return format!(
                "Cannot {action}: the CRD is not installed. Install the chart, or run \
                 `kamus crd | kubectl apply -f -`"
            );
        }
        let needed = ["list", "watch"].map(|verb| match T::SELECTOR {
            Selector::Name(name) => T::RESOURCE.permission_within(verb, within).on(name),
            _ => T::RESOURCE.permission_within(verb, within),
        });
        self.diagnose(&action, error, &needed).await.message
    }
}
