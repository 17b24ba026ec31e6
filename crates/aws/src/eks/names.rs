//! The names that EKS and a cluster's controllers give things, which blueprints, preflight and cleanup must share.

/// The AWS Load Balancer Controller puts it on all that it makes, for Services, Ingresses and Gateways alike.
pub const CONTROLLER_TAG: &str = "elbv2.k8s.aws/cluster";

/// The tag by which Kubernetes' controllers know a cluster's resources.
pub fn cluster_tag(cluster: &str) -> String {
    format!("kubernetes.io/cluster/{cluster}")
}

/// Where EKS sends a control plane's logs.
pub fn log_group(cluster: &str) -> String {
    format!("/aws/eks/{cluster}/cluster")
}
