//! Add-ons: that EKS offers them, and that their configuration fits their own schema.

use jsonschema::JsonType;
use jsonschema::error::{TypeKind, ValidationErrorKind};
use jsonschema::paths::LocationSegment;
use meshwright_provider::preflight::{Asked, Checks, listed, newly};
use meshwright_provider::secrets::{STAND_IN, with_stand_ins};
use meshwright_provider::{ProviderError, Result};
use meshwright_spec::eks::Addon;
use meshwright_spec::{EksSpec, ValidationError};
use serde_json::Value;

use super::Write;

fn addons(eks: &EksSpec) -> impl Iterator<Item = (String, &str, &Addon)> {
    eks.addons.iter().map(|(name, addon)| (format!("spec.eks.addons.{name}"), name.as_str(), addon))
}

fn versions(eks: &EksSpec) -> Asked<(&str, Option<&str>)> {
    addons(eks).map(|(path, name, addon)| (path, (name, addon.version.as_deref()))).collect()
}

fn configured(eks: &EksSpec) -> Asked<(&str, &Addon)> {
    let with_settings = addons(eks).filter(|(_, _, addon)| !addon.configuration.is_empty());
    with_settings.map(|(path, name, addon)| (format!("{path}.configuration"), (name, addon))).collect()
}

impl<'a> Write<'a> {
    pub(super) fn check_addons(&'a self, checks: &mut Checks<'a>) {
        // A new Kubernetes version makes every add-on a new question.
        let running = self.running.filter(|_| !self.moves_version());
        for (path, (name, version)) in newly(self.eks, running, versions) {
            checks.add(&path, self.addon(path.clone(), name, version));
        }
        for (path, (name, addon)) in newly(self.eks, running, configured) {
            checks.add_optional(&path, self.addon_configuration(path.clone(), name, addon));
        }
    }

    async fn addon(&self, path: String, name: &str, wanted: Option<&str>) -> Result<Vec<ValidationError>> {
        let kubernetes = self.version;
        let offered = &self.aws.addon_versions(name, kubernetes).await?.offered;
        let fault = match wanted {
            // A version that is not on offer has no add-ons, and is a finding of its own.
            _ if offered.is_empty() && !self.version().await?.is_empty() => None,
            _ if offered.is_empty() => {
                Some(ValidationError::new(path, format!("EKS has no such add-on for Kubernetes {kubernetes}")))
            }
            Some(wanted) if !offered.iter().any(|version| version == wanted) => {
                let newest = listed(offered.iter().take(5));
                let message =
                    format!("EKS does not offer {wanted} for Kubernetes {kubernetes}; the newest are {newest}");
                Some(ValidationError::new(format!("{path}.version"), message))
            }
            _ => None,
        };
        Ok(Vec::from_iter(fault))
    }

    async fn addon_configuration(&self, path: String, name: &str, addon: &Addon) -> Result<Vec<ValidationError>> {
        let versions = self.aws.addon_versions(name, self.version).await?;
        let key = format!("addon/{name}");
        let planned = self.wanted.iter().find(|it| it.key.as_str() == key && !self.moves_version());
        let version = match addon.version.clone().or_else(|| planned?.text("version")) {
            Some(version) => version,
            None => versions.suggested.clone().unwrap_or_default(),
        };
        let is_installed = planned.is_some_and(|it| it.made.is_some() && !it.changes("version"));
        if !is_installed && !versions.offered.contains(&version) {
            // That is a finding of its own.
            return Ok(Vec::new());
        }
        let schema = self.aws.addon_schema(name, &version).await?;
        violations(&path, (name, &version), &schema, &with_stand_ins(&Value::Object(addon.configuration.clone())))
    }
}

fn violations(
    path: &str,
    (name, version): (&str, &str),
    schema: &Value,
    settings: &Value,
) -> Result<Vec<ValidationError>> {
    // The schemas use formats of AWS's own, and whether EKS enforces any is not documented.
    let validator = jsonschema::options().should_validate_formats(false).build(schema).map_err(|error| {
        ProviderError::blocked("UnreadableSchema", format!("the schema of {name} {version} cannot be read: {error}"))
    })?;
    let mut faults = Vec::new();
    for error in validator.iter_errors(settings) {
        // Of a secret, all that is known is that it is text.
        if error.instance().as_str() == Some(STAND_IN) && !matches!(error.kind(), ValidationErrorKind::Type { .. }) {
            continue;
        }
        let path = error.instance_path().segments().fold(path.to_owned(), |path, segment| match segment {
            LocationSegment::Property(key) => format!("{path}.{key}"),
            LocationSegment::Index(index) => format!("{path}[{index}]"),
        });
        if let ValidationErrorKind::AdditionalProperties { unexpected } = error.kind() {
            let message = format!(
                "is not a setting of {name} {version}. Its settings are listed by: aws eks \
                 describe-addon-configuration --addon-name {name} --addon-version {version}"
            );
            faults.extend(unexpected.iter().map(|key| ValidationError::new(format!("{path}.{key}"), &message)));
        } else {
            let wants_text =
                matches!(error.kind(), ValidationErrorKind::Type { kind: TypeKind::Single(JsonType::String) });
            let lacks_quotes = wants_text && (error.instance().is_number() || error.instance().is_boolean());
            let advice = if lacks_quotes { "; put it in quotes" } else { "" };
            faults.push(ValidationError::new(
                path,
                format!("does not fit the schema of {name} {version}: {error}{advice}"),
            ));
        }
    }
    Ok(faults)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn found(settings: Value) -> Vec<String> {
        let env = json!({ "properties": { "WARM_IP_TARGET": { "type": "string", "format": "integer" } } });
        let ports = json!({ "type": "array", "items": { "type": "integer" } });
        let schema = json!({
            "$schema": "http://json-schema.org/draft-06/schema#",
            "$ref": "#/definitions/Root",
            "definitions": { "Root": { "additionalProperties": false, "properties": { "env": env, "ports": ports } } },
        });
        let faults = violations("c", ("cni", "v1"), &schema, &settings).unwrap();
        let mut lines: Vec<_> = faults.iter().map(ValidationError::to_string).collect();
        lines.sort();
        lines
    }

    #[test]
    fn each_wrong_setting_is_named_by_its_own_path() {
        assert_eq!(found(json!({ "env": { "WARM_IP_TARGET": "3" }, "ports": [1] })), Vec::<String>::new());
        let lines = found(json!({ "a": 1, "b": 2, "env": { "WARM_IP_TARGET": 3 }, "ports": [1, "x"] }));
        let paths: Vec<_> = lines.iter().filter_map(|line| line.split(':').next()).collect();
        assert_eq!(paths, ["c.a", "c.b", "c.env.WARM_IP_TARGET", "c.ports[1]"]);
        assert!(lines[2].ends_with("put it in quotes") && !lines[3].ends_with("quotes"), "{lines:?}");
    }

    #[test]
    fn a_schema_that_refers_to_the_network_is_not_followed() {
        let schema = json!({ "$ref": "https://schemas.invalid/addon.json" });
        assert_eq!(violations("c", ("cni", "v1"), &schema, &json!({})).unwrap_err().code, "UnreadableSchema");
    }
}
