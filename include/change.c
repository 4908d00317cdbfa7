/* Changing a job's record: blocking it, narrowing its placement, and undoing both. */
#include "record.h"

#include "src/slurmctld/acct_policy.h"

/* Both schedulers skip a job with this reason, and leave its priority and its text alone. */
void sq_job_block(sq_job *record, const char *token)
{
	job_record_t *job = JOB;

	/* A scheduler would set this as it found the job eligible. The job's age counts from it. */
	if (!job->details->begin_time)
		job->details->begin_time = time(NULL);
	job->state_reason = FAIL_BURST_BUFFER_OP;
	sq_job_set_token(record, token);
}

void sq_job_set_token(sq_job *record, const char *token)
{
	replace_text(&JOB->state_desc, token);
	last_job_update = time(NULL);
}

void sq_job_unblock(sq_job *record)
{
	job_record_t *job = JOB;

	if (is_blocked(job))
		job->state_reason = WAIT_NO_REASON;
	if (shows_token(job))
		xfree(job->state_desc);
	last_job_update = time(NULL);
}

static void lift_hold(job_record_t *job, uint32_t priority)
{
	job->priority = job->priority ?: priority;
	job->state_reason = WAIT_NO_REASON;
	job->start_time = job->end_time = 0;
	xfree(job->state_desc);
	if (!job->priority)
		set_job_prio(job);
	last_job_update = time(NULL);
}

/* A person's hold sets direct_set_prio, and Slurm's after a failed start does not. */
bool sq_job_lift_stop(sq_job *record, uint32_t priority)
{
	job_record_t *job = JOB;
	bool is_stopped = IS_JOB_PENDING(job) && job->state_reason == WAIT_HELD && shows_token(job) &&
			  (priority || !job->direct_set_prio);

	if (is_stopped)
		lift_hold(job, priority);
	return is_stopped;
}

bool sq_job_lift_bad_constraints(sq_job *record, uint32_t priority)
{
	job_record_t *job = JOB;
	bool is_held = IS_JOB_PENDING(job) && job->state_reason == FAIL_BAD_CONSTRAINTS && !job->priority;

	if (is_held)
		lift_hold(job, priority);
	/* Backfill gives this reason, and no hold, if we rule out the very nodes that it has picked. */
	else if (IS_JOB_PENDING(job) && job->state_reason == FAIL_BAD_CONSTRAINTS)
		job->state_reason = WAIT_RESOURCES;
	return is_held;
}

static bool is_about_burst_buffers(uint32_t reason)
{
	return reason == WAIT_BURST_BUFFER_RESOURCE || reason == WAIT_BURST_BUFFER_STAGING;
}

/* For a job that we turned away without blocking it, Slurm blames burst buffers and guesses a start. */
void sq_job_restore_reason(sq_job *record, uint32_t reason)
{
	job_record_t *job = JOB;

	if (!IS_JOB_PENDING(job))
		return;
	if (is_about_burst_buffers(job->state_reason))
		job->state_reason = is_about_burst_buffers(reason) ? WAIT_RESOURCES : reason;
	if (job->start_time <= time(NULL))
		job->start_time = 0;
}

void sq_job_set_admin_comment(sq_job *record, const char *text)
{
	replace_text(&JOB->admin_comment, text);
}

void sq_job_set_max_nodes(sq_job *record, uint32_t max_nodes, bool own_is_open)
{
	JOB->details->max_nodes = max_nodes;
	JOB->bit_flags &= ~(uint64_t) JOB_IMPLICIT_MAX_NODES;
	/* Slurm aims for the maximum, and a cut must not enlarge a job. */
	if (own_is_open && max_nodes && !(JOB->bit_flags & SPREAD_JOB))
		JOB->bit_flags |= USE_MIN_NODES;
	else if (own_is_open)
		JOB->bit_flags &= ~USE_MIN_NODES;
}

/* Slurm does not save this bitmap, so a crash cannot leave our nodes in it. */
void sq_job_avoid_nodes(sq_job *record, const uint32_t *nodes, size_t count)
{
	job_details_t *details = JOB->details;

	if (!details->exc_node_bitmap)
		details->exc_node_bitmap = bit_alloc(bit_size(avail_node_bitmap));
	for (size_t index = 0; index < count; index++)
		if (nodes[index] < bit_size(details->exc_node_bitmap))
			bit_set(details->exc_node_bitmap, nodes[index]);
}

void sq_job_restore_excluded_nodes(sq_job *record)
{
	job_details_t *details = JOB->details;

	FREE_NULL_BITMAP(details->exc_node_bitmap);
	details->exc_node_bitmap = own_exclusions(details);
}

void sq_job_cut_time(sq_job *record, uint32_t minutes)
{
	job_record_t *job = JOB;

	if (job->time_limit <= minutes || !job->start_time)
		return;
	acct_policy_alter_job(job, minutes);
	job->time_limit = minutes;
	job_end_time_reset(job);
	last_job_update = time(NULL);
}

void sq_job_restore_partition(sq_job *record)
{
	job_record_t *job = JOB;

	if (IS_JOB_PENDING(job) && !job->part_ptr_list)
		job->part_ptr = find_part_record(job->partition) ?: job->part_ptr;
}
