/* What a job would ask for, with an update laid over its record. */
#include "request.h"

uint32_t sq_update_fields(sq_descriptor *descriptor)
{
	job_desc_msg_t *update = (job_desc_msg_t *) descriptor;

	return (update->partition || update->account ? SQ_FIELD_PLACE : 0) |
	       (update->min_nodes < NO_VAL || update->max_nodes != NO_VAL ? SQ_FIELD_NODES : 0) |
	       (update->min_cpus != NO_VAL ? SQ_FIELD_CPUS : 0) |
	       (given16(update->pn_min_cpus) ? SQ_FIELD_CPUS_PER_NODE : 0) |
	       (update->cpus_per_task != NO_VAL16 ? SQ_FIELD_CPUS_PER_TASK : 0) |
	       (update->num_tasks != NO_VAL ? SQ_FIELD_TASKS : 0) |
	       (update->time_limit != NO_VAL || update->end_time ? SQ_FIELD_TIME : 0) |
	       (update->pn_min_memory != NO_VAL64 ? SQ_FIELD_MEMORY : 0) |
	       (update->pn_min_tmp_disk != NO_VAL ? SQ_FIELD_TMP_DISK : 0) |
	       (names_gres(update) ? SQ_FIELD_GRES : 0) |
	       (update->req_nodes ? SQ_FIELD_REQUIRED : 0) |
	       (update->exc_nodes ? SQ_FIELD_EXCLUDED : 0) |
	       (update->features || update->prefer ? SQ_FIELD_CONSTRAINT : 0) |
	       (update->reservation ? SQ_FIELD_RESERVATION : 0) |
	       (update->shared != NO_VAL16 || update->core_spec != NO_VAL16 ? SQ_FIELD_SHARING : 0) |
	       (update->ntasks_per_node != NO_VAL16 || update->ntasks_per_socket != NO_VAL16 ?
			SQ_FIELD_LAYOUT : 0);
}

static void update_counts(struct sq_request *request, job_desc_msg_t *update, uint32_t fields)
{
	if ((fields & SQ_FIELD_NODES) && update->min_nodes < NO_VAL)
		request->min_nodes = update->min_nodes;
	if ((fields & SQ_FIELD_NODES) && update->max_nodes != NO_VAL)
		request->max_nodes = given32(update->max_nodes);
	if (fields & SQ_FIELD_CPUS)
		request->min_cpus = given32(update->min_cpus);
	if (fields & SQ_FIELD_CPUS_PER_NODE)
		request->min_cpus_per_node = update->pn_min_cpus;
	/* Slurm works the total out from it, unless that is given too. */
	if ((fields & SQ_FIELD_CPUS_PER_NODE) && update->min_cpus == NO_VAL)
		request->min_cpus = MAX(request->min_cpus, update->pn_min_cpus * request->min_nodes);
	if (fields & SQ_FIELD_CPUS_PER_TASK)
		request->cpus_per_task = given16(update->cpus_per_task);
	if (fields & SQ_FIELD_TASKS)
		request->tasks = given32(update->num_tasks);
	if ((fields & SQ_FIELD_LAYOUT) && update->ntasks_per_node != NO_VAL16)
		request->tasks_per_node = given16(update->ntasks_per_node);
	if ((fields & SQ_FIELD_LAYOUT) && update->ntasks_per_socket != NO_VAL16)
		request->tasks_per_socket = given16(update->ntasks_per_socket);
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

int sq_request_of_update(sq_descriptor *descriptor, sq_job *job, uint32_t own_max_nodes,
			 uint32_t fields, struct sq_request *request)
{
	job_desc_msg_t *update = (job_desc_msg_t *) descriptor;
	job_details_t *details = ((job_record_t *) job)->details;
	int fault = 0;

	if (is_too_long(update))
		return ESLURM_PATHNAME_TOO_LONG;
	sq_request_of_job(job, request);
	if (!IS_JOB_PENDING(((job_record_t *) job)))
		return 0;
	request->max_nodes = own_max_nodes;
	update_counts(request, update, fields);
	if ((fields & SQ_FIELD_PLACE) && update->partition) {
		request->partitions = is_text(update->partition) ? update->partition :
								   default_partition(NULL);
		request->unrouted = true;
	}
	if ((fields & SQ_FIELD_PLACE) && update->account) {
		job_desc_msg_t named = { .account = is_text(update->account) ? update->account : NULL };

		set_account(request, &named, false);
	}
	if ((fields & SQ_FIELD_TIME) && update->time_limit != NO_VAL)
		set_time(request, update->time_limit);
	if (fields & SQ_FIELD_MEMORY)
		request->memory = memory_of(update->pn_min_memory);
	if (fields & SQ_FIELD_TMP_DISK)
		request->tmp_disk = given32(update->pn_min_tmp_disk);
	if (fields & SQ_FIELD_CONSTRAINT)
		request->constraint = binding_constraint(update->features ?: details->features,
							 update->prefer ?: details->prefer);
	if (fields & SQ_FIELD_RESERVATION)
		request->in_reservation = is_text(update->reservation);
	if ((fields & SQ_FIELD_SHARING) && (update->shared == JOB_SHARED_NONE || given16(update->core_spec)))
		request->exclusive = true;
	if (fields & SQ_FIELD_REQUIRED)
		fault = set_nodes(update->req_nodes, &request->required_nodes, &request->own_required_nodes);
	if (!fault && (fields & SQ_FIELD_EXCLUDED))
		fault = set_nodes(update->exc_nodes, &request->excluded_nodes, &request->own_excluded_nodes);
	if (!fault && (fields & SQ_FIELD_GRES))
		fault = update_gres(request, update, (job_record_t *) job);
	return fault;
}
