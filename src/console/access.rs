//! Who may do what in the console, and what keeps other sites out.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use factline_store::{Origin, Source};
use serde::Serialize;

use crate::home::Role;
use crate::host::Host;
use crate::http::{Refusal, check_origin, identify};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const HOW_TO_SIGN_IN: &str = "sign in at /console, or send secrets/admin.credential as the Basic `user:password`";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Right {
    Read,
    Approve,
    Admin,
}

#[derive(Debug, Clone, Serialize)]
pub struct Visitor {
    pub actor: Arc<str>,
    rights: Vec<Right>,
}

impl Visitor {
    pub fn admin(actor: Arc<str>) -> Self {
        Self { actor, rights: vec![Right::Read, Right::Approve, Right::Admin] }
    }

    /// From a Basic credential, if the request offers one.
    pub fn by_credential(host: &Host, request: &Parts) -> Result<Option<Self>, Refusal> {
        let reword = |refusal: Refusal| match refusal.is_unauthorized() {
            true => refusal.with_field("error", format!("the credential is wrong; {HOW_TO_SIGN_IN}").into()),
            false => refusal,
        };
        let Some(identity) = identify(host, request).map_err(reword)? else { return Ok(None) };
        if identity.role == Role::Admin {
            return Ok(Some(Self::admin(identity.user)));
        }
        let error = format!("the credential `{}` may not use the console; use secrets/admin.credential", identity.user);
        Err(Refusal::new(StatusCode::FORBIDDEN, error))
    }

    /// A session comes first, since a browser goes on sending whatever Basic credential it was once given.
    pub fn of(host: &Host, request: &Parts) -> Result<Option<Self>, Refusal> {
        host.console.visitor(request).map_or_else(|| Self::by_credential(host, request), |visitor| Ok(Some(visitor)))
    }

    pub fn require(host: &Host, request: &Parts) -> Result<Self, Refusal> {
        Self::of(host, request)?.ok_or_else(|| Refusal::unauthorized(HOW_TO_SIGN_IN.into()))
    }

    pub fn may(&self, right: Right) -> bool {
        self.rights.contains(&right)
    }

    pub fn origin(&self) -> Origin {
        Origin::new(Source::Console, self.actor.clone())
    }
}

/// Lets in a visitor who has `right`, and hands them to the handler.
pub async fn admit(
    State((host, right)): State<(Arc<Host>, Option<Right>)>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let (mut request, body) = request.into_parts();
    let visitor = Visitor::require(&host, &request)?;
    if let Some(right) = right.filter(|&right| !visitor.may(right)) {
        let needed = match right {
            Right::Read => "a credential with --read",
            Right::Approve => "a credential with --approve",
            Right::Admin => "the admin credential",
        };
        return Err(Refusal::new(
            StatusCode::FORBIDDEN,
            format!("`{}` may not do this; it takes {needed}", visitor.actor),
        ));
    }
    request.extensions.insert(visitor);
    Ok(next.run(Request::from_parts(request, body)).await)
}

/// Around every route of the console.
pub async fn shield(request: Request, next: Next) -> Response {
    let (request, body) = request.into_parts();
    let is_own_script = request.headers.contains_key("x-requested-with");
    let mut response = match check_site(&request) {
        Ok(()) => next.run(Request::from_parts(request, body)).await,
        Err(refusal) => refusal.into_response(),
    };
    let headers = response.headers_mut();
    if is_own_script {
        // Or the browser would put its own password box over the sign-in form.
        headers.remove(header::WWW_AUTHENTICATE);
    }
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}

fn check_site(request: &Parts) -> Result<(), Refusal> {
    check_origin(request)?;
    let is_foreign = request.headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none");
    if is_foreign && !request.method.is_safe() {
        return Err(Refusal::new(StatusCode::FORBIDDEN, "requests from another Origin are refused"));
    }
    Ok(())
}
