//! What can be asked of an [`crate::Engine`]. MCP, HTTP and the command line all come through here.

mod builder;
mod check;
mod credentials;
mod deploy;
mod proposals;
mod queues;
mod requests;
mod rollback;
mod runs;
mod secrets;

pub use builder::Changed;
pub use credentials::Granted;
pub(crate) use deploy::why_not_run;
pub use deploy::{Deploy, Deployed, Rejected, Removed};
pub use proposals::{Proposal, count_proposals, proposals};
pub use requests::Request;
pub use runs::{Started, Verdict};
pub use secrets::load_secrets;
