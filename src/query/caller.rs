//! Who asks a question, and what they may have the controller do for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use quota_engine::job::Owner;
use quota_engine::report::{Cost, Reporter, Viewer, unnamed};
use quota_policy::grant::Holder;
use quota_policy::identity::Identity;
use quota_protocol::query::Query;
use quota_protocol::wire::Unanswered;

use crate::names::DIRECTORY;
use crate::replies::{self, ALLOWANCES, Lane};
use crate::slurm::{Read, accounting};
use crate::state::State;

/// The largest answers.
const MOST_FOR_USERS: Cost = Cost { steps: 1_000_000, bytes: 16 << 20 };
const MOST_FOR_OPERATORS: Cost = Cost { steps: 100_000_000, bytes: 256 << 20 };

/// Past so many, a coordinator sees only those users who have a job in one of the accounts.
const ASSOCIATIONS_SOUGHT: usize = 1000;

#[derive(Clone)]
pub struct Caller {
    pub viewer: Viewer,
}

impl Caller {
    /// `usual` is the owner that a job of theirs would have.
    pub fn new(
        slurm: Read,
        uid: u32,
        is_operator: bool,
        usual: Option<Owner>,
        query: &Query,
    ) -> Self {
        let mut viewer = Viewer {
            qos: usual.as_ref().and_then(|owner| owner.qos.clone()),
            uid,
            gid: usual.as_ref().map_or(u32::MAX, |owner| owner.gid),
            account: usual.filter(|it| it.account_verified).and_then(|it| it.account),
            is_operator,
            ..Viewer::default()
        };
        if !is_operator && !matches!(query, Query::Collect(_)) {
            viewer.private = slurm.private_data();
            viewer.coordinates = Arc::new(accounting::coordinated_by(uid));
            let pairs = users_in(query)
                .iter()
                .flat_map(|&user| viewer.coordinates.iter().map(move |account| (user, account)));
            let members = pairs
                .take(ASSOCIATIONS_SOUGHT)
                .filter(|it| accounting::has_association(it.0, it.1));
            viewer.members = Arc::new(members.map(|it| it.0).collect());
        }
        Self { viewer }
    }

    pub fn must_be_operator(&self, deed: &str) -> Result<(), String> {
        let refusal = || format!("only root, SlurmUser or an operator may {deed}");
        self.viewer.is_operator.then_some(()).ok_or_else(refusal)
    }

    pub fn admit(&self) -> Result<(), Unanswered> {
        match self.viewer.is_operator {
            true => Ok(()),
            false => ALLOWANCES.lock().admit(self.viewer.uid, Instant::now()),
        }
    }

    pub fn charge(&self, steps: usize) {
        if !self.viewer.is_operator {
            ALLOWANCES.lock().charge(self.viewer.uid, steps, Instant::now());
        }
    }

    pub fn most(&self) -> Cost {
        if self.viewer.is_operator { MOST_FOR_OPERATORS } else { MOST_FOR_USERS }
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
        self.later_in(if self.viewer.is_operator { Lane::Operators } else { Lane::Users }, work)
    }

    pub fn later_in(
        &self,
        lane: Lane,
        work: impl FnOnce(&Self) -> Result<String, String> + Send + 'static,
    ) -> Unanswered {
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
        match self.viewer.is_operator || uid == self.viewer.uid {
            true => Ok(DIRECTORY.get(uid, patience)),
            // Or anyone could fill the controller with made-up users.
            false => DIRECTORY.find(uid, patience).or(Err(format!("there is no user {uid}"))),
        }
    }
}

fn users_in(query: &Query) -> &[u32] {
    match query {
        Query::Usage(selection) => &selection.users,
        Query::Rules { user, .. } | Query::Blocked { user, .. } => user.as_slice(),
        Query::Pool { holder: Some(Holder::User(uid)), .. } => std::slice::from_ref(uid),
        _ => &[],
    }
}
