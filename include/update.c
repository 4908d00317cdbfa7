/* What a job would ask for, with an update laid over its record. */
#include "request.h"

bool sq_update_moves(sq_descriptor *descriptor)
{
	job_desc_msg_t *update = (job_desc_msg_t *) descriptor;

	return update->account || update->qos || update->reservation;
}

bool sq_update_resizes(sq_descriptor *descriptor)
{
	job_desc_msg_t *update = (job_desc_msg_t *) descriptor;

	return update->partition || sq_update_moves(descriptor) || update->licenses ||
	       update->min_nodes < NO_VAL || update->max_nodes != NO_VAL || update->min_cpus != NO_VAL ||
	       given16(update->pn_min_cpus) || update->cpus_per_task != NO_VAL16 ||
	       update->num_tasks != NO_VAL || update->ntasks_per_node != NO_VAL16 ||
	       update->time_limit != NO_VAL || update->end_time || update->pn_min_memory != NO_VAL64 ||
	       update->pn_min_tmp_disk != NO_VAL || names_gres(update) || update->req_nodes ||
	       update->exc_nodes || update->features || update->prefer || update->shared != NO_VAL16 ||
	       update->core_spec != NO_VAL16 || update->threads_per_core != NO_VAL16 ||
	       update->sockets_per_node != NO_VAL16 || update->cores_per_socket != NO_VAL16 ||
	       update->ntasks_per_socket != NO_VAL16 || update->ntasks_per_tres != NO_VAL16;
}

static void update_counts(struct sq_request *request, job_desc_msg_t *update)
{
	if (update->min_nodes < NO_VAL)
		request->min_nodes = update->min_nodes;
	if (update->max_nodes != NO_VAL)
		request->max_nodes = given32(update->max_nodes);
	if (given16(update->pn_min_cpus))
		request->min_cpus_per_node = update->pn_min_cpus;
	if (update->cpus_per_task != NO_VAL16)
		request->cpus_per_task = given16(update->cpus_per_task);
	if (update->num_tasks != NO_VAL)
		request->tasks = given32(update->num_tasks);
	if (update->ntasks_per_node != NO_VAL16)
		request->tasks_per_node = given16(update->ntasks_per_node);
	if (update->threads_per_core != NO_VAL16)
		request->threads_per_core = given16(update->threads_per_core);
	if (update->min_cpus != NO_VAL)
		request->min_cpus = given32(update->min_cpus);
}

/* Up to 22.05 an update adds to the parsed GRES; later it replaces an option and all are parsed again. */
static int update_gres(struct sq_request *request, job_desc_msg_t *update, job_record_t *job)
{
#if SINCE(23, 2, 0)
	job_desc_msg_t merged = {
		.cpus_per_tres = update->cpus_per_tres ?: job->cpus_per_tres,
		.mem_per_tres = update->mem_per_tres ?: job->mem_per_tres,
		.tres_per_job = update->tres_per_job ?: job->tres_per_job,
		.tres_per_node = update->tres_per_node ?: job->tres_per_node,
		.tres_per_socket = update->tres_per_socket ?: job->tres_per_socket,
		.tres_per_task = update->tres_per_task ?: job->tres_per_task,
	};

	return set_gres(request, &merged, NULL);
#else
	return set_gres(request, update, job->gres_list_req);
#endif
}

int sq_request_of_update(sq_descriptor *descriptor, sq_job *job, struct sq_request *request)
{
	job_desc_msg_t *update = (job_desc_msg_t *) descriptor;
	job_details_t *details = ((job_record_t *) job)->details;
	int fault = 0;

	if (is_too_long(update))
		return ESLURM_PATHNAME_TOO_LONG;
	sq_request_of_job(job, false, request);
	update_counts(request, update);
	if (update->partition) {
		request->partitions = is_text(update->partition) ? update->partition :
								   default_partition(NULL);
		request->unrouted = true;
	}
	if (update->account || update->qos) {
		char *account = update->account ?: ((job_record_t *) job)->account;
		job_desc_msg_t named = { .account = is_text(account) ? account : NULL, .qos = update->qos };

		set_account(request, &named, update->qos);
	}
	if (update->time_limit != NO_VAL)
		set_time(request, update->time_limit);
	if (update->pn_min_memory != NO_VAL64)
		request->memory = memory_of(update->pn_min_memory);
	if (update->pn_min_tmp_disk != NO_VAL)
		request->tmp_disk = given32(update->pn_min_tmp_disk);
	if (update->features || update->prefer)
		request->constraint = binding_constraint(update->features ?: details->features,
							 update->prefer ?: details->prefer);
	request->reservation = update->reservation ?: request->reservation;
	request->licenses = update->licenses ?: request->licenses;
	if (update->shared == JOB_SHARED_NONE || given16(update->core_spec))
		request->exclusive = true;
	if (update->req_nodes)
		fault = set_nodes(update->req_nodes, &request->required_nodes, &request->own_required_nodes);
	if (!fault && update->exc_nodes) {
		bitstr_t *earlier = request->own_excluded_nodes;

		FREE_NULL_BITMAP(earlier);
		fault = set_nodes(update->exc_nodes, &request->excluded_nodes, &request->own_excluded_nodes);
	}
	if (!fault && names_gres(update))
		fault = update_gres(request, update, (job_record_t *) job);
	return fault;
}
