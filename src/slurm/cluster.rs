//! Slurm's nodes and partitions, as a [`Cluster`].

use std::ffi::c_void;

use quota_policy::cluster::{Capacity, Cluster, NodeKind, Partition, Unit};
use quota_policy::request::Memory;

use super::{Read, collect, ffi, text};

impl Read<'_> {
    pub fn node_count(self) -> usize {
        // SAFETY: the node lock is held.
        unsafe { ffi::sq_node_count() }
    }

    pub fn cluster(self) -> Cluster {
        let release = (ffi::SQ_VERSION >> 16, ffi::SQ_VERSION >> 8 & 0xff);
        // SAFETY: the configuration and node locks are held.
        let (has_topology, ranks_nodes) =
            unsafe { (ffi::sq_has_topology(), ffi::sq_ranks_nodes()) };
        let mut cluster = Cluster { release, has_topology, ranks_nodes, ..Cluster::default() };
        let mut kind = NodeKind::default();
        for index in 0..self.node_count() {
            cluster.add_node(self.read_node(index, &mut kind).then_some(&kind));
        }
        // SAFETY: the partition lock is held, and the shim writes no more than `room` items.
        let partitions =
            collect::<_, 0>(16, |items, room| unsafe { ffi::sq_partitions(items, room) });
        for partition in &partitions {
            // SAFETY: both are borrowed from the partition, under its lock.
            let (name, nodes) = unsafe { (text(partition.name), bits(partition.nodes)) };
            cluster.add_partition(&name, Partition { nodes, ..settings_of(partition) });
        }
        cluster
    }

    pub fn usable_nodes(self) -> Vec<bool> {
        let mut usable = vec![false; self.node_count()];
        // SAFETY: the node lock is held, and the shim writes no more than the length.
        unsafe { ffi::sq_usable_nodes(usable.as_mut_ptr(), usable.len()) };
        usable
    }

    pub fn reserved_nodes(self) -> Vec<u32> {
        // SAFETY: the node lock, which covers reservations, is held, and the shim writes no more
        // than `room` indexes.
        collect::<_, 0>(0, |nodes, room| unsafe { ffi::sq_reserved_nodes(nodes, room) }).into_vec()
    }

    /// `kind` is the node before, whose strings are kept if they are the same, as they mostly are.
    fn read_node(self, index: usize, kind: &mut NodeKind) -> bool {
        let mut node = ffi::sq_node::default();
        // SAFETY: the node lock is held, and the index is below the count.
        if !unsafe { ffi::sq_node(index, &mut node) } {
            return false;
        }
        kind.capacity = Capacity { cpus: node.cpus, memory: node.memory, gpus: node.gpus };
        (kind.cpus_per_core, kind.sockets) = (node.cpus_per_core, node.sockets);
        (kind.system_cpus, kind.tmp_disk) = (node.system_cpus, node.tmp_disk);
        kind.ties_gpus = node.ties_gpus;
        // SAFETY: borrowed from the node, under its lock.
        let features = unsafe { text(node.features) };
        let features = || features.split(',').filter(|name| !name.is_empty());
        if !features().eq(&kind.features) {
            kind.features = features().map(Into::into).collect();
        }
        let gpu_types = || {
            (0..node.gpu_type_count.into()).map(|index| {
                // SAFETY: both arrays have `gpu_type_count` items, and are borrowed likewise.
                unsafe { (text(*node.gpu_type_names.add(index)), *node.gpu_type_counts.add(index)) }
            })
        };
        if !gpu_types().eq(kind.gpu_types.iter().map(|(name, count)| (name.into(), *count))) {
            kind.gpu_types = gpu_types().map(|(name, count)| (name.into(), count)).collect();
        }
        true
    }
}

fn settings_of(partition: &ffi::sq_partition) -> Partition {
    let bounded = |value: u32| (value != ffi::SQ_UNLIMITED).then_some(value);
    Partition {
        takes_jobs: partition.takes_jobs,
        starts_jobs: partition.starts_jobs,
        unit: match partition.unit {
            ffi::SQ_UNIT_CPU => Unit::Cpu,
            ffi::SQ_UNIT_CORE => Unit::Core,
            ffi::SQ_UNIT_SOCKET => Unit::Socket,
            _ => Unit::Node,
        },
        allocates_memory: partition.allocates_memory,
        one_task_per_core: partition.one_task_per_core,
        default_minutes: bounded(partition.default_minutes),
        max_minutes: bounded(partition.max_minutes),
        min_nodes: partition.min_nodes,
        max_nodes: bounded(partition.max_nodes),
        max_cpus_per_node: bounded(partition.max_cpus_per_node).map(Into::into),
        max_cpus_per_socket: bounded(partition.max_cpus_per_socket).map(Into::into),
        default_memory: memory(partition.default_memory),
        max_memory: memory(partition.max_memory),
        default_cpus_per_gpu: partition.default_cpus_per_gpu,
        default_memory_per_gpu: partition.default_memory_per_gpu,
        ..Partition::default()
    }
}

pub(super) fn memory(memory: ffi::sq_memory) -> Option<Memory> {
    match memory.kind {
        ffi::SQ_MEMORY_PER_NODE => Some(Memory::PerNode(memory.mib)),
        ffi::SQ_MEMORY_PER_CPU => Some(Memory::PerCpu(memory.mib)),
        _ => None,
    }
}

/// The indexes that are set.
///
/// # Safety
/// `bitmap` must be NULL or one of Slurm's bitmaps.
pub(super) unsafe fn bits(bitmap: *const c_void) -> Vec<u32> {
    // SAFETY: the caller vouches for the bitmap, and the shim writes no more than `room` indexes.
    collect::<_, 0>(0, |indexes, room| unsafe { ffi::sq_bits(bitmap, indexes, room) }).into_vec()
}
