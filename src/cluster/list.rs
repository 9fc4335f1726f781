//! Lists, a page at a time, and read so leniently that one bad object fails no other.

use std::collections::BTreeSet;
use std::pin::pin;

use futures::{AsyncBufRead, AsyncBufReadExt};
use kube::api::ListParams;
use kube::core::Request;
use serde::Deserialize;
use tokio::time::timeout;

use super::list_splitter::ListSplitter;
use super::resources::Resource;
use super::{ApiError, Cluster, DEADLINE, call};
use crate::object_id::ObjectId;

const PAGE_SIZE: u32 = 500;

/// The namespaces that a server works in.
#[derive(Debug, Clone)]
pub struct WatchedNamespaces(BTreeSet<String>);

impl WatchedNamespaces {
    /// None means all.
    pub fn new(namespaces: &[String]) -> Self {
        Self(namespaces.iter().cloned().collect())
    }

    pub fn is_whole_cluster(&self) -> bool {
        self.0.is_empty()
    }

    /// What to list and watch. The empty name stands for all.
    pub fn namespaces(&self) -> Vec<String> {
        if self.is_whole_cluster() { vec![String::new()] } else { self.0.iter().cloned().collect() }
    }
}

/// Which objects of a kind are watched.
#[derive(Clone, Copy)]
pub enum Selector {
    All,
    Label(&'static str),
    Name(&'static str),
}

impl Selector {
    /// The label selector and the field selector.
    pub fn parameters(self) -> (Option<String>, Option<String>) {
        match self {
            Self::All => (None, None),
            Self::Label(label) => (Some(label.into()), None),
            Self::Name(name) => (None, Some(format!("metadata.name={name}"))),
        }
    }
}

/// A kind of object, as far as we keep it.
pub trait Watched: Sized + Send + Sync + 'static {
    const RESOURCE: Resource;
    const API_PATH: &str;
    const SELECTOR: Selector;
    const METADATA_ONLY: bool;
    /// Otherwise only its changes matter, so it is neither listed nor stored.
    const IS_STORED: bool = true;

    fn from_json(json: &str) -> Option<Self>;
    fn id(&self) -> ObjectId;
    fn resource_version(&self) -> &str;

    /// What a store keeps of it, if anything.
    fn shrink(self) -> Option<Self> {
        Some(self)
    }

    /// The objects by which a store can find it.
    fn refers_to(&self) -> Vec<ObjectId> {
        Vec::new()
    }
}

pub fn requests<T: Watched>(namespace: &str) -> Request {
    let (api, resource) = (T::API_PATH, T::RESOURCE.name);
    match namespace {
        "" => Request::new(format!("{api}/{resource}")),
        _ => Request::new(format!("{api}/namespaces/{namespace}/{resource}")),
    }
}

#[derive(Deserialize)]
pub struct Versioned {
    pub metadata: Position,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    pub resource_version: String,
    #[serde(rename = "continue")]
    next_page: Option<String>,
}

impl Cluster {
    /// An empty namespace means all. Gives the version to watch from.
    pub async fn list<T: Watched>(
        &self,
        namespace: &str,
        mut each: impl FnMut(T),
    ) -> Result<String, ApiError> {
        let mut params = ListParams::default().limit(if T::IS_STORED { PAGE_SIZE } else { 1 });
        (params.label_selector, params.field_selector) = T::SELECTOR.parameters();
        let each = |json: &str| read(json).into_iter().for_each(&mut each);
        self.list_pages(requests::<T>(namespace), params, T::METADATA_ONLY, each).await
    }

    /// For a kind that we have no type for.
    pub async fn list_json(&self, path: &str, each: impl FnMut(&str)) -> Result<(), ApiError> {
        self.list_pages(Request::new(path), ListParams::default().limit(PAGE_SIZE), false, each)
            .await
            .map(drop)
    }

    /// With a limit of one, only the first page is read.
    async fn list_pages(
        &self,
        requests: Request,
        mut params: ListParams,
        metadata_only: bool,
        mut each: impl FnMut(&str),
    ) -> Result<String, ApiError> {
        loop {
            let request = if metadata_only {
                requests.list_metadata(&params)
            } else {
                requests.list(&params)
            };
            let body =
                call(self.client.request_stream(request.map_err(kube::Error::BuildRequest)?))
                    .await?;
            let page = read_page(body, &mut each).await?;
            params.continue_token =
                page.next_page.filter(|token| !token.is_empty() && params.limit != Some(1));
            if params.continue_token.is_none() {
                return Ok(page.resource_version);
            }
        }
    }
}

async fn read_page(
    body: impl AsyncBufRead,
    each: &mut impl FnMut(&str),
) -> Result<Position, ApiError> {
    let (mut body, mut splitter) = (pin!(body), ListSplitter::default());
    loop {
        let chunk = timeout(DEADLINE, body.fill_buf()).await.map_err(|_| ApiError::TimedOut)?;
        let chunk = chunk.map_err(|_| ApiError::Unreachable("the list broke off".into()))?;
        if chunk.is_empty() {
            return Ok(parse::<Versioned>(&String::from_utf8_lossy(splitter.outline()))?.metadata);
        }
        splitter.feed(chunk, |item| each(&String::from_utf8_lossy(item)));
        let length = chunk.len();
        body.consume_unpin(length);
    }
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, ApiError> {
    serde_json::from_str(json).map_err(|_| ApiError::Unreadable)
}

pub fn read<T: Watched>(json: &str) -> Option<T> {
    let object = T::from_json(json);
    if object.is_none() {
        tracing::error!(resource = T::RESOURCE.name, "skipped an object with unreadable metadata");
    }
    object
}
