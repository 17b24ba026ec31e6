//! The settings that every optional Helm chart has.

use crate::Values;

/// What a spec says of one chart.
#[derive(Clone, Copy)]
pub struct ChartChoice<'a> {
    pub version: Option<&'a str>,
    pub repository: Option<&'a str>,
    pub values: &'a Values,
}

/// Declares a struct of the given fields and the chart's `version`, `repository` and `values`.
/// A flattened struct would not do: serde cannot refuse unknown fields beside one.
macro_rules! with_chart {
    ($(#[$attribute:meta])* pub struct $name:ident { $($fields:tt)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            $($fields)*
            /// The version of its chart. Default: the service's choice, shown in `status.resolved`.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            pub version: Option<String>,
            /// An `https://`, `http://` or `oci://` repository. Default: the service's chart mirror, or else the
            /// chart's own.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            pub repository: Option<String>,
            /// Helm values, merged over those that the service sets. Default: none.
            #[serde(default)]
            #[schema(value_type = Object)]
            pub values: $crate::Values,
        }

        impl $name {
            pub fn chart(&self) -> $crate::ChartChoice<'_> {
                let (version, repository) = (self.version.as_deref(), self.repository.as_deref());
                $crate::ChartChoice { version, repository, values: &self.values }
            }

            pub(super) fn check_chart(&self, check: &$crate::check::Check<'_>) {
                check.at("version").text(self.version.as_deref(), &$crate::syntax::CHART_VERSION);
                check.at("repository").text(self.repository.as_deref(), &$crate::syntax::CHART_REPOSITORY);
            }
        }
    };
}
pub(super) use with_chart;
