//! The shim's view of what a job asks for, as an [`Owner`] and a [`Request`].

use std::ffi::c_int;
use std::sync::Arc;

use quota_policy::cluster::Cluster;
use quota_policy::job::Owner;
use quota_policy::request::{GpuRequest, Lifts, Partitions, Request, Time};

use super::cluster::{bits, memory};
use super::{c_text, collect, ffi, text};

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
) -> Result<(Owner, Request), c_int> {
    let mut filled = Filled(ffi::sq_request::default());
    let error = fill(&mut filled.0);
    if error != 0 {
        return Err(error);
    }
    let raw = &filled.0;
    let mut other_gres = ffi::sq_other_gres::default();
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
        // Slurm lowers the case at submission, but a record may have been updated since.
        account: (!account.is_empty()).then(|| account.to_ascii_lowercase().into()),
        account_verified: raw.account_verified,
    };
    let partitions = known_partitions(cluster, &partitions, raw.unrouted);
    let request = Request {
        barred_from: barred_from(raw, &partitions),
        partitions,
        lifts: Lifts {
            min_nodes: raw.lifts_min_nodes,
            max_nodes: raw.lifts_max_nodes,
            max_time: raw.lifts_max_time,
        },
        min_nodes: raw.min_nodes,
        max_nodes: raw.max_nodes,
        tasks: raw.tasks,
        min_cpus: raw.min_cpus,
        min_cpus_per_node: raw.min_cpus_per_node,
        cpus_per_task: raw.cpus_per_task,
        tasks_per_node: raw.tasks_per_node,
        tasks_per_socket: raw.tasks_per_socket,
        tasks_per_core: raw.tasks_per_core,
        tasks_per_gpu: raw.tasks_per_gpu,
        sockets_per_node: raw.sockets_per_node,
        cores_per_socket: raw.cores_per_socket,
        threads_per_core: raw.threads_per_core,
        overcommit: raw.overcommit,
        exclusive: raw.exclusive,
        spread: raw.spread,
        in_reservation: raw.in_reservation,
        other_gres: other_gres.any,
        other_gres_nodes: other_gres.most_nodes.try_into().unwrap_or(u32::MAX),
        takes_no_cap: raw.takes_no_cap,
        picky: raw.picky,
        binds_gpus: raw.binds_gpus,
        spare_cores: raw.sets_spare_cores.then_some(raw.spare_cores),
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
    Ok((owner, request))
}

/// Only the choice among partitions depends on it, so none is barred if all seem to be.
fn barred_from(raw: &ffi::sq_request, partitions: &Partitions) -> Box<[Arc<str>]> {
    // SAFETY: the caller of `read` holds the partition lock, and the request is still filled.
    let admits = |name: &Arc<str>| unsafe { ffi::sq_may_use_partition(raw, c_text(name).as_ptr()) };
    let has_choice = partitions.len() > 1;
    let barred: Box<_> =
        partitions.iter().filter(|it| has_choice && !admits(it)).cloned().collect();
    if barred.len() < partitions.len() { barred } else { Box::default() }
}

/// Each partition once. One that is unknown or takes no jobs is left out: Slurm starts none there.
fn known_partitions(cluster: &Cluster, list: &str, unrouted: bool) -> Partitions {
    let mut partitions = Partitions::new();
    for name in list.split(',') {
        let Some((mut name, partition)) = cluster.partitions.get_key_value(name) else { continue };
        if unrouted && !partition.takes_jobs {
            // SAFETY: the caller of `read` holds the partition lock.
            let alternate = unsafe { text(ffi::sq_accepting_partition(c_text(name).as_ptr())) };
            let Some((alternate, _)) = cluster.partitions.get_key_value(&*alternate) else {
                continue;
            };
            name = alternate;
        }
        if !partitions.contains(name) {
            partitions.push(Arc::clone(name));
        }
    }
    partitions
}
