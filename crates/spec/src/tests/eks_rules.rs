use super::*;

fn self_managed(fields: &str) -> String {
    cluster(&format!(
        "selfManagedNodeGroups: {{main: {{instanceTypes: [t3.small], size: {{min: 1, max: 2}}, {fields}}}}}"
    ))
}

#[test]
fn a_self_managed_group_has_rules() {
    for (fields, path, words) in [
        ("maxSpotPrice: 0.20", "maxSpotPrice", "capacity: spot"),
        ("capacity: spot, terminationProtection: true", "terminationProtection", "spot"),
        ("amiType: BOTTLEROCKET_x86_64, preBootstrap: ls", "preBootstrap", "no shell"),
        ("subnets: [subnet-01234567]", "subnets", "existing or default VPC"),
        ("disk: {type: io1}", "iops", "required"),
        ("disk: {iops: 2999}", "iops", "from 3000 to 10000"),
        ("disk: {sizeGb: 500, iops: 80001}", "iops", "from 3000 to 80000"),
        ("disk: {type: io1, iops: 1001}", "iops", "from 100 to 1000 "),
        ("disk: {type: io2, iops: 20001}", "iops", "from 100 to 20000 "),
        ("disk: {type: standard, sizeGb: 1025}", "sizeGb", "at most 1024"),
        ("ssh: {}", "ssh", "exactly one"),
        ("ssh: {publicKey: secret}", "publicKey", "ssh-ed25519"),
        ("rollingUpdate: {minInService: 2}", "minInService", "less than size.max"),
        ("rollingUpdate: {pause: 2h}", "pause", "1m to 1h"),
        ("cpuScaling: {highPercent: 10}", "lowPercent", "less than highPercent"),
        ("schedules: {a: {cron: '0 6 ? * MON', min: 1}}", "cron", "five fields"),
        ("schedules: {a: {cron: '0 25 * * MON', min: 1}}", "cron", "five fields"),
        ("schedules: {a: {cron: '0 6 * * *'}}", "schedules.a", "at least one"),
        ("schedules: {a: {cron: '0 6 * * *', min: 1, timeZone: Mars}}", "timeZone", "IANA"),
        ("schedules: {a: {cron: '0 6 * * *', min: 1}, b: {cron: '0 6 * * *', max: 1}}", "b.cron", "same time"),
    ] {
        assert_one_fault(self_managed(fields), path, words);
    }
}

#[test]
fn access_and_fargate_have_rules() {
    for (eks, path, words) in [
        ("access: {entriesOnly: true, accounts: ['444455556666']}", "entriesOnly", "aws-auth"),
        ("access: {principals: [{arn: 'arn:aws:sts::111122223333:assumed-role/a/b'}]}", "arn", "IAM user or role"),
        ("oidcProvider: false, clusterAutoscaler: {enabled: true}", "enabled", "oidcProvider"),
        ("network: {defaultVpc: {}}, fargateProfiles: {a: {selectors: [{namespace: a}]}}", "subnets", "private"),
    ] {
        assert_one_fault(cluster(eks), path, words);
    }
}
