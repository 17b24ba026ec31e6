//! The orphan scan: finds cloud resources that have our tags but no inventory entry.
//!
//! That is what a restored backup has forgotten, what was orphaned, or what another installation owns. It only reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{FutureExt, StreamExt, stream};
use meshwright_aws as aws;
use meshwright_core::id::ObjectUid;
use meshwright_gcp as gcp;
use meshwright_provider as provider;
use meshwright_provider::{Services, Tagged};
use meshwright_spec::Cloud;
use meshwright_store as store;
use meshwright_store::{census, inventory};
use serde::Serialize;
use utoipa::ToSchema;

const PLACES_AT_ONCE: usize = 4;
/// Where to ask for the list of regions, if nothing was ever made in the account.
const FALLBACK_REGION: &str = "us-east-1";
/// Stands for IAM among an account's regions.
const GLOBAL: &str = "global";
/// Stands for all of them, when they cannot be listed.
const ALL_REGIONS: &str = "*";

/// Narrows or widens a search.
#[derive(Default)]
pub struct Extent {
    pub account: Option<String>,
    /// If empty, every region that an account has switched on.
    pub regions: Vec<String>,
    /// Besides those that the database knows of.
    pub projects: Vec<String>,
}

/// What a search of the clouds found.
#[derive(Serialize, ToSchema)]
#[schema(as = UnknownResources)]
pub struct OrphanScan {
    /// The resources with Meshwright's tags that the database does not know.
    pub items: Vec<UnknownResource>,
    /// Where it looked. What lies in a place with an `error` is missing from `items`.
    pub searched: Vec<Searched>,
}

/// A resource with Meshwright's tags that the database does not know.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UnknownResource {
    pub cloud: Cloud,
    /// The account's name in the service's configuration.
    #[schema(examples("default"))]
    pub account: String,
    /// An AWS region, `global` for IAM, or a Google project.
    #[schema(examples("us-west-2"))]
    pub place: String,
    /// The cloud's service and type of resource.
    #[serde(rename = "type")]
    #[schema(examples("ec2:vpc"))]
    pub kind: String,
    /// Its id, ARN or path.
    #[schema(examples("vpc-0a1b2c3d4e5f67890"))]
    pub id: String,
    /// The uid in its tags.
    pub object_uid: ObjectUid,
    /// The cluster with that uid, if the database has it. A job that makes the resource again will find this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(examples("shop"))]
    pub object_name: Option<String>,
}

/// A place that a search covered, or could not.
#[derive(Serialize, ToSchema)]
#[schema(as = SearchedPlace)]
pub struct Searched {
    pub cloud: Cloud,
    /// The account's name in the service's configuration.
    #[schema(examples("default"))]
    pub account: String,
    /// An AWS region, `global` for IAM, `*` for regions that could not be listed, or a Google project.
    #[schema(examples("us-west-2"))]
    pub place: String,
    /// Why it could not be searched.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(examples("AccessDenied: not authorized to perform iam:ListRoles"))]
    pub error: Option<String>,
}

type Finding = (Searched, Vec<Tagged>);

pub async fn run(services: &Services, extent: &Extent) -> store::Result<OrphanScan> {
    let known_places = census::places(services.store.pool()).await?;
    let accounts = services.settings.accounts_of(None);
    let accounts: Vec<_> =
        accounts.filter(|(name, _)| extent.account.as_deref().is_none_or(|it| it == *name)).collect();
    let mut findings = Vec::new();
    for (account, clouds) in accounts {
        let known: Vec<_> = known_places.iter().filter(|place| place.account == account).collect();
        for cloud in clouds {
            match cloud {
                Cloud::Aws => {
                    let home = extent.regions.first().or(known.iter().find_map(|place| place.region.as_ref()));
                    let home = home.map_or(FALLBACK_REGION, String::as_str);
                    findings.extend(search_aws(services, account, home, extent).await);
                }
                Cloud::Google => {
                    let projects = known.iter().filter_map(|place| place.project.as_ref());
                    for project in BTreeSet::from_iter(projects.chain(&extent.projects)) {
                        let found = Box::pin(gcp::tagged_in_project(services, account, project)).await;
                        findings.push(finding(Cloud::Google, account, project, found));
                    }
                }
            }
        }
    }
    // An entry is stored before its resource is made, so reading the database last blames no job that is running.
    compare(services, findings).await
}

fn finding(cloud: Cloud, account: &str, place: &str, found: provider::Result<Vec<Tagged>>) -> Finding {
    let error = found.as_ref().err().map(ToString::to_string);
    (Searched { cloud, account: account.to_owned(), place: place.to_owned(), error }, found.unwrap_or_default())
}

async fn search_aws(services: &Services, account: &str, home: &str, extent: &Extent) -> Vec<Finding> {
    let survey =
        |region: &str| aws::Survey { services, scope: aws::Scope { account: account.into(), region: region.into() } };
    let regions = if extent.regions.is_empty() { survey(home).regions().await } else { Ok(extent.regions.clone()) };
    let regions = match regions {
        Ok(regions) => regions,
        Err(failure) => return vec![finding(Cloud::Aws, account, ALL_REGIONS, Err(failure))],
    };
    let searches = regions.iter().map(|region| {
        let survey = survey(region);
        async move { finding(Cloud::Aws, account, region, survey.tagged_in_region().await) }.boxed()
    });
    let mut findings: Vec<_> = stream::iter(Vec::from_iter(searches)).buffered(PLACES_AT_ONCE).collect().await;
    findings.push(finding(Cloud::Aws, account, GLOBAL, Box::pin(survey(home).tagged_in_iam()).await));
    findings
}

async fn compare(services: &Services, findings: Vec<Finding>) -> store::Result<OrphanScan> {
    let db = services.store.pool();
    let owners: BTreeSet<_> = findings.iter().flat_map(|(_, found)| found).map(|it| it.owner).collect();
    let names: BTreeMap<_, _> = census::names(db, &Vec::from_iter(owners.iter().copied())).await?.into_iter().collect();
    let mut fingerprints = BTreeSet::new();
    for owner in owners {
        fingerprints.extend(inventory::load(db, owner).await?.all().map(|entry| entry.id.fingerprint(owner)));
    }

    let mut scan = OrphanScan { items: Vec::new(), searched: Vec::new() };
    for (searched, found) in findings {
        for Tagged { kind, id, owner, fingerprint } in found {
            let object_name = names.get(&owner).cloned();
            if !fingerprint.map_or(object_name.is_some(), |it| fingerprints.contains(&it)) {
                let (cloud, account, place) = (searched.cloud, searched.account.clone(), searched.place.clone());
                scan.items.push(UnknownResource { cloud, account, place, kind, id, object_uid: owner, object_name });
            }
        }
        scan.searched.push(searched);
    }
    Ok(scan)
}

/// What `serve --restored` says as it starts.
pub async fn report(services: Arc<Services>) {
    let OrphanScan { items, searched } = match run(&services, &Extent::default()).await {
        Ok(scan) => scan,
        Err(error) => return tracing::warn!(%error, "cannot look for resources that the database does not know"),
    };
    for Searched { account, place, error, .. } in &searched {
        if let Some(error) = error {
            tracing::warn!(account, place, error, "cannot look here for resources that the database does not know");
        }
    }
    for UnknownResource { account, place, kind, id, object_uid, object_name, .. } in &items {
        tracing::warn!(account, place, kind, id, %object_uid, object_name, "the database does not know this resource");
    }
    tracing::info!(unknown = items.len(), "searched the clouds; GET /v1/unknown-resources searches again");
}
