//! The routes that the gateway and the edge serve.

mod attempts;
mod auth;
mod body;
mod identity;
mod ingest;
mod intake;
mod origin;
mod pages;
mod refusal;
mod route_auth;
mod server;
mod signature;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{any, get, post};
use serde_json::{Value, json};

pub use attempts::{Allowances, Attempts};
pub use auth::identify;
pub use identity::Identity;
pub use intake::read_body;
pub use origin::check_origin;
pub use refusal::Refusal;
pub use server::{Listener, Peer};

use crate::host::Host;

pub fn router(host: &Arc<Host>) -> Router {
    Router::new()
        .route("/healthz", get(health))
        .route("/in/_reply/{correlation_id}", post(ingest::reply))
        .route("/in/{route}", any(ingest::receive))
        .route("/in/{route}/", any(ingest::receive))
        .route("/pages/{name}", get(pages::show))
        .route("/pages/{name}/", get(pages::show))
        .merge(crate::mcp::router(host))
        .merge(crate::console::router(host))
        .fallback(async || {
            Refusal::new(
                StatusCode::NOT_FOUND,
                "nothing is here; playbooks answer at /in/{route}, MCP at /mcp, and the console at /console",
            )
        })
        .with_state(host.clone())
}

async fn health(State(host): State<Arc<Host>>) -> Result<axum::Json<Value>, Refusal> {
    match host.engine.bus().trouble() {
        None => Ok(axum::Json(json!({"status": "ok"}))),
        Some(cause) => Err(Refusal::unavailable(format!("the log cannot be written: {cause}"))),
    }
}
