//! Refuses what a caller's team or role does not allow.

use meshwright_core::caller::{Caller, Role};

use super::{AdmissionError, Result};

pub trait Rights {
    fn check_may_name(&self, team: Option<&str>) -> Result<()>;
    fn require(&self, role: Role, deed: &str) -> Result<()>;
}

impl Rights for Caller {
    /// Whether a document of the caller's may have this `metadata.team`.
    fn check_may_name(&self, team: Option<&str>) -> Result<()> {
        match team.filter(|team| !self.sees(team)) {
            Some(team) => Err(AdmissionError::Forbidden(format!(
                "metadata.team is {team}, but the caller's team is {}; remove the field, or use a token of that team",
                self.team
            ))),
            None => Ok(()),
        }
    }

    /// `deed` begins the refusal's sentence, as in "writing a Team".
    fn require(&self, role: Role, deed: &str) -> Result<()> {
        if self.role >= role {
            return Ok(());
        }
        Err(AdmissionError::Forbidden(format!("{deed} needs the role {role}, and the caller has {}", self.role)))
    }
}
