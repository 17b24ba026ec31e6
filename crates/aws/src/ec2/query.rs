//! EC2's wire format, for sending back fields that the SDK does not know.
//!
//! An answer's `<fooSet><item><bar>` is a request's `Foo.1.Bar`. In EC2's service model, that rule names all but three
//! of the 198 fields of a launch template.

use std::sync::{Arc, Mutex, PoisonError};

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::AfterDeserializationInterceptorContextRef;
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::config_bag::ConfigBag;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

const IRREGULAR: [(&str, &str); 3] = [
    ("groupSet", "SecurityGroupId"),
    ("licenseSet", "LicenseSpecification"),
    ("privateIpAddressesSet", "PrivateIpAddress"),
];

/// A request's parameter, with its value.
pub type Parameter = (String, String);

/// Keeps the body of a call's answer.
#[derive(Clone, Debug, Default)]
pub struct RawAnswer(Arc<Mutex<String>>);

impl RawAnswer {
    /// What the first element called `name` holds.
    pub fn parameters(&self, name: &str) -> Vec<Parameter> {
        parameters(&self.0.lock().unwrap_or_else(PoisonError::into_inner), name)
    }
}

impl Intercept for RawAnswer {
    fn name(&self) -> &'static str {
        "RawAnswer"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let body = String::from_utf8_lossy(context.response().body().bytes().unwrap_or_default());
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = body.into_owned();
        Ok(())
    }
}

/// Adds `parameters` below `prefix` to a request that is not signed yet.
pub fn append(request: &mut HttpRequest, prefix: &str, parameters: &[Parameter]) {
    let mut body = request.body().bytes().unwrap_or_default().to_vec();
    for (name, value) in parameters {
        body.extend(format!("&{prefix}.{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC)).into_bytes());
    }
    request.headers_mut().insert("content-length", body.len().to_string());
    *request.body_mut() = SdkBody::from(body);
}

/// An element that is open.
struct Level<'x> {
    tag: &'x str,
    name: String,
    children: usize,
}

/// The SDK has read `xml` already, so it is well formed.
fn parameters(xml: &str, element: &str) -> Vec<Parameter> {
    let Some((_, inside)) = xml.split_once(&format!("<{element}>")) else { return Vec::new() };
    let (mut found, mut text) = (Vec::new(), "");
    let mut open = vec![Level { tag: element, name: String::new(), children: 0 }];
    for (markup, after) in inside.split('<').skip(1).filter_map(|piece| piece.split_once('>')) {
        let Some(parent) = open.last_mut() else { break };
        if markup.starts_with('/') {
            if parent.children == 0 && !text.trim().is_empty() {
                found.push((parent.name.trim_start_matches('.').to_owned(), unescape(text)));
            }
            open.pop();
        } else if !markup.starts_with(['!', '?']) {
            parent.children += 1;
            let tag = markup.split([' ', '/']).next().unwrap_or_default();
            let is_item = ["item", "member"].contains(&tag) || parent.tag == "groupSet";
            let part = if is_item { parent.children.to_string() } else { request_name(tag, &parent.name) };
            let name = format!("{}.{part}", parent.name);
            if !markup.ends_with('/') {
                open.push(Level { tag, name, children: 0 });
            }
        }
        text = after;
    }
    found
}

fn request_name(tag: &str, parent: &str) -> String {
    // Only a secondary interface's addresses break the rule.
    let is_regular = tag == "privateIpAddressesSet" && !parent.starts_with(".SecondaryInterface");
    if let Some((_, name)) = IRREGULAR.iter().find(|(irregular, _)| *irregular == tag && !is_regular) {
        return (*name).to_owned();
    }
    let mut letters = tag.strip_suffix("Set").unwrap_or(tag).chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}

fn unescape(text: &str) -> String {
    let character = |entity: &str| match entity {
        "amp" => Some('&'),
        "lt" => Some('<'),
        "gt" => Some('>'),
        "quot" => Some('"'),
        "apos" => Some('\''),
        _ => match entity.strip_prefix("#x") {
            Some(hex) => char::from_u32(u32::from_str_radix(hex, 16).ok()?),
            None => char::from_u32(entity.strip_prefix('#')?.parse().ok()?),
        },
    };
    let mut pieces = text.split('&');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let known = piece.split_once(';').and_then(|(entity, rest)| Some((character(entity)?, rest)));
        let (first, rest) = known.unwrap_or(('&', piece));
        plain.push(first);
        plain.push_str(rest);
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_becomes_the_parameters_that_would_set_it() {
        let xml = "<r><data>
              <blockDeviceMappingSet>
                <item><ebs><novelty>7</novelty></ebs><noDevice/></item>
                <item><deviceName>/dev/xvdb</deviceName><ebs>
                </ebs></item>
              </blockDeviceMappingSet>
              <networkInterfaceSet><item>
                <groupSet><groupId>sg-1</groupId><groupId>sg-2</groupId></groupSet>
                <description>a &amp;lt; b &#x26; &#99;</description>
                <privateIpAddressesSet><item><primary>true</primary></item></privateIpAddressesSet>
              </item></networkInterfaceSet>
              <licenseSet><item><arn>l</arn></item></licenseSet><keyName></keyName>
            </data><versionNumber>2</versionNumber></r>";
        let found: Vec<_> = parameters(xml, "data").iter().map(|(name, value)| format!("{name}={value}")).collect();
        let expected = [
            "BlockDeviceMapping.1.Ebs.Novelty=7",
            "BlockDeviceMapping.2.DeviceName=/dev/xvdb",
            "NetworkInterface.1.SecurityGroupId.1=sg-1",
            "NetworkInterface.1.SecurityGroupId.2=sg-2",
            "NetworkInterface.1.Description=a &lt; b & c",
            "NetworkInterface.1.PrivateIpAddresses.1.Primary=true",
            "LicenseSpecification.1.Arn=l",
        ];
        assert_eq!(found, expected);
    }
}
