//! Who a request comes from. Loopback is not an identity.

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header, uri::Authority};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Refusal;
use crate::home::Role;
use crate::host::Host;

#[derive(Debug, Clone)]
pub struct Identity {
    pub user: Arc<str>,
    pub role: Role,
}

/// The value of `Authorization`, if it has this scheme.
fn offered<'r>(request: &'r Parts, scheme: &str) -> Option<&'r str> {
    let (found, value) = request.headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    found.eq_ignore_ascii_case(scheme).then(|| value.trim())
}

impl Refusal {
    pub fn needs_basic(error: &str) -> Self {
        let how = "send the whole of secrets/edge.credential as the Basic `user:password`";
        Self::new(StatusCode::UNAUTHORIZED, format!("{error}; {how}"))
            .with_header(header::WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"Factline\""))
    }
}

/// None for a request that offers no credential. A wrong one is refused.
pub fn identify(host: &Host, request: &Parts) -> Result<Option<Identity>, Refusal> {
    if !request.headers.contains_key(header::AUTHORIZATION) {
        return Ok(None);
    }
    let pair = offered(request, "Basic").and_then(|encoded| String::from_utf8(STANDARD.decode(encoded).ok()?).ok());
    let credential = pair
        .as_ref()
        .and_then(|pair| pair.trim_end().split_once(':'))
        .and_then(|(user, password)| host.credentials.sign_in(user, password));
    let credential = credential.ok_or_else(|| Refusal::needs_basic("the credential is wrong"))?;
    Ok(Some(Identity { user: credential.user.clone(), role: credential.role }))
}

/// The actor for a request that has the ingest bearer.
pub fn require_ingest(host: &Host, request: &Parts) -> Result<Arc<str>, Refusal> {
    let fault = match offered(request, "Bearer") {
        Some(token) if host.credentials.is_ingest_token(token) => return Ok("ingest".into()),
        Some(_) => "wrong",
        None => "missing",
    };
    let error =
        format!("the ingest token is {fault}; send `Authorization: Bearer` with the content of secrets/ingest.token");
    Err(Refusal::new(StatusCode::UNAUTHORIZED, error)
        .with_header(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")))
}

/// Keeps web pages out: one from elsewhere has a foreign Origin, and one that rebinds its name to
/// our address has a foreign Host.
pub fn check_origin(request: &Parts) -> Result<(), Refusal> {
    let text = |name| request.headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    let host = text(header::HOST).unwrap_or_default();
    let is_loopback = |name: &str| {
        name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    };
    if !host.parse::<Authority>().is_ok_and(|authority| is_loopback(authority.host())) {
        return Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "the Host header names another server; use 127.0.0.1 or localhost",
        ));
    }
    if text(header::ORIGIN)
        .is_some_and(|origin| !origin.strip_prefix("http://").is_some_and(|from| from.eq_ignore_ascii_case(host)))
    {
        return Err(Refusal::new(StatusCode::FORBIDDEN, "requests from another Origin are refused"));
    }
    Ok(())
}
