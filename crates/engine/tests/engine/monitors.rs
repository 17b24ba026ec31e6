//! The checks that run between jobs.

use std::time::Duration;

use meshwright_store::monitors;
use meshwright_testing::eventually;

use crate::harness::{Call, Cluster, Disk, World, denied, only};

#[tokio::test]
async fn a_monitor_keeps_its_memo_tells_of_an_obstacle_while_it_lasts_and_ends_with_its_resource() {
    let world = World::new().await;
    let mut graph = only("cluster", Cluster::default());
    graph.add("data", Disk::default());
    world.provision(graph).await;
    let (cluster, disk) = (world.entry("cluster").await, world.entry("data").await);
    let status = async |id| monitors::status(world.db.pool(), world.shop(), id).await.unwrap();
    eventually("a second check", async || (world.cloud.state().checks >= 2).then_some(())).await;
    assert!(status(&disk.id).await.is_none());

    world.cloud.refuse(Call::Monitor, "cluster", denied());
    assert_eq!(eventually("an obstacle", async || status(&cluster.id).await?.obstacle).await, "not in this account");
    world.cloud.recover();
    world.db.advance(Duration::from_mins(1)).await;
    eventually("the obstacle to go", async || status(&cluster.id).await.filter(|it| it.obstacle.is_none())).await;
    assert_eq!(world.entry("cluster").await, cluster);

    world.provision(only("data", Disk::default())).await;
    eventually("the monitor to end", async || status(&cluster.id).await.is_none().then_some(())).await;
}
