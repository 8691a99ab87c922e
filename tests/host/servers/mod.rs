//! Tests on real servers. Each is `#[ignore]`d, and `tests/servers/run` runs them.
