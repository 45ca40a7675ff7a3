//! What a resume does about answers that a change to the workspace has put in doubt.
//!
//! These are steps of [`Resume`], so this file and its parent import each other in a circle.

use wfx_core::{Summary, calls_to_ask_about, doubts_that_matter};
use wfx_store::Journal;

use super::walk::donor_of;
use super::{Access, Resume, Walked};
use crate::outside::Assessment;
use crate::start::RunSpec;
use crate::{Error, Request};

/// What the request says to do with answers in doubt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnChange {
    /// Run again what that is safe for, and ask about the rest.
    Ask,
    /// The same, but run harmless calls whose reads are unknown. This is for a second `exec` of a JSON workflow.
    AskAboutEffects,
    Refresh,
    KeepStale,
    /// Do not look at the workspace.
    Ignore,
}

impl OnChange {
    pub fn of(request: &Request) -> Self {
        if request.is_takeover {
            Self::Ignore
        } else if request.refresh {
            Self::Refresh
        } else if request.keep_stale {
            Self::KeepStale
        } else if request.resume.is_none() {
            Self::AskAboutEffects
        } else {
            Self::Ask
        }
    }
}

impl RunSpec {
    async fn assess(&self, old: &Journal, on_change: OnChange) -> Assessment {
        if on_change == OnChange::Ignore {
            return Assessment::none();
        }
        let refresh = on_change == OnChange::Refresh;
        Box::pin(Assessment::of(&self.engine, &self.agents, self.observer.as_ref(), &self.setup, old, refresh)).await
    }

    fn keep_stale(&mut self, assessment: &Assessment) {
        self.setup.kept_stale = true;
        self.notices.push(format!("{}; as asked, wfx keeps {}", assessment.describe(), assessment.count()));
    }
}

impl Resume {
    /// Whether the latest run can keep all its answers, as it must to go on in its own journal.
    pub(super) async fn keeps_every_answer(&mut self) -> bool {
        let assessment = self.spec.assess(self.latest(), self.on_change).await;
        if !assessment.doubts.is_empty() {
            if self.on_change != OnChange::KeepStale {
                self.assessment_of_latest = Some(assessment);
                return false;
            }
            self.spec.keep_stale(&assessment);
        }
        self.spec.notices.extend(assessment.notice);
        // The check is done, and a preview's walk need not repeat it.
        self.assessment_of_latest = Some(Assessment::none());
        true
    }

    /// The best walk that takes no answer in doubt, and the question to ask before going on with it, if there is one.
    pub(super) async fn checked_walk(&mut self) -> Result<(Walked, Option<Summary>), Error> {
        let unchecked = self.best_walk().await?;
        let id = donor_of(&unchecked);
        let is_latest = id == self.latest().state.id();
        let earlier_fork;
        let donor = match self.latest.iter().chain([&self.named]).find(|run| run.journal.state.id() == id) {
            Some(run) => &run.journal,
            None => {
                earlier_fork = self.spec.engine.take(id, Access::Read).await?;
                &earlier_fork.journal
            }
        };
        let mut assessment = match self.assessment_of_latest.take() {
            Some(assessment) if is_latest => assessment,
            _ => self.spec.assess(donor, self.on_change).await,
        };
        self.spec.notices.extend(assessment.notice.take());
        assessment.doubts = doubts_that_matter(assessment.doubts, &unchecked.preview);
        if assessment.doubts.is_empty() {
            return Ok((unchecked, None));
        }

        // A tenant may have room for one sandbox only.
        let Walked { preview: before, guest, .. } = unchecked;
        drop(guest);
        if self.on_change == OnChange::KeepStale {
            self.spec.keep_stale(&assessment);
            return Ok((self.spec.walk(donor, &self.reuse).await?, None));
        }
        self.reuse.stale.clone_from(&assessment.doubts);
        let walked = self.spec.walk(donor, &self.reuse).await?;
        let runs_unknown = self.on_change == OnChange::AskAboutEffects;
        let asked = calls_to_ask_about(&donor.state, &assessment.doubts, &before, &walked.preview, runs_unknown);
        if !asked.is_empty() && self.on_change != OnChange::Refresh {
            return Ok((walked, Some(assessment.question(&donor.state, asked.into_iter().collect()))));
        }
        self.spec.notices.push(format!("{}, so {} may no longer hold", assessment.describe(), assessment.count()));
        Ok((walked, None))
    }
}
