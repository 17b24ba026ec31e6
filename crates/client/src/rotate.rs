//! `meshwright rotate`.

use anyhow::Result;
use clap::Args;
use meshwright_core::object::ROTATION_PENDING;
use meshwright_spec::Kind;
use reqwest::Method;
use serde_json::json;

use crate::answers::Object;
use crate::args::Waiting;
use crate::client::Client;
use crate::{change, output};

#[derive(Args)]
pub struct Rotate {
    /// The root CA, or the tokens with which each primary reads the other members
    #[arg(value_parser = ["root", "tokens"])]
    target: String,
    /// The mesh's name
    mesh: String,
    /// End the root rotation that awaits confirmation, by dropping the old root
    #[arg(long)]
    confirm: bool,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(client: &Client, args: Rotate) -> Result<()> {
    let meshes = Kind::Mesh.plural();
    let request = client.request(Method::POST, &[meshes, &args.mesh, "rotate"])?;
    let receipt = client.json(request.json(&json!({ "target": args.target, "confirm": args.confirm }))).await?;
    change::announce(&receipt)?;
    change::wait(client, &[receipt], &args.waiting).await?;
    if args.waiting.no_wait {
        return Ok(());
    }
    // The job's success is not the end of a root rotation.
    let mesh: Object = client.get(&[meshes, &args.mesh]).await?;
    let pending = mesh.status.conditions.iter().find(|it| it.r#type == ROTATION_PENDING && it.status == "True");
    pending.map_or(Ok(()), |it| output::line(format_args!("the root rotation has not ended: {}", it.message)))
}
