//! Following jobs to their end: as a live tree on a terminal, and as plain lines elsewhere.

use std::time::Duration;

use anyhow::{Result, bail};
use chrono::Utc;
use console::Term;
use futures::StreamExt;
use futures::stream::SelectAll;
use meshwright_core::id::JobId;
use tokio::signal::unix::{SignalKind, signal};

use crate::answers::{Job, State};
use crate::client::Client;
use crate::events::News;
use crate::render::Timeline;
use crate::{events, output, render};

const FRAME: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
#[error("interrupted; the work continues in the service{0}")]
pub struct Interrupted(String);

/// Succeeds once all jobs have, and fails with the first that does not: another may wait for that one for good.
pub async fn follow(client: &Client, jobs: &[JobId]) -> Result<()> {
    let watch = |id| events::watch(client, id).map(move |news| (id, news)).boxed_local();
    let mut streams: SelectAll<_> = jobs.iter().copied().map(watch).collect();
    let mut view = View::new(jobs);
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut frames = tokio::time::interval(FRAME);
    frames.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    loop {
        let (id, news) = tokio::select! {
            next = streams.next() => match next {
                Some(next) => next,
                None => return Ok(()),
            },
            _ = frames.tick(), if view.terminal.is_some() => {
                view.draw(Vec::new())?;
                continue;
            }
            _ = interrupt.recv() => bail!(Interrupted(view.how_to_resume())),
        };
        let Some(job) = view.take_in(id, news?)? else { continue };
        match job.superseded_by {
            _ if job.state == State::Succeeded => view.draw(render::ending(&job))?,
            Some(next) => {
                view.draw(render::ending(&job))?;
                view.open.push(Followed { id: next, timeline: None, wanted: Some(job.action) });
                streams.push(watch(next));
            }
            None => bail!("{}{}", render::ending(&job).join("\n"), view.how_to_resume()),
        }
    }
}

struct Followed {
    id: JobId,
    /// Absent until the service has first answered.
    timeline: Option<Timeline>,
    /// The action of the job that this one superseded.
    wanted: Option<String>,
}

struct View {
    open: Vec<Followed>,
    terminal: Option<Term>,
    /// How many lines at the bottom of the terminal the next frame replaces.
    drawn: usize,
    is_in_contact: bool,
}

impl View {
    fn new(jobs: &[JobId]) -> Self {
        let open = jobs.iter().map(|&id| Followed { id, timeline: None, wanted: None }).collect();
        let terminal = Some(Term::stdout()).filter(|terminal| terminal.is_term() && !console::is_dumb());
        Self { open, terminal, drawn: 0, is_in_contact: true }
    }

    /// Gives the job if it has ended.
    fn take_in(&mut self, id: JobId, news: News) -> Result<Option<Job>> {
        let Some(place) = self.open.iter().position(|followed| followed.id == id) else { return Ok(None) };
        let Followed { timeline, wanted, .. } = &mut self.open[place];
        match (news, timeline) {
            (News::Job(job), _) if job.action == "delete" && wanted.as_ref().is_some_and(|ours| ours != "delete") => {
                bail!("{} is being deleted, by job {id}", render::object(&job.kind, &job.name));
            }
            (News::Job(job), Some(timeline)) => timeline.job = job,
            (News::Job(job), unseen) => *unseen = Some(Timeline { job, steps: Vec::new() }),
            (News::Step(step), Some(timeline)) => {
                if let (Some(line), None) = (timeline.record(step), &self.terminal) {
                    output::line(line)?;
                }
            }
            (News::Ended(job), Some(timeline)) => {
                timeline.job = job.clone();
                let now = Utc::now();
                let last =
                    if self.terminal.is_some() { timeline.tree(now, usize::MAX) } else { vec![timeline.heading(now)] };
                self.open.remove(place);
                self.draw(last)?;
                return Ok(Some(job));
            }
            (News::ContactLost(error), _) if self.is_in_contact => {
                self.is_in_contact = false;
                self.draw(vec![render::clean(format!("Lost contact, and trying again: {error}"))])?;
            }
            (News::ContactRegained, _) if !self.is_in_contact => {
                self.is_in_contact = true;
                self.draw(vec!["The service is back; resuming.".to_owned()])?;
            }
            _ => {}
        }
        Ok(None)
    }

    /// Prints `lasting` lines and, on a terminal, a new frame beneath them.
    fn draw(&mut self, lasting: Vec<String>) -> Result<()> {
        let Some(terminal) = &self.terminal else { return output::lines(lasting) };
        // Lines that have scrolled away cannot be redrawn, and one that wraps would be miscounted.
        let (rows, columns) = terminal.size();
        let (rows, columns) = (usize::from(rows).saturating_sub(2), usize::from(columns).saturating_sub(1).max(2));
        let timelines: Vec<_> = self.open.iter().filter_map(|followed| followed.timeline.as_ref()).collect();
        let frame = render::frame(&timelines, Utc::now(), rows);
        let frame = frame.iter().map(|line| console::truncate_str(line, columns, "…").into_owned());

        // Overwriting in one write, in place of clearing first, keeps the screen from flickering.
        let mut text = if self.drawn > 0 { format!("\r\x1b[{}A", self.drawn) } else { String::new() };
        self.drawn = frame.len();
        text.extend(lasting.into_iter().chain(frame).map(|line| format!("{line}\x1b[K\n")));
        output::text(&(text + "\x1b[J"))
    }

    fn how_to_resume(&self) -> String {
        self.open.iter().map(|followed| format!("\nStill under way: meshwright job {} --follow", followed.id)).collect()
    }
}
