//! Keeps addresses that users name from leading into the service's own network.
//!
//! A name is resolved once. All its addresses are checked, and those very addresses are dialled.

mod client;
mod ranges;
mod tunnel;

use std::net::{IpAddr, SocketAddr};

pub use client::Client;
use ipnet::IpNet;
use meshwright_core::settings::Settings;
pub use tunnel::Tunnel;
use url::Url;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Unreachable {
    /// Leaves out the address that a name resolved to, which would map the network for whoever asks.
    #[error(
        "{host} is {kind} address, which this service is not configured to call; an admin can allow it with \
         MESHWRIGHT_ALLOW_NETWORKS"
    )]
    Forbidden { host: String, kind: &'static str },
    #[error("{0}")]
    Silent(String),
}

#[derive(Clone, Debug)]
pub struct Guard {
    allowed: Vec<IpNet>,
}

impl Guard {
    /// With the exceptions that hold for every team.
    pub fn of(settings: &Settings) -> Self {
        Self::new(settings.allow_networks.iter().copied())
    }

    /// `allowed` are the exceptions.
    pub fn new(allowed: impl IntoIterator<Item = IpNet>) -> Self {
        Self { allowed: allowed.into_iter().collect() }
    }

    /// All that can be told without a look-up: a host that is written as an address is checked, and a name passes.
    pub fn check_literal(&self, url: &Url) -> Result<(), Unreachable> {
        let host = url.host_str().unwrap_or_default();
        self.check(host, literal(host))
    }

    /// One forbidden address refuses the host, as a client may try any of them.
    fn check(&self, host: &str, addresses: impl IntoIterator<Item = IpAddr>) -> Result<(), Unreachable> {
        let objection = |address: IpAddr| {
            let meant = ranges::embedded_v4(address).map_or(address, IpAddr::V4);
            ranges::kind(meant).filter(|_| !self.allowed.iter().any(|range| range.contains(&meant)))
        };
        match addresses.into_iter().find_map(objection) {
            Some(kind) => Err(Unreachable::Forbidden { host: host.to_owned(), kind }),
            None => Ok(()),
        }
    }

    async fn resolve(&self, host: &str, port: u16) -> Result<Vec<SocketAddr>, Unreachable> {
        let unknown = |error| Unreachable::Silent(format!("cannot resolve {host}: {error}"));
        let addresses: Vec<_> = match literal(host) {
            Some(address) => vec![SocketAddr::new(address, port)],
            None => tokio::net::lookup_host((host, port)).await.map_err(unknown)?.collect(),
        };
        self.check(host, addresses.iter().map(SocketAddr::ip))?;
        Ok(addresses)
    }
}

fn literal(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

#[cfg(test)]
mod tests;
