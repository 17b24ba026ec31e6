//! The forms of the ids and ARNs by which a spec names things in AWS.

use crate::check::Check;
use crate::syntax::Syntax;

pub static VPC: Syntax = Syntax::new(r"vpc-[0-9a-f]{8,17}", 21, "a VPC's id, such as vpc-0123456789abcdef0");

pub static SUBNET: Syntax =
    Syntax::new(r"subnet-[0-9a-f]{8,17}", 24, "a subnet's id, such as subnet-0123456789abcdef0");

pub static SECURITY_GROUP: Syntax =
    Syntax::new(r"sg-[0-9a-f]{8,17}", 20, "a security group's id, such as sg-0123456789abcdef0");

pub static IMAGE: Syntax = Syntax::new(r"ami-[0-9a-f]{8,17}", 21, "an image's id, such as ami-0123456789abcdef0");

pub static POLICY: Syntax = Syntax::new(
    r"arn:aws[a-z-]*:iam::(aws|\d{12}):policy/[\w+=,.@/-]+",
    700,
    "the ARN of an IAM policy, of the form arn:aws:iam::ACCOUNT:policy/NAME",
);

pub static ROLE: Syntax = Syntax::new(
    r"arn:aws[a-z-]*:iam::\d{12}:role/[\w+=,.@/-]+",
    700,
    "the ARN of an IAM role, of the form arn:aws:iam::ACCOUNT:role/NAME",
);

pub static KEY: Syntax = Syntax::new(
    r"arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[A-Za-z0-9-]+",
    200,
    "the ARN of a KMS key, of the form arn:aws:kms:REGION:ACCOUNT:key/ID",
);

pub fn check_list(ids: &[String], syntax: &Syntax, check: &Check<'_>) {
    for (check, id) in check.items(ids) {
        check.text(id.as_str(), syntax);
    }
    check.distinct(ids);
}
