/* The parts of a submission or an update that are not its size, and our changes to one. */
#include "private.h"

/* In alloc_sid, which an update uses only to say who holds. */
#define SWALLOWED_RELEASE 0x71756f74

struct sq_submission sq_submission(sq_descriptor *descriptor)
{
	job_desc_msg_t *from = (job_desc_msg_t *) descriptor;
	bool recurring = from->bitflags & CRON_JOB;

	return (struct sq_submission){
		.script = from->script,
		.array = from->array_inx,
		.admin_comment = from->admin_comment,
		.uid = from->user_id,
		.job_id = DESCRIPTOR_JOB_ID(from) == NO_VAL ? 0 : DESCRIPTOR_JOB_ID(from),
		.component = from->het_job_offset == NO_VAL ? -1 : (int32_t) from->het_job_offset,
		.priority = from->priority >= NO_VAL ? 0 : from->priority,
		.begin = recurring ? MAX(from->begin_time, time(NULL) + 1) : from->begin_time,
		.held = from->priority == 0,
		.dependent = from->dependency && from->dependency[0],
		.immediate = from->immediate && from->immediate != NO_VAL16,
		.recurring = recurring,
		.names_account = from->account && from->account[0],
	};
}

/*
 * The fields that bear on an allocation and that sq_request_of_update does not lay over the record.
 * Without slurmdbd, Slurm changes the partition and silently keeps the account.
 */
static bool is_unforeseeable(const job_desc_msg_t *update)
{
#if SINCE(23, 2, 0)
	if (update->job_size_str)
		return true;
#endif
	return update->sockets_per_node != NO_VAL16 || update->cores_per_socket != NO_VAL16 ||
	       update->threads_per_core != NO_VAL16 || update->ntasks_per_tres != NO_VAL16 ||
	       update->contiguous != NO_VAL16 || update->core_spec != NO_VAL16 || update->qos ||
	       update->prefer || (update->partition && update->account);
}

/* Slurm passes one descriptor for every record of an array, so this undoes our edit for the last. */
struct sq_update sq_update(sq_descriptor *descriptor)
{
	job_desc_msg_t *update = (job_desc_msg_t *) descriptor;
	struct sq_update out = {
		.admin_comment = update->admin_comment,
		.sets_throttle = update->array_inx && strtoll(update->array_inx, NULL, 10) >= 0,
		.sets_begin = update->begin_time,
		.leaves_reservation = update->reservation && !update->reservation[0],
		.unforeseeable = is_unforeseeable(update),
	};

	if (update->alloc_sid == SWALLOWED_RELEASE) {
		update->alloc_sid = NO_VAL;
		update->priority = INFINITE;
	}
	if (update->priority == INFINITE)
		out.hold = SQ_HOLD_RELEASE;
	else if (update->priority == 0)
		out.hold = update->alloc_sid == ALLOC_SID_USER_HOLD ? SQ_HOLD_AS_USER : SQ_HOLD_AS_CALLER;
	return out;
}

void sq_update_swallow_release(sq_descriptor *descriptor)
{
	job_desc_msg_t *update = (job_desc_msg_t *) descriptor;

	update->alloc_sid = SWALLOWED_RELEASE;
	update->priority = NO_VAL;
}

/*
 * Under priority/basic Slurm answers a new nice value by giving the job a priority, held or not.
 * Applied first, the value is not new.
 */
bool sq_update_apply_nice(sq_descriptor *descriptor, sq_job *record, bool by_operator)
{
	uint32_t nice = ((job_desc_msg_t *) descriptor)->nice;
	job_details_t *details = ((job_record_t *) record)->details;

	if (nice == NO_VAL || nice == details->nice || (nice < NICE_OFFSET && !by_operator))
		return false;
	details->nice = nice;
	return true;
}

/* How much longer an update lets a running job run. */
int64_t sq_update_extra_seconds(sq_descriptor *descriptor, sq_job *record)
{
	const int64_t year = 365 * 24 * 60;
	job_desc_msg_t *update = (job_desc_msg_t *) descriptor;
	job_record_t *job = (job_record_t *) record;

	if (update->end_time)
		return update->end_time - job->end_time;
	if (update->time_limit == NO_VAL)
		return 0;
	return 60 * ((update->time_limit == INFINITE ? year : update->time_limit) -
		     (job->time_limit == INFINITE ? year : job->time_limit));
}

uint32_t sq_update_merges_into(sq_descriptor *descriptor, sq_job *record)
{
	job_record_t *job = (job_record_t *) record;
	bool gives_up_nodes = IS_JOB_RUNNING(job) && !((job_desc_msg_t *) descriptor)->min_nodes;

	return gives_up_nodes ? job->details->expanding_jobid : 0;
}

const char *sq_descriptor_variable(sq_descriptor *descriptor, const char *name)
{
	job_desc_msg_t *from = (job_desc_msg_t *) descriptor;

	return find_variable(from->spank_job_env, from->spank_job_env_size, name);
}

void sq_descriptor_add_variable(sq_descriptor *descriptor, const char *name, uint64_t value)
{
	job_desc_msg_t *to = (job_desc_msg_t *) descriptor;

	xrecalloc(to->spank_job_env, to->spank_job_env_size + 2, sizeof(char *));
	to->spank_job_env[to->spank_job_env_size++] = xstrdup_printf("%s=%" PRIu64, name, value);
}

void sq_descriptor_hold(sq_descriptor *descriptor)
{
	((job_desc_msg_t *) descriptor)->priority = 0;
}

uint32_t sq_descriptor_cap_nodes(sq_descriptor *descriptor, uint32_t cap)
{
	job_desc_msg_t *to = (job_desc_msg_t *) descriptor;
	uint32_t own = to->max_nodes == NO_VAL ? 0 : to->max_nodes;

	/* Slurm aims for the maximum, and a cap must not enlarge a job. */
	if (!own && !(to->bitflags & SPREAD_JOB))
		to->bitflags |= USE_MIN_NODES;
	to->max_nodes = cap;
	return own;
}

void sq_descriptor_set(sq_descriptor *descriptor, enum sq_text field, const char *text)
{
	job_desc_msg_t *to = (job_desc_msg_t *) descriptor;
	char **fields[] = { [SQ_TEXT_ACCOUNT] = &to->account,
			    [SQ_TEXT_ADMIN_COMMENT] = &to->admin_comment,
			    [SQ_TEXT_ARRAY] = &to->array_inx,
			    [SQ_TEXT_PARTITIONS] = &to->partition };
	char *copy = xstrdup(text);

	xfree(*fields[field]);
	*fields[field] = copy;
}
