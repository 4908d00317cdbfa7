//! Who asks a question, and what they may have the controller do for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use quota_engine::report::{Cost, Reporter, Viewer, unnamed};
use quota_policy::identity::Identity;
use quota_protocol::wire::Unanswered;

use crate::names::DIRECTORY;
use crate::replies::{self, ALLOWANCES, Lane};
use crate::state::State;

/// The largest answers.
const MOST_FOR_USERS: Cost = Cost { steps: 1_000_000, bytes: 16 << 20 };
const MOST_FOR_OPERATORS: Cost = Cost { steps: 100_000_000, bytes: 256 << 20 };

#[derive(Clone)]
pub struct Caller {
    pub viewer: Viewer,
    pub is_operator: bool,
}

impl Caller {
    pub fn admit(&self) -> Result<(), Unanswered> {
        match self.is_operator {
            true => Ok(()),
            false => ALLOWANCES.lock().admit(self.viewer.uid, Instant::now()),
        }
    }

    pub fn charge(&self, steps: usize) {
        if !self.is_operator {
            ALLOWANCES.lock().charge(self.viewer.uid, steps, Instant::now());
        }
    }

    pub fn most(&self) -> Cost {
        if self.is_operator { MOST_FOR_OPERATORS } else { MOST_FOR_USERS }
    }

    pub fn too_large(&self) -> String {
        let Cost { steps, bytes } = self.most();
        format!(
            "the answer is too large: it takes more than {} MiB or {steps} steps; \
             ask about fewer users, accounts or partitions",
            bytes >> 20
        )
    }

    /// The reply that sends the caller to collect what `work` gives.
    pub fn later(
        &self,
        work: impl FnOnce(&Self) -> Result<String, String> + Send + 'static,
    ) -> Unanswered {
        let lane = if self.is_operator { Lane::Operators } else { Lane::Users };
        let caller = self.clone();
        replies::start(lane, self.viewer.uid, move || work(&caller))
            .map_or_else(|refusal| refusal, Unanswered::Later)
    }

    /// Its reporter never waits for the name service.
    pub fn report<T>(&self, state: &mut State, work: impl FnOnce(&mut Reporter) -> T) -> T {
        work(&mut Reporter {
            engine: &mut state.engine,
            viewer: self.viewer.clone(),
            policy_fault: state.policy_fault.clone(),
            look_up: &|uid| self.look_up(uid, Duration::ZERO),
        })
    }

    /// Only for a thread that holds no lock.
    pub fn wait_for_name(&self, uid: u32, deadline: Instant) -> Result<Arc<Identity>, String> {
        let patience = deadline.saturating_duration_since(Instant::now());
        self.look_up(uid, patience)?.ok_or_else(|| unnamed(uid))
    }

    fn look_up(&self, uid: u32, patience: Duration) -> Result<Option<Arc<Identity>>, String> {
        match self.is_operator || uid == self.viewer.uid {
            true => Ok(DIRECTORY.get(uid, patience)),
            // Or anyone could fill the controller with made-up users.
            false => DIRECTORY.find(uid, patience).or(Err(format!("there is no user {uid}"))),
        }
    }
}
