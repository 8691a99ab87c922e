//! The real binary, used as people and programs use it. One module for each topic.

mod audit;
mod commands;
mod concurrency;
mod control_flow;
mod crashes;
mod edge;
mod files;
mod gateway;
mod lifecycle;
mod limits;
mod mcp;
mod model_crashes;
mod model_tools;
mod models;
mod pages;
mod replies;
mod runs;
mod servers;
mod settings;
mod shell;
mod sign_in;
mod support;
mod validation;
mod values;
mod waits;
mod yaml;
