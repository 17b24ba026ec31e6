//! The names that GKE's controllers give.
//!
//! Most hold an id, their *mark*: that of the Service, or one of three that stand for the cluster. Those are a random
//! one in the ConfigMap `ingress-uid`, a digest of the uid of `kube-system`, and the Gateway controller's own.

use aws_lc_rs::digest::{SHA256, digest};

pub const GATEWAY: &str = "gkegw1-";
/// Google's own servers make these for a whole fleet, and put no mark in the names.
pub const MULTI_CLUSTER_GATEWAY: &str = "gkemcg1-";
const ID_LENGTH: usize = 8;
const SERVICE_LENGTH: usize = 32;
const NAME_LIMIT: usize = 63;

pub fn in_name(name: &str) -> Option<&str> {
    match name.split('-').collect::<Vec<_>>()[..] {
        [service, ..] | ["k8s", service, ..] | ["k8s", "fw", service, ..] if is_service(service) => Some(service),
        ["k8s", id, ..] | ["k8s", .., "", id] if is_hex(id, 16) => of_ingress_uid(id),
        // A name that was too long is cut, and ends in a zero.
        ["k8s", .., "", id] if name.len() == NAME_LIMIT && id.len() > ID_LENGTH => of_ingress_uid(id),
        ["k8s1", id, ..] if is_hex(id, ID_LENGTH) => Some(id),
        ["k8s2" | "k8s3", id, ..] if id.len() == ID_LENGTH => Some(id),
        ["k8s1", "sa", id, ..] if id.len() == ID_LENGTH => Some(id),
        ["k8s2", role, id, ..] if role.len() <= 3 && id.len() == ID_LENGTH => Some(id),
        ["gkegw1", id, ..] if id.len() == 4 => name.get(..GATEWAY.len() + id.len()),
        _ => None,
    }
}

pub fn is_service(mark: &str) -> bool {
    mark.starts_with('a') && is_hex(mark, SERVICE_LENGTH)
}

pub fn of_service_uid(uid: &str) -> String {
    "a".chars().chain(uid.chars().filter(|c| *c != '-')).take(SERVICE_LENGTH).collect()
}

/// Endpoint groups have only the first half of it.
pub fn of_ingress_uid(uid: &str) -> Option<&str> {
    uid.get(..ID_LENGTH)
}

/// Each of the first bytes of its SHA-256 becomes one digit in base 36.
pub fn of_cluster_uid(uid: &str) -> String {
    let digest = digest(&SHA256, uid.as_bytes());
    digest.as_ref().iter().take(ID_LENGTH).filter_map(|byte| char::from_digit(u32::from(byte % 36), 36)).collect()
}

/// A `ManagedCertificate`'s has a random name, which tells nothing of its cluster.
pub fn is_managed_certificate(name: &str) -> bool {
    name.strip_prefix("mcrt-").is_some_and(|id| uuid::Uuid::try_parse(id).is_ok())
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_one_load_balancer_share_a_mark() {
        let service = "a0123456789abcdef0123456789abcde";
        for name in [service.to_owned(), format!("k8s-fw-{service}"), format!("k8s-{service}-http-hc")] {
            assert_eq!(in_name(&name), Some(service));
        }
        for name in ["k8s-fw-l7--b74c81ed5ad4dc2c", "k8s-b74c81ed5ad4dc2c-node", "k8s1-b74c81ed-shop-web-80-0f3a1c2d"] {
            assert_eq!(in_name(name), Some("b74c81ed"));
        }
        assert_eq!(in_name(&format!("k8s-um-{}--b74c81ed5a0", "x".repeat(43))), Some("b74c81ed"));
        for start in ["k8s2-um", "k8s2-tcp", "k8s2", "k8s3", "k8s1-sa"] {
            assert_eq!(in_name(&format!("{start}-x7k2m9q4-shop-web-1")), Some("x7k2m9q4"));
        }
        assert_eq!(in_name("gkegw1-nv9e-l7-default-global"), Some("gkegw1-nv9e"));
        for name in ["web", "k8s-ingress", "k8s-fw-l7", "gkemcg1-store-external-http-1", "my-b74c81ed5ad4dc2c"] {
            assert_eq!(in_name(name), None);
        }
    }

    /// The pair is from the tests of kubernetes/ingress-gce.
    #[test]
    fn the_digest_is_the_controllers() {
        assert_eq!(of_cluster_uid("kubesystem-uid1"), "7kpbhpki");
    }

    #[test]
    fn a_certificate_that_a_user_named_is_not_a_managed_one() {
        assert!(is_managed_certificate("mcrt-0b9f6c1e-52d4-4c0a-9d55-3f1a7e2b8c44"));
        assert!(!is_managed_certificate("mcrt-shop"));
    }
}
