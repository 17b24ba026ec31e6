//! Admission and the routes, on PostgreSQL and without a cloud.

mod admission;
mod app;
mod client;
mod routes;
mod specs;
