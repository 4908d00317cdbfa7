//! The policy's names that this host's name service does not know. A limit on one binds nobody.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use quota_policy::Set;
use quota_policy::policy::{Policy, Who};

use crate::name_service::is_unknown;
use crate::spawn_without_signals;

/// How often the unknown names are tried again, as an account may be made after its rule.
const RETRY: Duration = Duration::from_secs(60);
const MOST_LOGGED: usize = 20;

#[derive(Default)]
pub struct Unresolved {
    names: Set<Who>,
    /// The policy that was last looked through, and when.
    checked: Option<(Arc<Policy>, Instant)>,
    /// On a thread, as the name service may hang.
    search: Option<JoinHandle<Set<Who>>>,
}

impl Unresolved {
    pub fn names(&self) -> &Set<Who> {
        &self.names
    }

    /// Never waits. Returns a line for the log for each name that is newly unknown.
    pub fn poll(&mut self, policy: &Arc<Policy>) -> Vec<String> {
        if let Some(search) = self.search.take_if(|search| search.is_finished()) {
            let before = std::mem::replace(&mut self.names, search.join().unwrap_or_default());
            return describe(self.names.difference(&before).collect(), policy);
        }
        let checked = self.checked.as_ref().filter(|(checked, _)| Arc::ptr_eq(checked, policy));
        let is_due = checked.is_none_or(|(_, at)| !self.names.is_empty() && at.elapsed() > RETRY);
        if is_due && self.search.is_none() {
            let (again, to_search) = (checked.map(|_| self.names.clone()), policy.clone());
            let search = move || {
                let names = again.unwrap_or_else(|| to_search.people().into_keys().collect());
                names.into_iter().filter(is_unknown).collect()
            };
            self.search = spawn_without_signals("quota-names", search).ok();
            self.checked = self.search.is_some().then(|| (policy.clone(), Instant::now()));
        }
        Vec::new()
    }
}

fn describe(names: Vec<&Who>, policy: &Policy) -> Vec<String> {
    let people = policy.people();
    let line = |who: &&Who| {
        let place = people.get(*who)?.map_or(String::new(), |origin| format!("{origin}: "));
        Some(format!("{place}the name service does not know {who}, so that name matches nobody"))
    };
    let more = names.len().saturating_sub(MOST_LOGGED);
    let more = (more > 0).then(|| format!("the name service does not know {more} more names"));
    names.iter().take(MOST_LOGGED).filter_map(line).chain(more).collect()
}
