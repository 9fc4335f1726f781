//! The routes that every server answers.

use axum::Router;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::header::{ALLOW, CONTENT_TYPE};
use http::{StatusCode, Uri};

use super::problem::Problem;
use crate::telemetry::health::Health;
use crate::telemetry::metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Adds the common routes to a server's `own` routes.
pub fn complete(own: Router, health: Health, metrics: Metrics) -> Router {
    let wrong_method =
        || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "use the method in the Allow header");
    let alive = health.clone();
    // As in Kamus, the answer is in the body, so a HEAD would always look healthy.
    let is_alive = get(async move || {
        ([(CONTENT_TYPE, "application/json; charset=utf-8")], alive.readiness().ready.to_string())
    });
    own.route("/", get(async || "welcome"))
        .route("/api/v1/isalive", is_alive.head(async move || ([(ALLOW, "GET")], wrong_method())))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(async move || readiness(&health)))
        .route("/metrics", get(async move || render(&metrics)))
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "this server has no such route"))
        .method_not_allowed_fallback(async move || wrong_method())
}

/// Kamus's paths ignore case and a slash at the end.
pub fn normalise(uri: &mut Uri) {
    let path = uri.path();
    let trimmed = path.strip_suffix('/').filter(|path| !path.is_empty()).unwrap_or(path);
    if (trimmed != path || path.bytes().any(|byte| byte.is_ascii_uppercase()))
        && let Ok(normal) = trimmed.to_ascii_lowercase().parse()
    {
        *uri = normal;
    }
}

fn readiness(health: &Health) -> Response {
    let readiness = health.readiness();
    if !readiness.ready {
        return Problem::new(StatusCode::SERVICE_UNAVAILABLE, readiness.problems.join("\n"))
            .into_response();
    }
    let warnings = readiness.problems.iter().map(|problem| format!("warning: {problem}\n"));
    format!("ok\n{}", warnings.collect::<String>()).into_response()
}

fn render(metrics: &Metrics) -> Response {
    match metrics.render() {
        Ok(text) => ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        Err(error) => Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error).into_response(),
    }
}
