//! Who may use the server. Other sites in the same browser, and other users of the machine, can reach its port.

use axum::extract::{Query, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use gatefold_core::Hash;
use serde::Deserialize;

#[derive(Deserialize)]
struct InAddress {
    token: String,
}

/// Rejects unauthorised requests. Tokens are compared by hash, to avoid a timing leak.
pub(super) async fn guard(State(token): State<Hash>, request: Request, next: Next) -> Response {
    let mut response = match objection(token, &request) {
        Some(objection) => objection.into_response(),
        None => next.run(request).await,
    };
    let policies = [
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "frame-ancestors 'none'"),
    ];
    response
        .headers_mut()
        .extend(policies.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn objection(token: Hash, request: &Request) -> Option<(StatusCode, &'static str)> {
    let header = |name| {
        request
            .headers()
            .get(name)
            .map(|value| value.to_str().unwrap_or_default())
    };
    let host = header(header::HOST).unwrap_or_default();
    // Any port will do, so that it can be forwarded.
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(host, |(name, _)| name);
    if !["127.0.0.1", "localhost"].contains(&name) {
        return Some((
            StatusCode::FORBIDDEN,
            "This server answers only as localhost or 127.0.0.1.\n",
        ));
    }
    if header(header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
        return Some((StatusCode::FORBIDDEN, "This server answers only its own page.\n"));
    }
    let in_address = Query::<InAddress>::try_from_uri(request.uri()).ok();
    let given = header(header::AUTHORIZATION)
        .and_then(|value| value.strip_prefix("Bearer "))
        .or(in_address.as_ref().map(|query| &*query.token));
    (given.map(|given| Hash::of(given.as_bytes())) != Some(token)).then_some((
        StatusCode::UNAUTHORIZED,
        "Open the whole address that `gatefold ui` printed, with its token.\n",
    ))
}
