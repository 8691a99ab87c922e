//! Questions about the past. They only read the log, so they need no host.

mod causes;
mod descendants;
mod proof;
mod search;

pub use causes::{Root, Why, why};
pub use proof::{Anchors, verify};
pub use search::Search;
