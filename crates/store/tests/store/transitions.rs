//! What a step's result does to the step, to its job and to their events.

use std::time::Duration;

use chrono::Utc;
use meshwright_core::job::{JobAction, JobState, Outage, StepState};
use meshwright_store::transitions::Transition;
use meshwright_store::{events, outages, steps};
use meshwright_testing::Database;
use serde_json::json;

use crate::worker::{HOUR, add, claim, claim_all, fail, failed, plan, record, step};

#[tokio::test]
async fn a_step_falls_due_when_all_before_it_have_succeeded() {
    let db = Database::new().await;
    let job = add(&db, "shop").await;
    plan(&db, &job, &[step("a", &[]), step("b", &[]), step("c", &["a", "b"])]).await;
    let [a, b] = claim_all(&db).await.try_into().unwrap();
    record(&db, &a, Transition::Succeeded(None)).await;
    assert!(claim_all(&db).await.is_empty());
    record(&db, &b, Transition::Succeeded(None)).await;
    assert_eq!(claim(&db).await.step_name, "c");

    let job = db.job(&job).await;
    assert_eq!((job.state, job.progress.succeeded, job.progress.total), (JobState::Running, 3, 4));
}

#[tokio::test]
async fn a_job_fails_only_once_nothing_more_can_run() {
    let db = Database::new().await;
    let job = add(&db, "shop").await;
    plan(&db, &job, &[step("a", &[]), step("b", &[]), step("c", &["a"])]).await;
    let [a, b] = claim_all(&db).await.try_into().unwrap();
    record(&db, &a, failed()).await;
    assert_eq!(db.job(&job).await.state, JobState::Running);
    record(&db, &b, Transition::Succeeded(None)).await;

    let job = db.job(&job).await;
    assert_eq!(db.step(&job, "c").await.state, StepState::Cancelled);
    assert_eq!((job.state, job.error.unwrap().step.as_deref()), (JobState::Failed, Some("a")));
    assert_eq!(steps::next_due(db.pool()).await.unwrap(), None);
}

#[tokio::test]
async fn each_kind_of_pause_is_counted_in_its_own_way() {
    let db = Database::new().await;
    let job = add(&db, "shop").await;
    let (reason, pause) = (|| "why".to_owned(), HOUR);
    let mut held = claim(&db).await;
    // The attempts, the failures and the hours waited after each.
    for (transition, expected) in [
        (Transition::Retrying { reason: reason(), pause }, (2, 1, 1)),
        (Transition::Waiting { reason: reason(), pause, progressed: false }, (2, 1, 2)),
        (Transition::Deferred { reason: None, pause }, (2, 1, 2)),
        (Transition::Outage { reason: reason(), outage: outage(), pause }, (3, 1, 2)),
        (Transition::HandedBack { pause }, (3, 1, 2)),
        (Transition::Waiting { reason: reason(), pause, progressed: true }, (3, 0, 3)),
    ] {
        record(&db, &held, transition.clone()).await;
        assert!(claim_all(&db).await.is_empty(), "{transition:?}");
        db.advance(pause).await;
        held = claim(&db).await;
        let counts = (db.step(&job, "plan").await.attempts, held.failures, held.waited().as_secs() / 3600);
        assert_eq!(counts, expected, "{transition:?}");
    }
}

#[tokio::test]
async fn events_are_numbered_without_gaps_and_tell_only_news() {
    let db = Database::new().await;
    let job = add(&db, "shop").await;
    plan(&db, &job, &[step("a", &[])]).await;
    for reason in ["busy", "busy", "starting"] {
        let waiting = Transition::Waiting { reason: reason.to_owned(), pause: Duration::ZERO, progressed: true };
        record(&db, &claim(&db).await, waiting).await;
    }
    fail(&db, &job).await;

    let events = events::after(db.pool(), job.id, 0, 100).await.unwrap();
    let told = events.iter().map(|it| [&it.data["name"], &it.data["state"]].map(|it| it.as_str().unwrap()).join(" "));
    let (begun, ended) = (["shop queued", "plan pending", "shop running"], ["a failed", "shop failed"]);
    let between = ["plan succeeded", "a pending", "a waiting", "a waiting"];
    assert_eq!(Vec::from_iter(told), [&begun[..], &between, &ended].concat());
    assert!(events.iter().map(|event| event.seq).eq(1..=9));
    assert_eq!(events::after(db.pool(), job.id, 8, 100).await.unwrap()[0].data, json!(db.job(&job).await));
}

#[tokio::test]
async fn the_first_events_are_the_job_and_its_steps_as_they_are_read() {
    let db = Database::new().await;
    let first = add(&db, "shop").await;
    // Only a job that carries its object has a consent.
    for job in [db.enqueue(first.object_uid, JobAction::DriftCheck).await, first] {
        let events = events::after(db.pool(), job.id, 0, 100).await.unwrap();
        let told: Vec<_> = events.into_iter().map(|event| event.data).collect();
        assert_eq!(told, [json!(db.job(&job).await), json!(db.step(&job, "plan").await)]);
        assert_eq!(told[0], json!(job));
    }
}

#[tokio::test]
async fn an_outage_is_announced_once_across_jobs_and_again_after_an_answer() {
    let db = Database::new().await;
    let first = add(&db, "shop").await;
    let announcements_after = async |transition| {
        record(&db, &claim(&db).await, transition).await;
        outages::follow(db.pool()).await.unwrap();
        outages::forget_ended(db.pool()).await.unwrap();
        outages::take_unannounced(&mut *db.connection().await, 10).await.unwrap().len()
    };
    let (reason, pause) = ("why".to_owned(), Duration::ZERO);
    let down =
        |is_lasting| Transition::Outage { reason: reason.clone(), outage: Outage { is_lasting, ..outage() }, pause };
    assert_eq!(announcements_after(down(false)).await, 0);
    assert_eq!(announcements_after(down(true)).await, 1);

    db.cancel(&first).await;
    outages::forget_ended(db.pool()).await.unwrap();
    db.enqueue(first.object_uid, JobAction::Apply).await;
    assert_eq!(announcements_after(down(true)).await, 0);
    assert_eq!(announcements_after(Transition::Waiting { reason: reason.clone(), pause, progressed: true }).await, 0);
    assert_eq!(announcements_after(down(true)).await, 1);
}

fn outage() -> Outage {
    let (now, code, message) = (Utc::now(), "Unavailable".to_owned(), "try later".to_owned());
    Outage { since: now, last_failed_at: now, paused_ms: 0, is_lasting: false, code, message }
}
