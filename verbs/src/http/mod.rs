//! Calling other services over HTTP, and answering the run's own caller.

mod client;
mod headers;
mod own_reply;
mod reply;
mod request;
mod response;
mod send;

pub use client::Clients;
pub use own_reply::OwnReply;
pub use reply::HttpReply;
pub use send::{HttpRequest, WebhookSend};
