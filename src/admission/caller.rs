//! Who is asking, and what that lets them see.

pub const DEFAULT_TEAM: &str = "default";

#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Role {
    /// May do everything, for every team.
    Admin,
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Caller {
    pub name: String,
    pub team: String,
    pub role: Role,
}

impl Caller {
    /// The one team whose objects and jobs exist for this caller, or `None` for all teams.
    pub fn confined_to(&self) -> Option<&str> {
        match self.role {
            Role::Admin => None,
        }
    }

    pub fn sees(&self, team: &str) -> bool {
        self.confined_to().is_none_or(|own| own == team)
    }
}
