/* GPUs by type, and other GRES and licences by name: what a node has, and what a job is given. */
#include "selection.h"

#include "src/slurmctld/licenses.h"

static void add(struct collector *resources, struct sq_resource resource)
{
	if (resource.name && resource.count && resources->count++ < resources->room)
		((struct sq_resource *) resources->items)[resources->count - 1] = resource;
}

static void collect(struct collector *resources, const gres_state_t *gres, const char *type, uint64_t count)
{
	add(resources, is_gpu(gres) ? (struct sq_resource){ SQ_GPU_TYPE, type, count } :
				      (struct sq_resource){ SQ_GRES, gres->gres_name, count });
}

static int is_gpu_item(void *gres, void *unused)
{
	(void) unused;
	return is_gpu(gres);
}

/* Slurm matches types by a weak hash, so the name that a job gives may not be that of its GPUs. */
static const char *type_of(const gres_state_t *gres, const gres_job_state_t *asked)
{
	gres_node_state_t *has = gres ? gres->gres_data : NULL;

	for (int type = 0; has && type < has->type_cnt; type++)
		if (has->type_id[type] == asked->type_id)
			return has->type_name[type];
	return asked->type_name;
}

static int collect_all(void *item, void *resources)
{
	gres_state_t *gres = item;
	gres_node_state_t *has = gres->gres_data;

	if (!is_gpu(gres) && !has->no_consume)
		collect(resources, gres, NULL, has->gres_cnt_avail);
	for (int type = 0; is_gpu(gres) && type < has->type_cnt; type++)
		collect(resources, gres, has->type_name[type], has->type_cnt_avail[type]);
	return 0;
}

size_t sq_node_resources(size_t index, struct sq_resource *items, size_t room)
{
	struct collector resources = { items, room, 0 };
	node_record_t *node = node_record_table_ptr[index];

	if (node && node->gres_list)
		list_for_each_ro(node->gres_list, collect_all, &resources);
	return resources.count;
}

/* One GRES of one of a job's nodes. */
struct visit {
	job_record_t *job;
	uint32_t node;
	gres_state_t *gres;
	struct collector *resources;
};

static int collect_allocated(void *item, void *into)
{
	struct visit *visit = into;
	gres_state_t *gres = item;
	gres_job_state_t *given = gres->gres_data;
	uint64_t count = 0;

	for (uint32_t node = 0; given->gres_cnt_node_alloc && node < given->node_cnt; node++)
		if (given->gres_cnt_node_alloc[node] != NO_CONSUME_VAL64)
			count += given->gres_cnt_node_alloc[node];
	collect(visit->resources, gres, type_of(visit->gres, given), count);
	return 0;
}

/* Slurm has picked the devices, or else takes from each type in turn what is free. */
static void collect_untyped_gpus(const struct visit *visit, const gres_job_state_t *asked)
{
	gres_node_state_t *has = visit->gres->gres_data;
	bool has_picks = asked->gres_bit_select && visit->node < asked->total_node_cnt;
	bitstr_t *picked = has_picks ? asked->gres_bit_select[visit->node] : NULL;
	uint64_t left = selected_on(asked, visit->node);

	for (int set = 0; picked && has->topo_gres_bitmap && set < has->topo_cnt; set++) {
		bitstr_t *devices = has->topo_gres_bitmap[set];
		uint64_t count = devices && bit_size(devices) == bit_size(picked) ? bit_overlap(devices, picked) : 0;

		count = MIN(count, left);
		collect(visit->resources, visit->gres, has->topo_type_name[set], count);
		left -= count;
	}
	for (int type = 0; type < has->type_cnt; type++) {
		uint64_t all = has->type_cnt_avail[type], count = all - MIN(all, has->type_cnt_alloc[type]);

		/* Jobs that are being preempted may still have them. */
		count = type == has->type_cnt - 1 ? left : MIN(count, left);
		collect(visit->resources, visit->gres, has->type_name[type], count);
		left -= count;
	}
}

static int collect_selected(void *item, void *into)
{
	gres_state_t *gres = item;
	gres_job_state_t *asked = gres->gres_data;
	struct visit *visit = into;

	if (gres->plugin_id != visit->gres->plugin_id)
		return 0;
	if (takes_all_gres(visit->job)) {
		collect_all(visit->gres, visit->resources);
		/* This ends the walk, as a job can list one GRES under several types. */
		return -1;
	}
	if (!is_gpu(gres))
		collect(visit->resources, gres, NULL, selected_on(asked, visit->node));
	else if (asked->type_name)
		collect(visit->resources, gres, type_of(visit->gres, asked), selected_on(asked, visit->node));
	else
		collect_untyped_gpus(visit, asked);
	return 0;
}

static int visit_gres(void *item, void *into)
{
	struct visit *visit = into;

	visit->gres = item;
	if (!((gres_node_state_t *) visit->gres->gres_data)->no_consume)
		list_for_each_ro(visit->job->gres_list_req, collect_selected, visit);
	return 0;
}

static int collect_license(void *item, void *resources)
{
	licenses_t *license = item;

	add(resources, (struct sq_resource){ SQ_LICENSE, license->name, license->total });
	return 0;
}

size_t sq_job_resources(sq_job *record, struct sq_resource *items, size_t room)
{
	job_record_t *job = (job_record_t *) record;
	struct collector resources = { items, room, 0 };
	struct visit visit = { .job = job, .resources = &resources };
	node_record_t *first;

	if (!job->node_bitmap || bit_ffs(job->node_bitmap) < 0)
		return 0;
	first = node_record_table_ptr[bit_ffs(job->node_bitmap)];
	visit.gres = first && first->gres_list ? list_find_first(first->gres_list, is_gpu_item, NULL) : NULL;
	if (job->license_list)
		list_for_each_ro(job->license_list, collect_license, &resources);
	if (is_allocated(job) && job->gres_list_alloc)
		list_for_each_ro(job->gres_list_alloc, collect_allocated, &visit);
	if (is_allocated(job) || !job->gres_list_req)
		return resources.count;
	for (bitoff_t index = bit_ffs(job->node_bitmap), last = bit_fls(job->node_bitmap);
	     index >= 0 && index <= last; index++) {
		node_record_t *node = node_record_table_ptr[index];

		visit.node = index;
		if (bit_test(job->node_bitmap, index) && node && node->gres_list)
			list_for_each_ro(node->gres_list, visit_gres, &visit);
	}
	return resources.count;
}
