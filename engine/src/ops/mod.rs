//! What can be asked of an [`crate::Engine`]. MCP, HTTP and the command line all come through here.

mod deploy;
mod requests;
mod runs;
mod secrets;

pub(crate) use deploy::why_not_run;
pub use deploy::{Deploy, Deployed, Rejected, Removed};
pub use requests::Request;
pub use runs::{Started, Verdict};
pub(crate) use secrets::load_secrets;
