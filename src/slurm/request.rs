//! The shim's view of what a job asks for, as a [`Component`].

use std::ffi::c_int;
use std::sync::Arc;

use quota_engine::cluster::Cluster;
use quota_engine::job::{Component, Owner};
use quota_engine::request::{GresRequest, Partitions, Request, Time};
use quota_engine::resources::Resources;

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
    // SAFETY: all of this is borrowed under Slurm's locks or owned by `filled`.
    let (texts, bitmaps, gres) = unsafe {
        (
            [raw.account, raw.qos, raw.reservation, raw.partitions, raw.constraint, raw.licenses]
                .map(|it| text(it)),
            [raw.required_nodes, raw.excluded_nodes, raw.preempted_qos].map(|it| bits(it)),
            collect::<_, 1>(0, |items, room| ffi::sq_gres_of(raw, items, room)),
        )
    };
    let [account, qos, reservation, partitions, constraint, license_list] = texts;
    let [required, excluded, preempts] = bitmaps;
    let (mut gpus, mut other_gres, mut licenses) = (Vec::new(), Vec::new(), Resources::default());
    for item in &gres {
        // SAFETY: borrowed from the same GRES list.
        let (name, model) = unsafe { (text(item.name), text(item.model)) };
        let request = GresRequest {
            model: (!model.is_empty()).then(|| model.into()),
            per_job: item.per_job,
            per_node: item.per_node,
            per_socket: item.per_socket,
            per_task: item.per_task,
            cpus_each: item.cpus_each,
            memory_each: item.memory_each,
        };
        if name == "gpu" { gpus.push(request) } else { other_gres.push((name.into(), request)) }
    }
    if !license_list.is_empty() {
        licenses.add_licenses(&license_list);
    }
    let owner = Owner {
        uid: raw.uid,
        gid: raw.gid,
        account: lower_case(&account),
        account_verified: raw.account_verified,
        qos: lower_case(&qos),
        reservation: (!reservation.is_empty()).then(|| reservation.into()),
        interactive: raw.interactive,
    };
    let request = Request {
        partitions: known_partitions(cluster, &partitions, raw.unrouted),
        lifts_min_nodes: raw.lifts_min_nodes,
        fixes_tasks: raw.fixes_tasks,
        unusual: raw.unusual || !other_gres.is_empty(),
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
        in_reservation: owner.reservation.is_some(),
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
        gpus: gpus.into(),
        other_gres: other_gres.into(),
        licenses,
        preempts: preempts.into(),
        constraint: (!constraint.is_empty()).then(|| constraint.into()),
        required_nodes: required.into(),
        excluded_nodes: excluded.into(),
    };
    Ok(Component { owner, request })
}

/// Slurm lowers the case at submission, but a record may have been updated since.
fn lower_case(name: &str) -> Option<Arc<str>> {
    let has_capitals = name.bytes().any(|byte| byte.is_ascii_uppercase());
    (!name.is_empty())
        .then(|| if has_capitals { name.to_ascii_lowercase().into() } else { name.into() })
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
