/* What a job asks for, read from a submission or a record. */
#include "request.h"

#include "src/slurmctld/reservation.h"

static uint32_t or_unset32(uint32_t value)
{
	return value ? value : NO_VAL;
}

static uint16_t or_unset16(uint16_t value)
{
	return value ? value : NO_VAL16;
}

static void set_spare_cores(struct sq_request *request, uint16_t core_spec)
{
	if (core_spec == NO_VAL16 || !ALLOWS_CORE_SPECIALISATION)
		return;
	request->spare_cores = core_spec & ~CORE_SPEC_THREAD;
	request->exclusive = request->unusual = true;
}

int set_nodes(char *names, void **view, void **own)
{
	bitstr_t *bitmap = NULL;
	int fault = is_text(names) ? names_to_bitmap(names, &bitmap) : 0;

	*view = *own = bitmap;
	return fault ? ESLURM_INVALID_NODE_NAME : 0;
}

/*
 * Has Slurm's own parser read the GRES options, on copies, so that no spelling that it honours
 * goes uncharged. It also works out the task and node counts that they imply.
 */
int set_gres(struct sq_request *request, job_desc_msg_t *from, void *earlier)
{
	uint32_t tasks = or_unset32(request->tasks), min_cpus = or_unset32(request->min_cpus);
	uint32_t min_nodes = or_unset32(request->min_nodes), max_nodes = or_unset32(request->max_nodes);
	uint16_t per_node = or_unset16(request->tasks_per_node);
	uint16_t per_socket = or_unset16(request->tasks_per_socket);
	uint16_t per_gpu = or_unset16(request->tasks_per_gpu);
	uint16_t sockets = or_unset16(request->sockets_per_node);
	uint16_t cpus_per_task = or_unset16(request->cpus_per_task);
	__typeof__(job_list) gres = earlier ? gres_job_state_list_dup(earlier) : NULL;
#if SINCE(24, 5, 0)
	gres_job_state_validate_t options = {
		.cpus_per_tres = from->cpus_per_tres, .mem_per_tres = from->mem_per_tres,
		.tres_freq = from->tres_freq, .tres_per_job = from->tres_per_job,
		.tres_per_node = from->tres_per_node, .tres_per_socket = from->tres_per_socket,
		.tres_per_task = from->tres_per_task, .cpus_per_task = &cpus_per_task,
		.max_nodes = &max_nodes, .min_cpus = &min_cpus, .min_nodes = &min_nodes,
		.ntasks_per_node = &per_node, .ntasks_per_socket = &per_socket,
		.ntasks_per_tres = &per_gpu, .num_tasks = &tasks, .sockets_per_node = &sockets,
		.gres_list = &gres,
	};
	int fault = gres_job_state_validate(&options);
#else
	int fault = gres_job_state_validate(from->cpus_per_tres, from->tres_freq, from->tres_per_job,
					    from->tres_per_node, from->tres_per_socket,
					    from->tres_per_task, from->mem_per_tres, &tasks, &min_nodes,
					    &max_nodes, &per_node, &per_socket, &sockets,
					    &cpus_per_task, &per_gpu, &gres);
#endif
	request->gres = request->own_gres = gres;
	request->tasks = given32(tasks);
	request->min_cpus = given32(min_cpus);
	request->min_nodes = given32(min_nodes);
	request->max_nodes = given32(max_nodes);
	request->tasks_per_node = given16(per_node);
	request->cpus_per_task = given16(cpus_per_task);
	return fault;
}

const char *default_partition(char *reservation_name)
{
	slurmctld_resv_t *reservation = is_text(reservation_name) ? find_resv_name(reservation_name) : NULL;
	part_record_t *partition = reservation && reservation->part_ptr ? reservation->part_ptr :
									  default_part_loc;

	return partition ? partition->name : NULL;
}

static int set_node_lists(struct sq_request *request, job_desc_msg_t *from)
{
	int fault = set_nodes(from->req_nodes, &request->required_nodes, &request->own_required_nodes);

	if (fault || (fault = set_nodes(from->exc_nodes, &request->excluded_nodes,
					&request->own_excluded_nodes)))
		return fault;
	if (request->required_nodes && given16(from->contiguous))
		bit_fill_gaps(request->required_nodes);
#if SINCE(23, 2, 0)
	/* A list of more nodes than the job needs is one to choose from. */
	if (request->required_nodes && request->min_nodes &&
	    (uint32_t) bit_set_count(request->required_nodes) > request->min_nodes) {
		bit_not(request->required_nodes);
		if (request->excluded_nodes)
			bit_or(request->required_nodes, request->excluded_nodes);
		request->excluded_nodes = request->required_nodes;
		request->required_nodes = NULL;
	}
#endif
	return 0;
}

/* Slurm refuses longer text in these, but only after the hook, where it could cost seconds. */
bool is_too_long(const job_desc_msg_t *from)
{
	const size_t most = 1024;
	const char *texts[] = { from->account, from->partition, from->qos, from->reservation,
				from->features, from->prefer, from->licenses, from->cpus_per_tres, from->mem_per_tres,
				from->tres_freq, from->tres_per_job, from->tres_per_node,
				from->tres_per_socket, from->tres_per_task };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (texts[i] && strnlen(texts[i], most + 1) > most)
			return true;
	return false;
}

int sq_request_of_descriptor(sq_descriptor *descriptor, struct sq_request *request)
{
	job_desc_msg_t *from = (job_desc_msg_t *) descriptor;
	int fault;

	if (is_too_long(from))
		return ESLURM_PATHNAME_TOO_LONG;
	*request = (struct sq_request){
		.uid = from->user_id,
		.gid = from->group_id,
		.partitions = is_text(from->partition) ? from->partition :
							 default_partition(from->reservation),
		.unrouted = true,
		.constraint = binding_constraint(from->features, from->prefer),
		.fixes_tasks = from->bitflags & JOB_NTASKS_SET,
		.min_minutes = given32(from->time_min),
		.overcommit = from->overcommit && from->overcommit != NO_VAL8,
		.exclusive = from->shared == JOB_SHARED_NONE || given16(from->reboot),
		.reservation = from->reservation,
		.licenses = from->licenses,
		/* The later components of a batch job have no script yet. */
		.interactive = !from->script && (from->het_job_offset == NO_VAL || !from->het_job_offset ||
						 from->alloc_resp_port),
		.min_nodes = given32(from->min_nodes),
		.max_nodes = given32(from->max_nodes),
		.tasks = given32(from->num_tasks),
		.min_cpus = given32(from->min_cpus),
		.min_cpus_per_node = given16(from->pn_min_cpus),
		.tmp_disk = given32(from->pn_min_tmp_disk),
		.cpus_per_task = given16(from->cpus_per_task),
		.tasks_per_node = given16(from->ntasks_per_node),
		.tasks_per_socket = given16(from->ntasks_per_socket),
		.tasks_per_core = given16(from->ntasks_per_core),
		.tasks_per_gpu = given16(from->ntasks_per_tres),
		.sockets_per_node = given16(from->sockets_per_node),
		.threads_per_core = given16(from->threads_per_core),
		.memory = memory_of(from->pn_min_memory),
	};
	set_spare_cores(request, from->core_spec);
	set_time(request, from->time_limit);
	set_account(request, from, true);
	if ((fault = set_node_lists(request, from)))
		return fault;
	/* From 23.02 Slurm takes no node count to be one node here. */
	if (!request->tasks)
		request->tasks = MAX(request->min_nodes, SINCE(23, 2, 0)) * request->tasks_per_node;
	return names_gres(from) || request->tasks_per_gpu ? set_gres(request, from, NULL) : 0;
}

/* Jobs that differ in any of these may start at different times, so neither may hide the other. */
static uint64_t hash_of_other_options(job_record_t *job)
{
	job_details_t *details = job->details;
	multi_core_data_t none = { 0 }, *cores = details->mc_ptr ?: &none;
	const char *texts[] = { job->licenses, job->burst_buffer, job->mcs_label,
				job->network, job->tres_per_job, job->tres_per_node, job->tres_per_socket,
				job->tres_per_task, details->features, details->prefer };
	const uint64_t numbers[] = { job->deadline, job->req_switch, job->reboot,
				     job->bit_flags & (SPREAD_JOB | GRES_ENFORCE_BIND | USE_MIN_NODES),
				     details->contiguous, details->whole_node, details->share_res,
				     details->ntasks_per_tres, cores->sockets_per_node,
				     cores->cores_per_socket, cores->ntasks_per_socket,
#if SINCE(24, 5, 0)
				     details->segment_size,
#endif
	};
	uint64_t hash = 1;

	for (size_t index = 0; index < ARRAY_SIZE(texts); index++) {
		mix(&hash, index);
		for (const char *letter = texts[index]; letter && *letter; letter++)
			mix(&hash, *letter);
	}
	for (size_t index = 0; index < ARRAY_SIZE(numbers); index++)
		mix(&hash, numbers[index]);
	return hash;
}

void sq_request_of_job(sq_job *record, bool as_tried, struct sq_request *request)
{
	job_record_t *job = (job_record_t *) record;
	job_details_t *details = job->details;
	multi_core_data_t *cores = details->mc_ptr;

	/* The orig_ members are as asked for; the scheduler rewrites the others for each partition. */
	*request = (struct sq_request){
		.uid = job->user_id,
		.gid = job->group_id,
		.account = job->account,
		.account_verified = job->assoc_id,
		.partitions = job->partition,
		.licenses = job->licenses,
		.interactive = !job->batch_flag,
		.tmp_disk = given32(details->pn_min_tmp_disk),
	};
	set_qos_of_job(request, job, as_tried);
	if (as_tried && job->resv_ptr)
		request->reservation = job->resv_ptr->name;
	else if (!(job->bit_flags & JOB_MAGNETIC))
		request->reservation = job->resv_name;
	request->constraint = binding_constraint(details->features, details->prefer);
	request->other_options = hash_of_other_options(job);
	request->fixes_tasks = job->bit_flags & JOB_NTASKS_SET;
	request->unusual = details->contiguous || given16(details->ntasks_per_tres) ||
			   (job->bit_flags & (SPREAD_JOB | GRES_ENFORCE_BIND)) ||
			   xstrchr(details->features, '*') || xstrchr(details->prefer, '*');
	request->min_minutes = given32(job->time_min);
	request->overcommit = details->overcommit;
	request->exclusive = wants_whole_nodes(details);
	set_spare_cores(request, details->core_spec);
	request->min_nodes = given32(details->min_nodes);
	request->max_nodes = given32(max_nodes_of(job));
	request->tasks = given32(details->num_tasks);
	request->min_cpus = given32(details->orig_min_cpus);
	request->min_cpus_per_node = given16(details->orig_pn_min_cpus);
	request->cpus_per_task = given16(details->orig_cpus_per_task);
	request->tasks_per_node = given16(details->ntasks_per_node);
	request->tasks_per_gpu = given16(details->ntasks_per_tres);
	/* Its GPUs then decide how many tasks it has, whatever an update has said. */
	request->tasks *= !request->tasks_per_gpu;
	if (cores) {
		request->tasks_per_socket = given16(cores->ntasks_per_socket);
		request->tasks_per_core = given16(cores->ntasks_per_core);
		request->sockets_per_node = given16(cores->sockets_per_node);
		request->unusual |= request->tasks_per_socket || request->sockets_per_node ||
				    given16(cores->cores_per_socket);
		request->threads_per_core = given16(cores->threads_per_core);
	}
	request->memory = memory_of(job->bit_flags & JOB_MEM_SET ? details->orig_pn_min_memory : NO_VAL64);
	request->required_nodes = details->req_node_bitmap;
	/* Its bitmap also has the nodes that backfill, or we, keep it from for now. */
	request->excluded_nodes = request->own_excluded_nodes = own_exclusions(details);
	request->gres = job->gres_list_req;
	set_time(request, job->time_limit);
	if (request->time == SQ_TIME_DEFAULT)
		request->time = SQ_TIME_UNSET;
}

void sq_request_free(struct sq_request *request)
{
	bitstr_t *required = request->own_required_nodes, *excluded = request->own_excluded_nodes;
	bitstr_t *preempted = request->preempted_qos;

	xfree(request->own_account);
	xfree(request->own_qos);
	FREE_NULL_BITMAP(preempted);
	FREE_NULL_BITMAP(required);
	FREE_NULL_BITMAP(excluded);
	if (request->own_gres)
		list_destroy(request->own_gres);
}

static int collect_gres(void *item, void *into)
{
	gres_state_t *gres = item;
	gres_job_state_t *asked = gres->gres_data;
	struct collector *found = into;

	if (found->count++ < found->room)
		((struct sq_gres *) found->items)[found->count - 1] = (struct sq_gres){
			gres->gres_name, asked->type_name, asked->gres_per_job, asked->gres_per_node,
			asked->gres_per_socket, asked->gres_per_task, asked->cpus_per_gres,
			asked->mem_per_gres,
		};
	return 0;
}

size_t sq_gres_of(const struct sq_request *request, struct sq_gres *items, size_t room)
{
	struct collector found = { items, room, 0 };

	if (request->gres)
		list_for_each_ro(request->gres, collect_gres, &found);
	return found.count;
}
