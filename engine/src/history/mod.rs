//! Questions about the past. They only read the log, so they need no host.

mod causes;
mod descendants;
mod proof;
mod search;

pub use causes::{Ancestry, Root, Why, why};
pub(crate) use causes::{existing, parents};
pub use proof::{Anchors, Proof, verify};
pub use search::Search;
