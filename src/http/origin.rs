//! Keeps web pages out: one from elsewhere has a foreign Origin, and one that rebinds its name to
//! our address has a foreign Host.

use std::net::IpAddr;

use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header, uri::Authority};

use super::{Peer, Refusal};

pub fn check_origin(request: &Parts) -> Result<(), Refusal> {
    let text = |name| request.headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    let (host, edge) = (text(header::HOST).unwrap_or_default(), Peer::of(request).edge.as_ref());
    let is_ours = |name: &str| match name.trim_matches(['[', ']']).parse::<IpAddr>() {
        // Only a name can be rebound, and behind NAT the edge does not know its own address.
        Ok(address) => address.is_loopback() || edge.is_some(),
        Err(_) => name.eq_ignore_ascii_case("localhost") || edge.is_some_and(|edge| edge.answers_to(name)),
    };
    let (scheme, fix) = match edge {
        Some(_) => ("https://", "if the name is this host's, add it to `names` under `[edge]` and restart"),
        None => ("http://", "use 127.0.0.1 or localhost"),
    };
    if !host.parse::<Authority>().is_ok_and(|authority| is_ours(authority.host())) {
        return Err(Refusal::new(StatusCode::FORBIDDEN, format!("the Host header names another server; {fix}")));
    }
    if text(header::ORIGIN)
        .is_some_and(|origin| !origin.strip_prefix(scheme).is_some_and(|from| from.eq_ignore_ascii_case(host)))
    {
        return Err(Refusal::new(StatusCode::FORBIDDEN, "requests from another Origin are refused"));
    }
    Ok(())
}
