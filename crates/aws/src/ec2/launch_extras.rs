//! The fields of a launch template that no spec sets, which a new version has to repeat wherever it replaces their place.

use aws_sdk_ec2::types::{RequestLaunchTemplateData, ResponseLaunchTemplateData};

use super::query::Parameter;

/// Set or unset by us, and without parts that others could add.
const OURS: [&str; 6] = ["KeyName", "UserData", "ImageId", "SecurityGroupId", "SecurityGroup", "DisableApiTermination"];
const OF_A_DISK: [&str; 9] = [
    "DeviceName",
    "NoDevice",
    "Ebs.VolumeSize",
    "Ebs.VolumeType",
    "Ebs.Iops",
    "Ebs.Throughput",
    "Ebs.Encrypted",
    "Ebs.KmsKeyId",
    "Ebs.DeleteOnTermination",
];
const OF_THE_INTERFACE: [&str; 4] =
    ["DeviceIndex", "AssociatePublicIpAddress", "DeleteOnTermination", "SecurityGroupId"];
const OF_METADATA: [&str; 3] = ["HttpTokens", "HttpEndpoint", "HttpPutResponseHopLimit"];
/// EC2 tells these, and takes them in no request.
const READ_ONLY: [&str; 4] =
    ["MetadataOptions.State", "Operator.Managed", "Operator.HiddenByDefault", ".IsPrimaryIpv6"];

/// Of `found`, which is all that `actual` has on the wire, what must go along with `data`. A version that `inherits`
/// keeps by itself what `data` leaves out.
pub(super) fn extras(
    found: Vec<Parameter>,
    actual: &ResponseLaunchTemplateData,
    data: &RequestLaunchTemplateData,
    inherits: bool,
) -> Vec<Parameter> {
    let writable = found.into_iter().filter(|(name, _)| !READ_ONLY.iter().any(|field| name.ends_with(field)));
    writable.filter_map(|(name, value)| Some((place(&name, actual, data, inherits)?, value))).collect()
}

/// The parameter's name in the request, where the entries of lists may be in another order.
fn place(
    name: &str,
    actual: &ResponseLaunchTemplateData,
    data: &RequestLaunchTemplateData,
    inherits: bool,
) -> Option<String> {
    let (head, rest) = name.split_once('.').unwrap_or((name, ""));
    let entry =
        rest.split_once('.').and_then(|(number, field)| Some((number.parse::<usize>().ok()?.checked_sub(1)?, field)));
    let is_extra = match head {
        "BlockDeviceMapping" => {
            let (index, field) = entry.filter(|(_, field)| !is_among(field, &OF_A_DISK))?;
            let device = &actual.block_device_mappings().get(index)?.device_name;
            let index = data.block_device_mappings().iter().position(|it| it.device_name == *device)?;
            return Some(format!("{head}.{}.{field}", index + 1));
        }
        "TagSpecification" => {
            let (index, field) = entry.filter(|(_, field)| !is_among(field, &["ResourceType", "Tag"]))?;
            let kind = &actual.tag_specifications().get(index)?.resource_type;
            let index = data.tag_specifications().iter().position(|it| it.resource_type == *kind)?;
            return Some(format!("{head}.{}.{field}", index + 1));
        }
        "NetworkInterface" => {
            let (index, field) = entry?;
            data.network_interfaces.is_some() && (index > 0 || !is_among(field, &OF_THE_INTERFACE))
        }
        "MetadataOptions" => data.metadata_options.is_some() && !is_among(rest, &OF_METADATA),
        "IamInstanceProfile" => data.iam_instance_profile.is_some() && !is_among(rest, &["Arn", "Name"]),
        _ => !inherits && !OURS.contains(&head),
    };
    is_extra.then(|| name.to_owned())
}

/// Whether `name` is one of `fields`, or a part of one.
fn is_among(name: &str, fields: &[&str]) -> bool {
    fields.iter().filter_map(|field| name.strip_prefix(field)).any(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Takes out the field of which EC2 says "The parameter X is not recognized". False if it is none of `extras`.
pub(super) fn drop_refused(extras: &mut Vec<Parameter>, message: &str) -> bool {
    let Some(field) = message.strip_prefix("The parameter ").and_then(|rest| rest.split(' ').next()) else {
        return false;
    };
    let (before, part) = (extras.len(), format!(".{field}."));
    extras.retain(|(name, _)| !format!(".LaunchTemplateData.{name}.").contains(&part));
    extras.len() < before
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::types::{LaunchTemplateBlockDeviceMapping, LaunchTemplateBlockDeviceMappingRequest};

    use super::*;

    fn parameters(names: &[&str]) -> Vec<Parameter> {
        names.iter().map(|name| ((*name).to_owned(), "1".to_owned())).collect()
    }

    #[test]
    fn extras_follow_their_disk_and_go_only_where_they_would_be_lost() {
        let disk = |name| LaunchTemplateBlockDeviceMapping::builder().device_name(name).build();
        let actual = ResponseLaunchTemplateData::builder().set_block_device_mappings(Some(vec![disk("a"), disk("b")]));
        let kept = LaunchTemplateBlockDeviceMappingRequest::builder().device_name("b").build();
        let (actual, data) = (actual.build(), RequestLaunchTemplateData::builder().block_device_mappings(kept).build());
        let found = parameters(&[
            "BlockDeviceMapping.1.Ebs.Novelty",
            "BlockDeviceMapping.2.Ebs.IopsNovelty",
            "BlockDeviceMapping.2.Ebs.Iops",
            "MetadataOptions.Novelty",
            "KeyName",
            "Operator.Managed",
            "Novelty.1.Mode",
        ]);
        let of_disk = "BlockDeviceMapping.1.Ebs.IopsNovelty";
        assert_eq!(extras(found.clone(), &actual, &data, true), parameters(&[of_disk]));
        assert_eq!(extras(found, &actual, &data, false), parameters(&[of_disk, "Novelty.1.Mode"]));
    }

    #[test]
    fn only_the_refused_field_is_dropped() {
        let mut extras = parameters(&["Novelty.1.Mode", "NoveltyTwo"]);
        assert!(!drop_refused(&mut extras, "The parameter KeyName is not recognized"));
        assert!(drop_refused(&mut extras, "The parameter Novelty is not recognized"));
        assert_eq!(extras, parameters(&["NoveltyTwo"]));
    }
}
