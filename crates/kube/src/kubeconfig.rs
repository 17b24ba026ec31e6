//! Reads a kubeconfig that a user has given us.
//!
//! A kubeconfig can run programs and read files, here with the service's rights. So it is never handed on: the
//! address, the authority and one login are taken from it, and all else that would change its meaning is refused.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use crate::access::Login;

const WITH_FILES: &str = "names a file; embed its contents with `kubectl config view --minify --flatten`";
const WITH_IMPERSONATION: &str = "impersonates another user, which is not supported";

/// The section, the field, and the words for a kubeconfig that has it.
const REFUSED: [(&str, &str, &str); 13] = [
    ("user", "exec", "has an exec plugin, which the service does not run; use a token or a client certificate"),
    (
        "user",
        "auth-provider",
        "has an auth provider, which the service does not run; use a token or a client certificate",
    ),
    ("user", "tokenFile", "names a file; embed the token itself"),
    ("user", "client-certificate", WITH_FILES),
    ("user", "client-key", WITH_FILES),
    ("user", "as", WITH_IMPERSONATION),
    ("user", "as-uid", WITH_IMPERSONATION),
    ("user", "as-groups", WITH_IMPERSONATION),
    ("user", "as-user-extra", WITH_IMPERSONATION),
    ("cluster", "certificate-authority", WITH_FILES),
    (
        "cluster",
        "insecure-skip-tls-verify",
        "turns off the check of the server's certificate; use certificate-authority-data instead",
    ),
    ("cluster", "proxy-url", "has a proxy, which a mesh's other members could not use"),
    ("cluster", "tls-server-name", "has a server name of its own; use an address that the certificate names"),
];

/// Completes "the secret …", and quotes nothing from it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unusable(String);

fn unusable(problem: &str) -> Unusable {
    Unusable(problem.to_owned())
}

/// What the current context of a kubeconfig comes to.
pub struct Kubeconfig {
    pub endpoint: String,
    /// PEM, in base64.
    pub certificate_authority: String,
    pub login: Login,
}

impl Kubeconfig {
    pub fn read(text: &SecretString) -> Result<Self, Unusable> {
        // The parser's own words would quote the text.
        let file: Value = serde_saphyr::from_str(text.expose_secret()).map_err(|_| unusable("is not YAML or JSON"))?;
        let entries = |section: &str| file[format!("{section}s")].as_array().map_or(&[][..], Vec::as_slice);
        for (section, field, problem) in REFUSED {
            let is_set = |value: &Value| !value.is_null() && value != false && value != "";
            if entries(section).iter().any(|entry| is_set(&entry[section][field])) {
                return Err(Unusable(format!("{problem} ({section}s: {field})")));
            }
        }
        let named = |section: &str, name: &Value| {
            let found = entries(section).iter().find(|entry| entry["name"] == *name).map(|entry| &entry[section]);
            found.ok_or_else(|| Unusable(format!("is not a kubeconfig whose current-context resolves to a {section}")))
        };
        let context = named("context", &file["current-context"])?;
        let (cluster, user) = (named("cluster", &context["cluster"])?, named("user", &context["user"])?);

        let authority = pem(cluster, "certificate-authority-data", "CERTIFICATE")?;
        let token = user["token"].as_str().map(str::trim).filter(|token| !token.is_empty());
        let login = match (
            pem(user, "client-certificate-data", "CERTIFICATE")?,
            pem(user, "client-key-data", "PRIVATE KEY")?,
            token,
        ) {
            (Some(certificate), Some(key), _) => Login::Certificate { certificate, key: key.into() },
            (None, None, Some(token)) if token.chars().all(|c| c.is_ascii_graphic()) => Login::Token(token.into()),
            _ => return Err(unusable("needs a token, or client-certificate-data with client-key-data")),
        };
        Ok(Self {
            endpoint: endpoint(cluster)
                .ok_or_else(|| unusable("needs a server with https:// and no login or query"))?,
            certificate_authority: authority.ok_or_else(|| unusable("needs certificate-authority-data"))?,
            login,
        })
    }
}

fn endpoint(cluster: &Value) -> Option<String> {
    let url = Url::parse(cluster["server"].as_str()?).ok()?;
    let is_plain = url.username().is_empty() && url.password().is_none() && url.query().or(url.fragment()).is_none();
    (url.scheme() == "https" && is_plain).then(|| url.as_str().trim_end_matches('/').to_owned())
}

/// A field's base64, if it is set. Every block in it must be a `label`, as the authority is shown in the status.
fn pem(section: &Value, field: &str, label: &str) -> Result<Option<String>, Unusable> {
    let Some(encoded) = section[field].as_str().filter(|encoded| !encoded.is_empty()) else { return Ok(None) };
    let encoded: String = encoded.split_whitespace().collect();
    let text = STANDARD.decode(&encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
    let mut headers = text.lines().map(str::trim_end).filter(|line| line.starts_with("-----BEGIN ")).peekable();
    let is_fitting = |header: &str| header.ends_with(&format!("{label}-----")) || header.contains("EC PARAMETERS");
    if headers.peek().is_some() && headers.all(is_fitting) {
        Ok(Some(encoded))
    } else {
        Err(Unusable(format!("has a {field} that is not a {} as PEM in base64", label.to_lowercase())))
    }
}
