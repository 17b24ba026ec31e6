//! Looks up the node image that AWS recommends.

use serde::{Deserialize, Serialize};

use crate::graph::{Input, Role, Traits, outputs};
use crate::provider::aws::Scope;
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
        id: String,
    }
}

impl Resource for NodeImage {
    const TRAITS: Traits = Traits::new("aws/eks-node-image", Role::Lookup).volatile(&["release", "id"]);
    type Outputs = NodeImageOutputs;

    async fn observe(&self, cx: &Context) -> Result<Observed<NodeImageOutputs>> {
        let names = parameters(self.ami_type, *self.kubernetes.get()?);
        let answer = self.scope.ssm(cx).await?.get_parameters().set_names(Some(names.to_vec())).send().await?;
        let [release, id] = names.map(|name| {
            let found = answer.parameters().iter().find(|parameter| parameter.name() == Some(&name));
            found.and_then(|parameter| parameter.value.clone()).ok_or_else(|| {
                Failure::fatal("NoSuchImage", format!("AWS publishes no such image: there is no SSM parameter {name}"))
            })
        });
        let outputs = NodeImageOutputs { release: release?, id: id? };
        Ok(Observed::ready(outputs.id.clone(), outputs))
    }
}

/// The names of the parameters that hold the release and the id.
fn parameters(ami_type: AmiType, kubernetes: KubernetesVersion) -> [String; 2] {
    let architecture = if ami_type.is_arm() { "arm64" } else { "x86_64" };
    let linux = |variant| {
        let family = format!("/aws/service/eks/optimized-ami/{kubernetes}/amazon-linux-2023");
        ["release_version", "image_id"].map(|leaf| format!("{family}/{architecture}/{variant}/recommended/{leaf}"))
    };
    let bottlerocket = |variant| {
        let family = format!("/aws/service/bottlerocket/aws-k8s-{kubernetes}{variant}");
        ["image_version", "image_id"].map(|leaf| format!("{family}/{architecture}/latest/{leaf}"))
    };
    match ami_type {
        AmiType::Al2023X86 | AmiType::Al2023Arm => linux("standard"),
        AmiType::Al2023X86Nvidia | AmiType::Al2023ArmNvidia => linux("nvidia"),
        AmiType::Al2023X86Neuron => linux("neuron"),
        AmiType::BottlerocketX86 | AmiType::BottlerocketArm => bottlerocket(""),
        AmiType::BottlerocketX86Nvidia | AmiType::BottlerocketArmNvidia => bottlerocket("-nvidia"),
    }
}
