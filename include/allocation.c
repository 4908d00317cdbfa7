/* What a job has been given, node by node. */
#include "selection.h"

#if SINCE(23, 2, 0)
#include "src/interfaces/preempt.h"
#else
#include "src/slurmctld/preempt.h"
#endif

static int add_gpus(void *item, void *into)
{
	gres_state_t *gres = item;
	gres_job_state_t *given = gres->gres_data;
	struct collector *shares = into;

	if (!is_gpu(gres) || !given->gres_cnt_node_alloc)
		return 0;
	for (size_t index = 0; index < MIN(given->node_cnt, shares->count); index++)
		if (given->gres_cnt_node_alloc[index] != NO_CONSUME_VAL64)
			((struct sq_share *) shares->items)[index].gpus += given->gres_cnt_node_alloc[index];
	return 0;
}

struct selection {
	job_record_t *job;
	struct collector *shares;
};

/* As a job starts, Slurm has chosen its GPUs and not yet allocated them. */
static int add_selected_gpus(void *item, void *into)
{
	gres_state_t *gres = item;
	gres_job_state_t *asked = gres->gres_data;
	struct selection *selection = into;

	for (size_t index = 0; is_gpu(gres) && index < selection->shares->count; index++) {
		struct sq_share *share = (struct sq_share *) selection->shares->items + index;
		struct sq_node node;

		if (!sq_node(share->node, &node) || node.shares_gpus)
			continue;
		if (takes_all_gres(selection->job))
			share->gpus = node.gpus;
		else
			share->gpus += selected_on(asked, share->node);
	}
	return 0;
}

static uint64_t divide_up(uint64_t amount, uint64_t by)
{
	return (amount + by - 1) / by;
}

static int find_memory_per_gpu(void *item, void *into)
{
	gres_state_t *gres = item;
	gres_job_state_t *asked = gres->gres_data;
	uint64_t *most = into;

	if (is_gpu(gres))
		*most = MAX(*most, asked->mem_per_gres ? asked->mem_per_gres : asked->def_mem_per_gres);
	return 0;
}

/* Where Slurm does not allocate memory, a job still counts for what it asked for. */
static uint64_t memory_asked(job_record_t *job, const struct sq_share *share)
{
	const node_record_t *node = node_record_table_ptr[share->node];
	struct sq_memory asked = memory_of(job->details->pn_min_memory);
	uint64_t per_gpu = 0;

	if (job->gres_list_req && !(job->bit_flags & JOB_MEM_SET))
		list_for_each_ro(job->gres_list_req, find_memory_per_gpu, &per_gpu);
	if (per_gpu)
		return per_gpu * share->gpus;
	if (asked.kind == SQ_MEMORY_PER_CPU)
		return asked.mib * share->cpus;
	if (!asked.mib && (job->bit_flags & JOB_MEM_SET))
		return node->real_memory - node->mem_spec_limit;
	return asked.mib;
}

size_t sq_allocation(sq_job *record, struct sq_share *shares, size_t room)
{
	job_record_t *job = (job_record_t *) record;
	job_resources_t *given = job->job_resrcs;
	struct collector filled = { shares, room, 0 };
	uint64_t listed_cpus = 0;

	if (!given || !given->node_bitmap || !job->node_bitmap)
		return 0;
	if ((size_t) given->nhosts > room)
		return given->nhosts;
	for (uint32_t host = 0; host < given->nhosts; host++)
		listed_cpus += given->cpus[host];
	for (uint32_t index = bit_ffs(given->node_bitmap), host = 0;
	     index < bit_size(given->node_bitmap) && host < given->nhosts; index++) {
		uint64_t cpus, memory;

		if (!bit_test(given->node_bitmap, index))
			continue;
		/* The list leaves out threads that the job has and does not use. */
		cpus = divide_up((uint64_t) given->cpus[host] * job->total_cpus, MAX(listed_cpus, 1));
		memory = given->memory_allocated ? given->memory_allocated[host] : 0;
		host++;
		if (bit_test(job->node_bitmap, index) && node_record_table_ptr[index])
			shares[filled.count++] = (struct sq_share){ index, cpus, memory, 0 };
	}
	if (!is_allocated(job) && job->gres_list_req)
		list_for_each_ro(job->gres_list_req, add_selected_gpus, &(struct selection){ job, &filled });
	else if (is_allocated(job) && job->gres_list_alloc)
		list_for_each_ro(job->gres_list_alloc, add_gpus, &filled);
	for (size_t index = 0; index < filled.count; index++)
		shares[index].memory = shares[index].memory ?: memory_asked(job, &shares[index]);
	return filled.count;
}

/* For a heterogeneous job Slurm would lock the list of its components, which a scheduler may hold. */
enum sq_preemption sq_job_preemption(sq_job *record, uint32_t *qos)
{
	job_record_t *job = (job_record_t *) record;

	if (job->het_job_id || !slurm_preemption_enabled() || slurm_job_preempt_mode(job) == PREEMPT_MODE_OFF)
		return SQ_NOT_PREEMPTIBLE;
	*qos = job->qos_ptr ? job->qos_ptr->id : job->qos_id;
	return xstrstr(slurm_conf.preempt_type, "qos") ? SQ_BY_QOS : SQ_BY_TIER;
}
