//! The web console: its files at `/console`, its JSON API under `/api`, and `/metrics`.

mod abridge;
mod access;
mod assets;
mod chain;
mod credentials;
mod facts;
mod inbox;
mod metrics;
mod overview;
mod playbooks;
mod request;
mod runs;
mod secrets;
mod sessions;

use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{any, get, post};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::host::Host;
use crate::http::Refusal;
use access::{Right, Visitor};

/// However many browsers are open, only so many threads read the log for them.
const READERS: usize = 4;

/// What a host keeps for its console. None of it outlives the process.
pub struct Console {
    gateway: OnceLock<String>,
    links: Mutex<sessions::Tokens<Arc<str>>>,
    sessions: Mutex<sessions::Tokens<Visitor>>,
    readers: Arc<Semaphore>,
    chain: chain::Chain,
}

impl Default for Console {
    fn default() -> Self {
        let readers = Arc::new(Semaphore::new(READERS));
        Self {
            gateway: OnceLock::new(),
            links: Mutex::default(),
            sessions: Mutex::default(),
            readers,
            chain: Default::default(),
        }
    }
}

pub fn router(host: &Arc<Host>) -> Router<Arc<Host>> {
    let reading = Router::new()
        .route("/metrics", get(metrics::show))
        .route("/api/overview", get(overview::show))
        .route("/api/facts", get(facts::list))
        .route("/api/facts/{seq}", get(facts::show))
        .route("/api/facts/{seq}/why", get(facts::why))
        .route("/api/chain", get(chain::show))
        .route("/api/chain/verify", post(chain::verify))
        .route("/api/runs", get(runs::list))
        .route("/api/runs/{run}", get(runs::show))
        .route("/api/playbooks", get(playbooks::list))
        .route("/api/playbooks/{namespace}/{name}", get(playbooks::show))
        .route("/api/playbooks/{namespace}/{name}/versions", get(playbooks::versions));
    let deciding = Router::new()
        .route("/api/runs/{run}/approve", post(runs::decide::<true>))
        .route("/api/runs/{run}/reject", post(runs::decide::<false>))
        .route("/api/proposals/{id}/accept", post(inbox::decide::<true>))
        .route("/api/proposals/{id}/reject", post(inbox::decide::<false>));
    let running_the_host = Router::new()
        .route("/api/runs/{run}/cancel", post(runs::cancel))
        .route("/api/runs/{run}/resume", post(runs::resume))
        .route("/api/playbooks/{namespace}/{name}/rollback", post(playbooks::roll_back))
        .route("/api/tools/{name}/call", post(playbooks::call_tool))
        .route("/api/credentials", get(credentials::list).post(credentials::add))
        .route("/api/credentials/{name}", post(credentials::update))
        .route("/api/credentials/{name}/revoke", post(credentials::revoke))
        .route("/api/secrets", get(secrets::list))
        .route("/api/secrets/{key}", post(secrets::put))
        .route("/api/secrets/{key}/remove", post(secrets::remove));
    let for_all = Router::new()
        .route("/api/inbox", get(inbox::show))
        .route("/api/inbox/count", get(inbox::size))
        .route("/api/proposals", get(inbox::list_proposals))
        .route("/api/{*other}", any(unknown));

    let needing = |right: Option<Right>, routes: Router<Arc<Host>>| {
        routes.route_layer(from_fn_with_state((host.clone(), right), access::admit))
    };
    Router::new()
        .merge(needing(Some(Right::Read), reading))
        .merge(needing(Some(Right::Approve), deciding))
        .merge(needing(Some(Right::Admin), running_the_host))
        .merge(needing(None, for_all))
        .route("/api/session", get(sessions::show).post(sessions::sign_in))
        .route("/api/session/end", post(sessions::sign_out))
        .route("/console", get(assets::page))
        .route("/console/", get(assets::page))
        .route("/console/{*path}", get(assets::page))
        .route("/console/assets/{*path}", get(assets::file))
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "reading takes a GET, and a change takes a POST")
        })
        .layer(from_fn(access::shield))
}

/// Whether the request comes from a browser that has signed in to read.
pub fn is_reader(host: &Host, request: &Parts) -> bool {
    Visitor::by_session(host, request).is_some_and(|visitor| visitor.may(Right::Read))
}

async fn unknown() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "the API has no such address; docs/console.md lists them")
}
