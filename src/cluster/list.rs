//! Paged lists, parsed one object at a time so that a bad object doesn't fail the rest.

use std::pin::pin;

use futures::{AsyncBufRead, AsyncBufReadExt};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::ListParams;
use kube::core::{PartialObjectMeta, Request};
use serde::Deserialize;
use tokio::time::timeout;

use super::client::{call, parse};
use super::list_splitter::ListSplitter;
use super::transport::DEADLINE;
use super::watched::{Watched, requests};
use super::{ApiError, Cluster};
use crate::types::within::Within;

const PAGE_SIZE: u32 = 500;

#[derive(Deserialize)]
pub(super) struct Versioned {
    pub metadata: ListMeta,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListMeta {
    pub resource_version: String,
    #[serde(rename = "continue")]
    next_page: Option<String>,
}

impl Cluster {
    /// Returns the resourceVersion to watch from.
    pub async fn list<T: Watched>(
        &self,
        within: &Within,
        mut each: impl FnMut(T),
    ) -> Result<String, ApiError> {
        let mut params = ListParams::default().limit(if T::IS_STORED { PAGE_SIZE } else { 1 });
        (params.label_selector, params.field_selector) = T::SELECTOR.parameters();
        let each = |json: &str| read(json).into_iter().for_each(&mut each);
        self.list_pages(requests::<T>(within), params, T::METADATA_ONLY, each).await
    }

    /// One page of whole objects. Returns the token of the next, if there is one.
    pub async fn list_page<T: Watched>(
        &self,
        within: &Within,
        limit: u32,
        continue_token: Option<String>,
        mut each: impl FnMut(T),
    ) -> Result<Option<String>, ApiError> {
        let params = ListParams { limit: Some(limit), continue_token, ..ListParams::default() };
        let mut each = |json: &str| read(json).into_iter().for_each(&mut each);
        Ok(self.fetch_page(&requests::<T>(within), &params, false, &mut each).await?.next_page)
    }

    /// For a kind that we have no type for.
    pub async fn list_json(&self, path: &str, each: impl FnMut(&str)) -> Result<(), ApiError> {
        self.list_pages(Request::new(path), ListParams::default().limit(PAGE_SIZE), false, each)
            .await
            .map(drop)
    }

    pub async fn list_pods(
        &self,
        within: &Within,
        selector: &str,
        each: impl FnMut(&str),
    ) -> Result<(), ApiError> {
        self.list_selected(&within.path("/api/v1", "pods"), selector, each).await
    }

    pub(super) async fn list_selected(
        &self,
        path: &str,
        selector: &str,
        each: impl FnMut(&str),
    ) -> Result<(), ApiError> {
        let params = ListParams::default().limit(PAGE_SIZE).labels(selector);
        self.list_pages(Request::new(path), params, false, each).await.map(drop)
    }

    /// Requests only metadata, so that the Secrets' data stays in the cluster.
    pub async fn list_secret_metadata(
        &self,
        within: &Within,
        selector: &str,
        mut each: impl FnMut(ObjectMeta),
    ) -> Result<(), ApiError> {
        let secrets = Request::new(within.path("/api/v1", "secrets"));
        let each = |json: &str| {
            let read = serde_json::from_str::<PartialObjectMeta<()>>(json);
            read.into_iter().for_each(|secret| each(secret.metadata))
        };
        let params = ListParams::default().limit(PAGE_SIZE).labels(selector);
        self.list_pages(secrets, params, true, each).await.map(drop)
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
            let page = self.fetch_page(&requests, &params, metadata_only, &mut each).await?;
            params.continue_token = page.next_page.filter(|_| params.limit != Some(1));
            if params.continue_token.is_none() {
                return Ok(page.resource_version);
            }
        }
    }

    async fn fetch_page(
        &self,
        requests: &Request,
        params: &ListParams,
        metadata_only: bool,
        each: &mut impl FnMut(&str),
    ) -> Result<ListMeta, ApiError> {
        let request =
            if metadata_only { requests.list_metadata(params) } else { requests.list(params) };
        let body =
            call(self.client.request_stream(request.map_err(kube::Error::BuildRequest)?)).await?;
        let mut page = read_page(body, each).await?;
        page.next_page.take_if(|token| token.is_empty());
        Ok(page)
    }
}

async fn read_page(
    body: impl AsyncBufRead,
    each: &mut impl FnMut(&str),
) -> Result<ListMeta, ApiError> {
    let mut body = pin!(body);
    let mut splitter = ListSplitter::default();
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

pub(super) fn read<T: Watched>(json: &str) -> Option<T> {
    let object = T::from_json(json);
    if object.is_none() {
        tracing::error!(resource = T::RESOURCE.name, "skipped an object with unreadable metadata");
    }
    object
}
