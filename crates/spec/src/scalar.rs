//! Values that are written as text and have a meaning of their own.

use std::fmt;
use std::net::Ipv4Addr;
use std::str::FromStr;
use std::time::Duration;

use ipnet::Ipv4Net;

/// Why a text is not a value of some type, in words for whoever wrote it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadText(pub(super) String);

/// Makes a type with `Display` and `FromStr` a string in documents and in the schema.
macro_rules! written_as_text {
    ($type:ident, format: $format:literal, example: $example:literal, $description:literal) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }

        impl utoipa::PartialSchema for $type {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                utoipa::openapi::ObjectBuilder::new()
                    .schema_type(utoipa::openapi::Type::String)
                    .format(Some(utoipa::openapi::SchemaFormat::Custom($format.to_owned())))
                    .description(Some($description))
                    .examples([$example])
                    .into()
            }
        }

        impl utoipa::ToSchema for $type {}
    };
}
pub(super) use written_as_text;

/// A range of IPv4 addresses, with no host bits set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cidr(pub Ipv4Net);

written_as_text!(Cidr, format: "cidr", example: "10.0.0.0/16", "A range of IPv4 addresses in CIDR notation.");

impl Cidr {
    pub const ANYWHERE: Self = Self::new([0, 0, 0, 0], 0);
    /// The ranges that the internet does not route.
    pub const PRIVATE: [Self; 3] =
        [Self::new([10, 0, 0, 0], 8), Self::new([172, 16, 0, 0], 12), Self::new([192, 168, 0, 0], 16)];

    pub(super) const fn new([a, b, c, d]: [u8; 4], prefix_length: u8) -> Self {
        Self(Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), prefix_length))
    }

    pub fn contains(self, other: Self) -> bool {
        self.0.contains(&other.0)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.contains(other) || other.contains(self)
    }

    pub fn is_private(self) -> bool {
        Self::PRIVATE.iter().any(|private| private.contains(self))
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Cidr {
    type Err = BadText;

    fn from_str(text: &str) -> Result<Self, BadText> {
        let problem = match text.parse::<Ipv4Net>() {
            Ok(range) if range == range.trunc() => return Ok(Self(range)),
            Ok(range) => format!("has host bits set; did you mean {}?", range.trunc()),
            Err(_) if text.parse::<Ipv4Addr>().is_ok() => {
                format!("lacks a prefix length; did you mean {text}/32?")
            }
            Err(_) => "must be an IPv4 range such as 10.0.0.0/16".to_owned(),
        };
        Err(BadText(problem))
    }
}

/// A length of time, written like `90s` or `1h 30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HumanDuration(pub Duration);

// JSON Schema keeps the format "duration" for ISO 8601.
written_as_text!(HumanDuration, format: "human-duration", example: "1h 30m", "A length of time with units: s, m, h, d.");

impl fmt::Display for HumanDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl FromStr for HumanDuration {
    type Err = BadText;

    fn from_str(text: &str) -> Result<Self, BadText> {
        humantime::parse_duration(text)
            .map(Self)
            .map_err(|_| BadText("must be a length of time with units, such as 90s, 5m, 1h 30m or 7d".to_owned()))
    }
}
