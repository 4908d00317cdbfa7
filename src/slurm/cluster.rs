//! Slurm's nodes and partitions, as a [`Cluster`].

use quota_engine::cluster::{Capacity, Cluster, NodeKind, Partition, Unavailable, Unit};
use quota_engine::resources::Resources;

use super::convert::{bits, collect, memory, resources, text};
use super::ffi;
use super::locks::Read;

impl Read<'_> {
    pub fn node_count(self) -> usize {
        // SAFETY: the node lock is held.
        unsafe { ffi::sq_node_count() }
    }

    pub fn cluster(self) -> Cluster {
        let mut cluster = Cluster::default();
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

    /// Not for a burst buffer hook: the main scheduler edits Slurm's bitmap as it goes.
    pub fn unavailable_nodes(self) -> Unavailable {
        // SAFETY: the node lock, which covers reservations, is held, and the shim writes no more
        // than `room` indexes.
        let [down, reserved] = [ffi::sq_down_nodes, ffi::sq_reserved_nodes]
            .map(|fill| collect::<_, 0>(0, |nodes, room| unsafe { fill(nodes, room) }).into_vec());
        Unavailable { down, reserved: reserved.into() }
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
        (kind.tmp_disk, kind.shares_gpus) = (node.tmp_disk, node.shares_gpus);
        // SAFETY: borrowed from the node, under its lock.
        let features = unsafe { text(node.features) };
        let features = || features.split(',').filter(|name| !name.is_empty());
        if !features().eq(&kind.features) {
            kind.features = features().map(Into::into).collect();
        }
        // SAFETY: as above, and the shim writes no more than `room` items.
        let named = unsafe { resources(|items, room| ffi::sq_node_resources(index, items, room)) };
        let is_same = named.clone().count() == kind.resources.iter().count()
            && named
                .clone()
                .all(|(family, name, count)| kind.resources.get(family, &name) == count);
        if !is_same {
            kind.resources = Resources::default();
            named.for_each(|(family, name, count)| kind.resources.add(family, &name.into(), count));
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
        gives_all_gres: partition.gives_all_gres,
        one_task_per_core: partition.one_task_per_core,
        default_minutes: bounded(partition.default_minutes),
        max_minutes: bounded(partition.max_minutes),
        min_nodes: partition.min_nodes,
        tier: partition.tier,
        oversubscription: partition.oversubscription,
        max_cpus_per_node: bounded(partition.max_cpus_per_node).map(Into::into),
        default_memory: memory(partition.default_memory),
        max_memory: memory(partition.max_memory),
        default_cpus_per_gpu: partition.default_cpus_per_gpu,
        default_memory_per_gpu: partition.default_memory_per_gpu,
        ..Partition::default()
    }
}
