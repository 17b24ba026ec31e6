//! Looks up the node image that AWS recommends.

use meshwright_core::graph::{Input, ResourceKind, Role, Traits};
use meshwright_core::outputs;
use meshwright_provider::{Context, Observed, ProviderError, Resource, Result};
use meshwright_spec::KubernetesVersion;
use meshwright_spec::eks::AmiType;
use serde::{Deserialize, Serialize};

use crate::Scope;
use crate::clients::ScopeClients;
use crate::error::Answer;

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

impl ResourceKind for NodeImage {
    const TRAITS: Traits = Traits::new("aws/eks-node-image", Role::Lookup).volatile(&["release", "id"]);
    type Outputs = NodeImageOutputs;
}

impl Resource for NodeImage {
    async fn observe(&self, cx: &Context) -> Result<Observed<NodeImageOutputs>> {
        let names = parameters(self.ami_type, *self.kubernetes.get()?);
        let answer =
            self.scope.ssm(cx).await?.get_parameters().set_names(Some(names.to_vec())).send().await.classified()?;
        let [release, id] = names.map(|name| {
            let found = answer.parameters().iter().find(|parameter| parameter.name() == Some(&name));
            found.and_then(|parameter| parameter.value.clone()).ok_or_else(|| {
                ProviderError::fatal(
                    "NoSuchImage",
                    format!(
                        "AWS publishes no such image: there is no SSM parameter {name}; choose another amiType or \
                         version"
                    ),
                )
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
