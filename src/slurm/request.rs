//! The shim's view of what a job asks for, as a [`Component`].

use std::ffi::c_int;
use std::sync::Arc;

use quota_engine::cluster::Cluster;
use quota_engine::job::{Component, Owner};
use quota_engine::request::{GpuRequest, Partitions, Request, Time};

use super::convert::{bits, c_text, collect, memory, text};
use super::ffi;

struct Filled(ffi::sq_request);

impl Drop for Filled {
    fn drop(&mut self) {
        // SAFETY: the members that it frees are NULL or were allocated by the shim for this request.
        unsafe { ffi::sq_request_free(&mut self.0) };
    }
}

/// The error is the one with which Slurm will refuse the request.
///
/// # Safety
/// `fill` must be one of the shim's `sq_request_of_` functions, called under Slurm's locks.
pub(super) unsafe fn read(
    cluster: &Cluster,
    fill: impl FnOnce(*mut ffi::sq_request) -> c_int,
) -> Result<Component, c_int> {
    let mut filled = Filled(ffi::sq_request::default());
    let error = fill(&mut filled.0);
    if error != 0 {
        return Err(error);
    }
    let raw = &filled.0;
    let mut other_gres = false;
    // SAFETY: all of this is borrowed under Slurm's locks or owned by `filled`.
    let (account, partitions, constraint, required, excluded, gpus) = unsafe {
        (
            text(raw.account),
            text(raw.partitions),
            text(raw.constraint),
            bits(raw.required_nodes),
            bits(raw.excluded_nodes),
            collect::<_, 1>(0, |gpus, room| ffi::sq_gpus(raw, gpus, room, &mut other_gres)),
        )
    };
    let gpus = gpus.iter().map(|gpu| GpuRequest {
        // SAFETY: borrowed from the same GRES list.
        model: Some(unsafe { text(gpu.model) }).filter(|it| !it.is_empty()).map(Into::into),
        per_job: gpu.per_job,
        per_node: gpu.per_node,
        per_socket: gpu.per_socket,
        per_task: gpu.per_task,
        cpus_each: gpu.cpus_each,
        memory_each: gpu.memory_each,
    });
    let owner = Owner {
        uid: raw.uid,
        gid: raw.gid,
        account: self::account(&account),
        account_verified: raw.account_verified,
    };
    let request = Request {
        partitions: known_partitions(cluster, &partitions, raw.unrouted),
        lifts_min_nodes: raw.lifts_min_nodes,
        fixes_tasks: raw.fixes_tasks,
        unusual: raw.unusual || other_gres,
        other_options: raw.other_options,
        min_nodes: raw.min_nodes,
        max_nodes: raw.max_nodes,
        tasks: raw.tasks,
        min_cpus: raw.min_cpus,
        min_cpus_per_node: raw.min_cpus_per_node,
        cpus_per_task: raw.cpus_per_task,
        tasks_per_node: raw.tasks_per_node,
        tasks_per_core: raw.tasks_per_core,
        threads_per_core: raw.threads_per_core,
        overcommit: raw.overcommit,
        exclusive: raw.exclusive,
        in_reservation: raw.in_reservation,
        spare_cores: raw.spare_cores,
        min_minutes: raw.min_minutes,
        memory: memory(raw.memory),
        tmp_disk: raw.tmp_disk,
        time: match raw.time {
            ffi::SQ_TIME_MINUTES => Time::Minutes(raw.minutes),
            ffi::SQ_TIME_UNLIMITED => Time::Unlimited,
            ffi::SQ_TIME_UNSET => Time::Unset,
            _ => Time::Default,
        },
        gpus: gpus.collect(),
        constraint: (!constraint.is_empty()).then(|| constraint.into()),
        required_nodes: required.into(),
        excluded_nodes: excluded.into(),
    };
    Ok(Component { owner, request })
}

/// Slurm lowers the case at submission, but a record may have been updated since.
pub(super) fn account(name: &str) -> Option<Arc<str>> {
    (!name.is_empty()).then(|| name.to_ascii_lowercase().into())
}

/// Each partition once. `unrouted` is a list as typed: Slurm refuses a name in it that it does not know,
/// and sends the job on to the `Alternate` of a partition that takes no jobs.
fn known_partitions(cluster: &Cluster, list: &str, unrouted: bool) -> Partitions {
    let known = |name: &str| cluster.partitions.get_key_value(name);
    let mut partitions = Partitions::new();
    for name in list.split(',').filter(|name| !name.is_empty()) {
        let name = match known(name) {
            Some((name, partition)) if partition.takes_jobs || !unrouted => Some(Arc::clone(name)),
            Some(_) => {
                // SAFETY: the caller of `read` holds the partition lock.
                let alternate = unsafe { text(ffi::sq_accepting_partition(c_text(name).as_ptr())) };
                known(&alternate).map(|(name, _)| Arc::clone(name))
            }
            None => (!unrouted).then(|| name.into()),
        };
        partitions.extend(name.filter(|name| !partitions.contains(name)));
    }
    partitions
}
