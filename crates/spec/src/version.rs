//! Versions of Kubernetes and Istio, and which go together.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::check::Check;
use crate::scalar::{BadText, written_as_text};

/// A minor version of Kubernetes. The clouds choose the patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KubernetesVersion {
    pub major: u32,
    pub minor: u32,
}

written_as_text!(KubernetesVersion, format: "kubernetes-version", example: "1.35", "A minor version of Kubernetes.");

impl KubernetesVersion {
    const OLDEST: Self = Self::new(1, 30);

    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// The minor version of a release such as `v1.35.8-gke.1225000`.
    pub fn of_release(release: &str) -> Option<Self> {
        release.split('.').take(2).collect::<Vec<_>>().join(".").parse().ok()
    }

    /// Which of the plausible versions are on offer today, only the cloud knows.
    pub(super) fn is_plausible(self) -> bool {
        self.major == 1 && self >= Self::OLDEST
    }

    pub(super) fn check(self, check: &Check<'_>) {
        let hint = match self {
            Self { major: 1, minor: 3..=9 } => {
                format!("; if {self}0 was read as a number on the way, put it in quotes")
            }
            _ => String::new(),
        };
        check.require(self.is_plausible(), format!("must be {} or a later 1.x, not {self}{hint}", Self::OLDEST));
    }
}

impl fmt::Display for KubernetesVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl FromStr for KubernetesVersion {
    type Err = BadText;

    fn from_str(text: &str) -> Result<Self, BadText> {
        match numbers(text).as_deref() {
            Some(&[major, minor]) => Ok(Self { major, minor }),
            Some(&[major, minor, _]) => {
                Err(BadText(format!("must not name a patch, which the cloud chooses; did you mean {major}.{minor}?")))
            }
            _ => Err(BadText("must be a Kubernetes version such as 1.35".to_owned())),
        }
    }
}

/// A release of Istio, which is also the version of its charts and images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IstioVersion {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

written_as_text!(IstioVersion, format: "istio-version", example: "1.31.4", "A release of Istio, with its patch.");

/// Each Istio 1.x with the Kubernetes 1.x that it supports, oldest first. From istio.io's table of supported releases.
const KUBERNETES_BY_ISTIO: [(u32, RangeInclusive<u32>); 3] = [(30, 32..=36), (31, 32..=36), (32, 33..=37)];

impl IstioVersion {
    /// The Kubernetes versions that this release supports, or `None` for a release that is not in our table.
    pub fn supported_kubernetes(self) -> Option<RangeInclusive<KubernetesVersion>> {
        let (_, minors) = KUBERNETES_BY_ISTIO.iter().find(|(minor, _)| (1, *minor) == (self.major, self.minor))?;
        Some(KubernetesVersion::new(1, *minors.start())..=KubernetesVersion::new(1, *minors.end()))
    }

    /// A release newer than the table passes, so that using it need not wait for a release of this service.
    pub(super) fn check(self, check: &Check<'_>) {
        let [(oldest, _), ..] = KUBERNETES_BY_ISTIO;
        let message = format!("must be 1.{oldest}.0 or a later 1.x, not {self}");
        check.require(self.major == 1 && self.minor >= oldest, message);
    }
}

impl fmt::Display for IstioVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

impl FromStr for IstioVersion {
    type Err = BadText;

    fn from_str(text: &str) -> Result<Self, BadText> {
        match numbers(text).as_deref() {
            Some(&[major, minor, patch]) => Ok(Self { major, minor, patch }),
            Some(&[major, minor]) => Err(BadText(format!("must name a patch too, such as {major}.{minor}.0"))),
            _ => Err(BadText("must be an Istio release such as 1.31.4".to_owned())),
        }
    }
}

/// The numbers of `1.2.3` or `v1.2.3`.
fn numbers(text: &str) -> Option<Vec<u32>> {
    let number = |part: &str| part.parse().ok().filter(|_| !part.starts_with('+'));
    text.strip_prefix(['v', 'V']).unwrap_or(text).split('.').map(number).collect()
}
