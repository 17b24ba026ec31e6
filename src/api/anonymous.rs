//! Limits on callers who have not shown a valid token or signature.
//!
//! Behind a proxy they share an address with valid callers. So an address that is over its
//! rate is not shut out. Its requests take turns at the database, and only those that then fail get a 429.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::extract::ConnectInfo;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use ipnet::IpNet;
use meshwright_core::crypto::digest;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::problem::{Problem, Result};
use super::throttle::Rate;
use super::unverified::UnverifiedBodies;

/// How many database connections each [`Allowance`] gives to the addresses that are over it.
const TURNS: usize = 2;
const MOST_KNOWN_TOKENS: usize = 10_000;
const LONGEST_WAIT_FOR_A_TURN: Duration = Duration::from_secs(10);

/// Each sort of request has its own allowance, so that a flood of one holds up no other.
pub struct Anonymous {
    pub tokens: Allowance,
    pub hooks: Allowance,
    pub public: Allowance,
    /// The digests of `Authorization` headers that were accepted. They are checked as ever, but wait for no turn.
    known: Mutex<HashSet<String>>,
    pub bodies: UnverifiedBodies,
}

impl Anonymous {
    pub fn new(per_second: u32) -> Self {
        let allowance = || Allowance { per_second, rate: Rate::per_second(per_second), turns: Semaphore::new(TURNS) };
        Self {
            tokens: allowance(),
            hooks: allowance(),
            public: allowance(),
            known: Mutex::default(),
            bodies: UnverifiedBodies::new(),
        }
    }

    pub fn knows_token_of(&self, request: &Parts) -> bool {
        token_digest(request).is_some_and(|token| self.known().contains(&token))
    }

    pub fn note_token_of(&self, request: &Parts, is_valid: bool) {
        let Some(token) = token_digest(request) else { return };
        let mut known = self.known();
        if !is_valid {
            known.remove(&token);
        } else if known.insert(token) && known.len() > MOST_KNOWN_TOKENS {
            known.clear();
        }
    }

    fn known(&self) -> MutexGuard<'_, HashSet<String>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Allowance {
    per_second: u32,
    rate: Option<Rate>,
    turns: Semaphore,
}

impl Allowance {
    /// Counts a request. `Err` means that its address is over the rate.
    pub fn take(&self, address: &Address) -> Result<()> {
        let Some(rate) = &self.rate else { return Ok(()) };
        rate.take(&address.0, Instant::now()).map_err(|wait| {
            let most = self.per_second;
            Problem::too_many(
                format!("rate limit exceeded: an address may send {most} requests a second without a valid token"),
                wait,
            )
        })
    }

    /// Counts a request that has failed to authenticate, and gives its answer.
    pub fn refuse(&self, address: &Address, problem: Problem) -> Problem {
        match self.take(address) {
            Ok(()) => problem,
            Err(mut too_many) => {
                too_many.detail = format!("{}; {}", problem.detail, too_many.detail);
                too_many
            }
        }
    }

    /// Returns at once, with nothing to hold, unless the address has used up most of its allowance.
    pub async fn turn(&self, address: &Address) -> Result<Option<SemaphorePermit<'_>>> {
        if !self.rate.as_ref().is_some_and(|rate| rate.is_running_out(&address.0, Instant::now())) {
            return Ok(None);
        }
        let turn = tokio::time::timeout(LONGEST_WAIT_FOR_A_TURN, self.turns.acquire()).await;
        let crowded = "too many requests without a valid token come from this address";
        turn.map(|permit| permit.ok()).map_err(|_| Problem::too_many(crowded, Duration::from_secs(1)))
    }
}

/// Where a connection comes from. Headers that claim another address are anyone's to write, and are not read.
pub struct Address(String);

impl Address {
    pub fn of(request: &Parts) -> Self {
        let peer = request.extensions.get::<ConnectInfo<SocketAddr>>().map(|peer| peer.0.ip().to_canonical());
        // One IPv6 host can call from every address of its network.
        let network = |ip: IpAddr| IpNet::new(ip, if ip.is_ipv4() { 32 } else { 64 }).ok();
        Self(peer.and_then(network).map(|network| network.trunc().to_string()).unwrap_or_default())
    }
}

fn token_digest(request: &Parts) -> Option<String> {
    request.headers.get(AUTHORIZATION).map(digest)
}
