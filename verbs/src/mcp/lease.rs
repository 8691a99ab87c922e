//! Tells a connection's tasks when to wind up, and lets the host wait until they have.

use std::time::Duration;

use tokio::sync::{oneshot, watch};

/// How long a server gets to end by itself.
pub const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Leases(watch::Sender<bool>);

/// Dropping it, on any thread, gives notice.
pub struct Lease {
    _held: oneshot::Sender<()>,
}

/// A task keeps this until it has wound up.
pub struct Notice {
    dropped: oneshot::Receiver<()>,
    closing: watch::Receiver<bool>,
}

impl Leases {
    pub fn grant(&self) -> (Lease, Notice) {
        let (_held, dropped) = oneshot::channel();
        (Lease { _held }, Notice { dropped, closing: self.0.subscribe() })
    }

    pub async fn end_all(&self) {
        self.0.send_replace(true);
        self.0.closed().await;
    }
}

impl Notice {
    pub async fn given(&mut self) {
        tokio::select! {
            _ = &mut self.dropped => {}
            _ = self.closing.wait_for(|&closing| closing) => {}
        }
    }
}
