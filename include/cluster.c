/* Nodes and partitions. */
#include "private.h"

#include "src/slurmctld/reservation.h"

size_t sq_node_count(void)
{
	return node_record_count;
}

static int read_gpus(void *item, void *into)
{
	gres_state_t *gres = item;
	gres_node_state_t *state = gres->gres_data;
	struct sq_node *node = into;

	if (is_gpu(gres)) {
		node->gpus = state->gres_cnt_avail;
		node->shares_gpus = state->no_consume;
	}
	return 0;
}

bool sq_node(size_t index, struct sq_node *out)
{
	node_record_t *node = node_record_table_ptr[index];

	if (!node || !node->name)
		return false;
	/* select/linear gives a job even the memory that is set aside for the system. */
	uint64_t set_aside = is_linear() ? 0 : node->mem_spec_limit;

	*out = (struct sq_node){
		.cpus = node->cpus_efctv,
		.memory = node->real_memory - MIN(set_aside, node->real_memory),
		.cpus_per_core = node->tpc,
		.sockets = node->tot_sockets,
		.tmp_disk = node->tmp_disk,
		.features = node->features,
	};
	if (node->gres_list)
		list_for_each_ro(node->gres_list, read_gpus, out);
	return true;
}

static int add_reserved(void *item, void *nodes)
{
	slurmctld_resv_t *reservation = item;
	time_t now = time(NULL);

	if (reservation->node_bitmap && !reservation->core_bitmap &&
	    reservation->start_time <= now && now < reservation->end_time)
		bit_or(nodes, reservation->node_bitmap);
	return 0;
}

size_t sq_reserved_nodes(uint32_t *indexes, size_t room)
{
	bitstr_t *nodes;
	size_t count;

	if (!resv_list || !list_count(resv_list))
		return 0;
	nodes = bit_alloc(bit_size(avail_node_bitmap));
	list_for_each_ro(resv_list, add_reserved, nodes);
	count = sq_bits(nodes, indexes, room);
	FREE_NULL_BITMAP(nodes);
	return count;
}

size_t sq_down_nodes(uint32_t *indexes, size_t room)
{
	bitstr_t *nodes = bit_copy(avail_node_bitmap);
	size_t count;

	bit_not(nodes);
	count = sq_bits(nodes, indexes, room);
	FREE_NULL_BITMAP(nodes);
	return count;
}

size_t sq_bits(const void *bitmap, uint32_t *indexes, size_t room)
{
	bitstr_t *bits = (bitstr_t *) bitmap;
	size_t count = 0;

	if (!bits)
		return 0;
	for (bitoff_t index = bit_ffs(bits), last = bit_fls(bits); index >= 0 && index <= last; index++) {
		if (!bit_test(bits, index))
			continue;
		if (count < room)
			indexes[count] = index;
		count++;
	}
	return count;
}

static int read_gpu_default(void *item, void *into)
{
	job_defaults_t *setting = item;
	struct sq_partition *partition = into;

	if (setting->type == JOB_DEF_CPU_PER_GPU)
		partition->default_cpus_per_gpu = setting->value;
	else if (setting->type == JOB_DEF_MEM_PER_GPU)
		partition->default_memory_per_gpu = setting->value;
	return 0;
}

static enum sq_unit unit_of(const part_record_t *partition)
{
	uint16_t type = slurm_conf.select_type_param;

	if (!partition->max_share || is_linear())
		return SQ_UNIT_NODE;
	if ((type & (CR_CORE | CR_SOCKET)) && (partition->cr_type & (CR_CORE | CR_SOCKET)))
		type = partition->cr_type;
	return type & CR_SOCKET ? SQ_UNIT_SOCKET : type & CR_CORE ? SQ_UNIT_CORE : SQ_UNIT_CPU;
}

static struct sq_memory memory_setting(uint64_t own, uint64_t cluster_wide)
{
	uint64_t setting = own ? own : cluster_wide;

	return memory_of(setting & ~MEM_PER_CPU ? setting : NO_VAL64);
}

static int collect_partition(void *item, void *into)
{
	part_record_t *partition = item;
	struct collector *partitions = into;
	struct sq_partition *out = (struct sq_partition *) partitions->items + partitions->count;

	if (partitions->count++ >= partitions->room)
		return 0;
	*out = (struct sq_partition){
		.name = partition->name,
		.nodes = partition->node_bitmap,
		.takes_jobs = partition->state_up & PARTITION_SUBMIT,
		.starts_jobs = partition->state_up & PARTITION_SCHED,
		.allocates_memory = (slurm_conf.select_type_param | partition->cr_type) & CR_MEMORY,
		.gives_all_gres = !is_linear(),
		.one_task_per_core = slurm_conf.select_type_param & CR_ONE_TASK_PER_CORE,
		.unit = unit_of(partition),
		.default_minutes = partition->default_time,
		.max_minutes = partition->max_time,
		.tier = partition->priority_tier,
		.oversubscription = partition->max_share & SHARED_FORCE ?
					    MAX(partition->max_share & ~SHARED_FORCE, 1) - 1 : 0,
		.max_cpus_per_node = partition->max_cpus_per_node,
		.min_nodes = partition->min_nodes,
		.default_memory = memory_setting(partition->def_mem_per_cpu, slurm_conf.def_mem_per_cpu),
		.max_memory = memory_setting(partition->max_mem_per_cpu, slurm_conf.max_mem_per_cpu),
	};
	if (partition->default_time == NO_VAL)
		out->default_minutes = SQ_UNLIMITED;
	if (slurm_conf.job_defaults_list)
		list_for_each_ro(slurm_conf.job_defaults_list, read_gpu_default, out);
	if (partition->job_defaults_list)
		list_for_each_ro(partition->job_defaults_list, read_gpu_default, out);
	return 0;
}

size_t sq_partitions(struct sq_partition *partitions, size_t room)
{
	struct collector collector = { partitions, room, 0 };

	list_for_each_ro(part_list, collect_partition, &collector);
	return collector.count;
}

const char *sq_accepting_partition(const char *name)
{
	/* Alternates can form a loop. */
	for (int hops = list_count(part_list); name && hops >= 0; hops--) {
		part_record_t *partition = find_part_record((char *) name);

		if (!partition)
			break;
		if (partition->state_up & PARTITION_SUBMIT)
			return partition->name;
		name = partition->alternate;
	}
	return NULL;
}
