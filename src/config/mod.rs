//! The configuration file: settings with too much structure for a flag. It is read and checked once, at start.

pub mod issuers;

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default)]
    pub issuers: issuers::Issuers,
}

impl Config {
    /// An empty path means that there is no file.
    pub fn load(path: &str) -> Result<Self, String> {
        if path.is_empty() {
            return Ok(Self::default());
        }
        let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read it: {error}"))?;
        toml::from_str(&text).map_err(|error| error.to_string())
    }
}
