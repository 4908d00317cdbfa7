/* The parts of a submission or an update that are not its size, and our two changes to it. */
#include "private.h"

struct sq_submission sq_submission(sq_descriptor *descriptor)
{
	job_desc_msg_t *from = (job_desc_msg_t *) descriptor;
	bool recurring = from->bitflags & CRON_JOB;

	return (struct sq_submission){
		.script = from->script,
		.array = from->array_inx,
		.uid = from->user_id,
		.tasks = from->array_bitmap ? bit_set_count(from->array_bitmap) : 1,
		/* scrontab's descriptors have an offset of 0. */
		.component = from->het_job_offset == NO_VAL || recurring ? -1 : (int32_t) from->het_job_offset,
		.eligible = from->priority && !is_text(from->dependency) && !recurring &&
			    from->begin_time <= time(NULL),
		.immediate = from->immediate && from->immediate != NO_VAL16,
		.names_account = is_text(from->account),
		.names_time = from->time_limit != NO_VAL,
	};
}

bool sq_update_releases(sq_descriptor *update)
{
	return ((job_desc_msg_t *) update)->priority == INFINITE;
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

/* The last value of `name` among a job's SPANK variables, which have no terminator. */
static const char *find_variable(char **variables, uint32_t count, const char *name)
{
	size_t length = strlen(name);

	while (variables && count--) {
		const char *variable = variables[count];

		if (variable && !strncmp(variable, name, length) && variable[length] == '=')
			return variable + length + 1;
	}
	return NULL;
}

const char *sq_descriptor_variable(sq_descriptor *descriptor, const char *name)
{
	job_desc_msg_t *from = (job_desc_msg_t *) descriptor;

	return find_variable(from->spank_job_env, from->spank_job_env_size, name);
}

void sq_descriptor_set_account(sq_descriptor *descriptor, const char *account)
{
	replace_text(&((job_desc_msg_t *) descriptor)->account, account);
}

void sq_descriptor_set_minutes(sq_descriptor *descriptor, uint32_t minutes)
{
	((job_desc_msg_t *) descriptor)->time_limit = minutes;
}
