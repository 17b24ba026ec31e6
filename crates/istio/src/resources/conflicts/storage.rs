//! Whether a cluster can give a mesh its volumes.

use meshwright_core::access::Exports;
use meshwright_kube::ObjectRef;
use meshwright_kube::connection::{Connection, collection};
use meshwright_kube::object::Fields;
use meshwright_provider::{Result, Services};

const ADVICE: &str = "name a class in observability.storage.className, or set observability.storage.enabled to false";

/// `None` stands for the default class.
pub(super) async fn missing_class(api: &Connection, wanted: Option<&str>) -> Result<Option<String>> {
    let classes = api.list_metadata(&collection("storage.k8s.io/v1", None, "storageclasses"), &[]).await?;
    let marks = ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];
    let is_there = classes.iter().any(|class| match wanted {
        Some(name) => class.name() == name,
        None => marks.iter().any(|mark| class.annotation(mark) == Some("true")),
    });
    let missing = wanted.map_or("default storage class".to_owned(), |name| format!("storage class {name}"));
    Ok((!is_there).then(|| format!("the cluster has no {missing} for the add-ons' data: {ADVICE}")))
}

/// For preflight. The EKS cluster is about to lose the driver that it has for the mesh, which `class` may need too.
pub async fn lost_ebs_driver(services: &Services, cluster: &str, addon: &str, class: &str) -> Result<Option<String>> {
    let cluster = services.records().find_cluster(cluster).await?;
    let Some((access, cluster)) = cluster.and_then(|it| Some((Exports::access_to(&it)?, it))) else { return Ok(None) };
    let api = Connection::open(services, &access).await?;
    let found = api.get(&ObjectRef::new("storage.k8s.io/v1", "StorageClass", "", class)).await?;
    // Kubernetes hands the in-tree provisioner's work to the driver.
    let needs_it =
        found.is_some_and(|it| ["ebs.csi.aws.com", "kubernetes.io/aws-ebs"].contains(&it.text("/provisioner")));
    Ok(needs_it.then(|| {
        format!(
            "the storage class {class} needs the EBS CSI driver, which {} has only for the mesh's own class: list \
             {addon} in the cluster's addons",
            cluster.name
        )
    }))
}

/// For preflight. The add-on `addon` would overwrite an EBS CSI driver that the EKS cluster has from someone else.
pub async fn foreign_ebs_driver(services: &Services, cluster: &str, addon: &str) -> Result<Option<String>> {
    let Some(cluster) = services.records().find_cluster(cluster).await? else { return Ok(None) };
    let Some(exports) = Exports::of(&cluster) else { return Ok(None) };
    let api = Connection::open(services, exports.access.get()?).await?;
    let driver = api.get(&ObjectRef::new("apps/v1", "Deployment", "kube-system", "ebs-csi-controller")).await?;
    // Read second, so that it has the entry of any driver that we had installed by then.
    let inventory = services.records().inventory(cluster.uid).await?;
    let is_ours = inventory.live().any(|entry| entry.id.key.as_str() == format!("addon/{addon}"));
    Ok((driver.is_some() && !is_ours)
        .then(|| format!("{} has an EBS CSI driver that is not in its spec: {ADVICE}", cluster.name)))
}
