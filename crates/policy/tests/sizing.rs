//! What holds for the size of any request, sensible or absurd, on any cluster.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use quota_policy::charge::Sizing;
use quota_policy::cluster::{Capacity, Cluster, NodeKind, Partition, Unit};
use quota_policy::limit::Limit;
use quota_policy::request::{GpuRequest, Memory, Request, Time};

/// Mostly not given, else small, and now and then as large as its type.
fn count<T: TryFrom<u64> + std::fmt::Debug>(absurd: bool) -> impl Strategy<Value = T> {
    let largest = u64::MAX >> (64 - 8 * size_of::<T>());
    let odd = if absurd { largest } else { 20 };
    let counts = prop_oneof![12 => Just(0), 4 => 1..5_u64, 1 => Just(odd), 1 => Just(odd / 2 + 1)];
    counts.prop_map(|count| count.try_into().ok().unwrap())
}

fn memory(absurd: bool) -> impl Strategy<Value = Option<Memory>> {
    let mib = || count::<u64>(absurd).prop_map(|count| count.saturating_mul(700));
    let per_cpu = mib().prop_map(|mib| Memory::PerCpu(mib.max(100)));
    proptest::option::of(prop_oneof![mib().prop_map(Memory::PerNode), per_cpu])
}

prop_compose! {
    fn kind()(
        sockets in 1..3_u64, cores in 1..7_u64, threads in select(&[1_u64, 2, 4][..]),
        memory in 1..9_u64, gpus in 0..5_u64, system_cpus in 0..3_u64,
    ) -> NodeKind {
        let capacity = Capacity { cpus: sockets * cores * threads, memory: memory * 4000, gpus };
        NodeKind { capacity, cpus_per_core: threads, sockets, system_cpus, ..NodeKind::default() }
    }
}

prop_compose! {
    fn cluster(absurd: bool)(
        kinds in prop::collection::vec((kind(), 1..5_usize), 0..4),
        unit in select(&[Unit::Cpu, Unit::Core, Unit::Socket, Unit::Node][..]),
        release in select(&[(22, 5), (24, 11), (26, 5)][..]),
        [allocates_memory, one_task_per_core, has_topology] in any::<[bool; 3]>(),
        [default_memory, max_memory] in [memory(absurd), memory(absurd)],
        [min_nodes, max_nodes, max_cpus] in [(); 3].map(|()| count::<u32>(absurd)),
        [default_cpus_per_gpu, default_memory_per_gpu] in [(); 2].map(|()| count::<u64>(absurd)),
    ) -> Cluster {
        let mut cluster = Cluster { release, has_topology, ..Cluster::default() };
        for (kind, count) in &kinds {
            (0..*count).for_each(|_| cluster.add_node(Some(kind)));
        }
        let partition = Partition {
            nodes: (0..cluster.nodes.len() as u32).collect(),
            max_nodes: (max_nodes > 0).then_some(max_nodes),
            max_cpus_per_node: (max_cpus > 0).then_some(max_cpus.into()),
            unit, allocates_memory, one_task_per_core, default_memory, max_memory, min_nodes,
            default_cpus_per_gpu, default_memory_per_gpu,
            ..Partition::default()
        };
        cluster.add_partition("main", partition);
        cluster
    }
}

prop_compose! {
    fn gpu(absurd: bool)(
        [per_job, per_node, per_socket, per_task, cpus_each, memory_each]
            in [(); 6].map(|()| count::<u64>(absurd)),
    ) -> GpuRequest {
        GpuRequest { model: None, per_job, per_node, per_socket, per_task, cpus_each, memory_each }
    }
}

prop_compose! {
    fn request(absurd: bool)(
        [min_nodes, max_nodes, tasks, min_cpus, min_cpus_per_node, minutes, other_gres_nodes]
            in [(); 7].map(|()| count::<u32>(absurd)),
        [cpus_per_task, tasks_per_node, tasks_per_socket, tasks_per_core, tasks_per_gpu,
            sockets_per_node, cores_per_socket, threads_per_core, spare_cores]
            in [(); 9].map(|()| count::<u16>(absurd)),
        [overcommit, exclusive, spread, picky, binds_gpus] in [prop::bool::weighted(0.15); 5],
        memory in memory(absurd),
        gpus in prop_oneof![Just(Vec::new()), prop::collection::vec(gpu(absurd), 1..3)],
    ) -> Request {
        Request {
            partitions: ["main".into()].into_iter().collect(),
            time: Time::Minutes(minutes),
            gpus: gpus.into(),
            min_nodes, max_nodes, tasks, min_cpus, min_cpus_per_node, other_gres_nodes,
            cpus_per_task, tasks_per_node, tasks_per_socket, tasks_per_core, tasks_per_gpu,
            sockets_per_node, cores_per_socket, threads_per_core,
            spare_cores: spare_cores.checked_sub(1),
            overcommit, exclusive, spread, picky, binds_gpus, memory,
            ..Request::default()
        }
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn absurd_counts_saturate(cluster in cluster(true), request in request(true)) {
        let sizing = Sizing::new(&cluster, &cluster.partitions["main"], &request);

        prop_assert!(request.min_nodes.max(1) <= sizing.fewest_nodes);
        prop_assert!(sizing.fewest_nodes <= sizing.enough_nodes);
        prop_assert!(sizing.enough_nodes <= sizing.most_nodes);
        for nodes in [sizing.fewest_nodes, sizing.most_nodes] {
            prop_assert!(sizing.charge(nodes)[Limit::Cpus] >= nodes.into());
            let mut shares = (0..cluster.kinds.len() as u32).flat_map(|it| sizing.share_of(it, nodes));
            prop_assert!(shares.all(|share| share.cpus > 0));
        }
    }

    /// The search for the highest cap that fits relies on this.
    #[test]
    fn more_nodes_never_cost_less(cluster in cluster(false), request in request(false)) {
        let sizing = Sizing::new(&cluster, &cluster.partitions["main"], &request);

        for nodes in sizing.fewest_nodes..sizing.most_nodes {
            let (fewer, more) = (sizing.charge(nodes), sizing.charge(nodes + 1));
            prop_assert!(more.covers(&fewer), "{fewer:?} on {nodes} nodes, {more:?} on one more");
        }
    }
}
