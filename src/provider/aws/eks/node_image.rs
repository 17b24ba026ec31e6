//! Looks up the release of a node image that AWS recommends.

use serde::{Deserialize, Serialize};

use crate::graph::{Input, Role, Traits, outputs};
use crate::provider::aws::Scope;
use crate::provider::aws::error::Answer;
use crate::provider::{Context, Failure, Observed, Resource, Result};
use crate::spec::KubernetesVersion;
use crate::spec::eks::AmiType;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeImage {
    pub scope: Scope,
    pub ami_type: AmiType,
    pub kubernetes: Input<KubernetesVersion>,
}

outputs! {
    pub struct NodeImageOutputs {
        release: String,
    }
}

impl Resource for NodeImage {
    const TRAITS: Traits = Traits::new("aws/eks-node-image", Role::Lookup).volatile(&["release"]);
    type Outputs = NodeImageOutputs;

    async fn observe(&self, cx: &Context) -> Result<Observed<NodeImageOutputs>> {
        let name = release_parameter(self.ami_type, *self.kubernetes.get()?);
        let answer = self.scope.ssm(cx).await?.get_parameter().name(&name).send().await.optional()?;
        let release = answer.and_then(|answer| answer.parameter?.value).ok_or_else(|| {
            Failure::fatal("NoSuchImage", format!("AWS publishes no such node image: there is no SSM parameter {name}"))
        })?;
        Ok(Observed::ready(release.clone(), NodeImageOutputs { release }))
    }
}

fn release_parameter(ami_type: AmiType, kubernetes: KubernetesVersion) -> String {
    let architecture = if ami_type.is_arm() { "arm64" } else { "x86_64" };
    let linux = |variant| {
        let family = format!("/aws/service/eks/optimized-ami/{kubernetes}/amazon-linux-2023");
        format!("{family}/{architecture}/{variant}/recommended/release_version")
    };
    let bottlerocket = |variant| {
        format!("/aws/service/bottlerocket/aws-k8s-{kubernetes}{variant}/{architecture}/latest/image_version")
    };
    match ami_type {
        AmiType::Al2023X86 | AmiType::Al2023Arm => linux("standard"),
        AmiType::Al2023X86Nvidia | AmiType::Al2023ArmNvidia => linux("nvidia"),
        AmiType::Al2023X86Neuron => linux("neuron"),
        AmiType::BottlerocketX86 | AmiType::BottlerocketArm => bottlerocket(""),
        AmiType::BottlerocketX86Nvidia | AmiType::BottlerocketArmNvidia => bottlerocket("-nvidia"),
    }
}
