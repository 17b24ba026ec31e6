//! The API's routes, one file for each topic.

mod audit;
mod bad_input;
mod conventions;
mod documents;
mod events;
mod support;
mod teams;
mod text;
mod tokens;
