/*
 * Reading a job's record. Slurm calls a burst buffer plugin from inside walks of its lists, so
 * nothing here may lock one.
 */
#include "record.h"

sq_job *sq_find_job(uint32_t id)
{
	job_record_t *job = find_job_record(id);

	return job && job->details ? (sq_job *) job : NULL;
}

uint32_t sq_job_id(sq_job *record)
{
	return JOB->job_id;
}

static enum sq_phase phase_of(job_record_t *job)
{
	if (IS_JOB_FINISHED(job) || IS_JOB_REVOKED(job))
		return SQ_ENDED;
	return IS_JOB_PENDING(job) ? SQ_PENDING : IS_JOB_SUSPENDED(job) ? SQ_SUSPENDED : SQ_RUNNING;
}

static bool is_stalled(job_record_t *job)
{
	switch (job->state_reason) {
	case WAIT_NO_REASON:
	case WAIT_PRIORITY:
	case WAIT_RESOURCES:
	case WAIT_NODE_NOT_AVAIL:
	/* These outlast their cause, which is read from the record instead. */
	case WAIT_ARRAY_TASK_LIMIT:
	case WAIT_CLEANING:
	case WAIT_DEPENDENCY:
	case WAIT_PART_DOWN:
	case WAIT_PART_INACTIVE:
	case WAIT_TIME:
		return false;
	case FAIL_BURST_BUFFER_OP:
		return !is_blocked(job);
	case WAIT_BURST_BUFFER_RESOURCE:
	case WAIT_BURST_BUFFER_STAGING:
		return is_text(job->burst_buffer);
	/* Without slurmdbd, 23.11 and 24.05 give every job this reason, and backfill starts it all the same. */
	case FAIL_ACCOUNT:
		return accounting_enforce & ACCOUNTING_ENFORCE_ASSOCS;
	default:
		return true;
	}
}

static uint32_t tasks_of(job_record_t *job)
{
	return job->array_recs ? MAX(job->array_recs->task_cnt, 1) : 1;
}

static uint32_t startable_of(job_record_t *job)
{
	job_record_t *head = job->array_recs || !job->array_job_id ? job : find_job_record(job->array_job_id);
	job_array_struct_t *array = head ? head->array_recs : NULL;

	if (!array || !array->max_run_tasks)
		return tasks_of(job);
	return MIN(tasks_of(job), array->max_run_tasks - MIN(array->tot_run_tasks, array->max_run_tasks));
}

static enum sq_wait wait_of(job_record_t *job, time_t now)
{
	slurmctld_resv_t *reservation = job->resv_ptr;
	part_record_t *only = job->part_ptr_list ? NULL : job->part_ptr;

	if (!job->priority)
		return SQ_HELD;
	/* Slurm drops the text of a dependency once it has found it met. */
	if (is_text(job->details->dependency) || job->details->begin_time > now || IS_JOB_COMPLETING(job) ||
	    !startable_of(job) || (only && !(only->state_up & PARTITION_SCHED)) ||
	    (reservation && reservation->start_time > now && !(reservation->flags & RESERVE_FLAG_FLEX)))
		return SQ_DEFERRED;
	return is_stalled(job) ? SQ_STALLED : SQ_READY;
}

/* Backfill clears every start time as a cycle begins. */
static time_t last_cycle_for(job_record_t *job, time_t now)
{
	if (slurmctld_diag_stats.bf_active)
		return 0;
	return job->state_reason == WAIT_NODE_NOT_AVAIL ? now + 1 : slurmctld_diag_stats.bf_when_last_cycle;
}

static uint32_t digest_of(const job_record_t *job)
{
	uint64_t hash = 1;

	mix(&hash, (uint64_t) job->job_state << 32 | job->priority);
	mix(&hash, job->state_reason);
	mix(&hash, (uintptr_t) job->state_desc);
	return hash | 1;
}

void sq_job_digests(const uint32_t *ids, uint32_t *digests, size_t count)
{
	job_record_t *jobs[count + 1];

	for (size_t index = 0; index < count; index++)
		jobs[index] = find_job_record(ids[index]);
	for (size_t index = 0; index < count; index++)
		digests[index] = jobs[index] ? digest_of(jobs[index]) : 0;
}

/* By real reads, as a processor drops the hints that it has no room for. */
static void prefetch(const void *start, size_t size)
{
	for (size_t offset = 0; start && offset < size; offset += 64)
		(void) ((const volatile char *) start)[offset];
}

void sq_prefetch_jobs(const uint32_t *ids, size_t count)
{
	job_record_t *jobs[count + 1];
	size_t found = 0;

	for (size_t index = 0; index < count; index++)
		found += (jobs[found] = find_job_record(ids[index])) != NULL;
	for (size_t index = 0; index < found; index++)
		prefetch(jobs[index], sizeof(job_record_t));
	for (size_t index = 0; index < found; index++) {
		prefetch(jobs[index]->details, sizeof(job_details_t));
		prefetch(jobs[index]->account, 1);
		prefetch(jobs[index]->partition, 1);
		prefetch(jobs[index]->state_desc, 1);
	}
	for (size_t index = 0; index < found; index++)
		prefetch(jobs[index]->details ? jobs[index]->details->mc_ptr : NULL, 1);
}

struct sq_record sq_record(sq_job *record, int64_t now)
{
	job_record_t *job = JOB;
	struct sq_record out = {
		.id = job->job_id,
		.restarts = job->restart_cnt,
		.phase = phase_of(job),
		.blocked = is_blocked(job),
		.digest = digest_of(job),
		.token = shows_token(job) ? job->state_desc : NULL,
		.admin_comment = job->admin_comment,
		.has_alternatives = QOS_LIST(job) || job->resv_list || (job->bit_flags & JOB_MAGNETIC),
		.tries_preferred = job->details->prefer && job->details->features_use == job->details->prefer,
		.partition = job->part_ptr ? job->part_ptr->name : NULL,
		.has_partition_list = job->part_ptr_list,
		.has_time_limit = job->time_limit != INFINITE,
		.is_batch = job->batch_flag,
		.tier = job->part_ptr ? job->part_ptr->priority_tier : 0,
		/* A new job has no priority yet, and goes last until it has. */
		.priority = job->priority == NO_VAL ? 1 : job->priority,
		.reason = job->state_reason,
		.array_id = job->array_job_id,
		.array_task = job->array_task_id,
		.leader = job->het_job_id,
		.max_nodes = max_nodes_of(job),
		.cpus = job->total_cpus,
		.nodes = job->node_cnt,
		.tmp_disk = job->details->pn_min_tmp_disk == NO_VAL ? 0 : job->details->pn_min_tmp_disk,
		.end = job->end_time,
		.suspended = job->suspend_time,
	};

	if (out.phase == SQ_PENDING) {
		out.wait = wait_of(job, now);
		out.tasks = tasks_of(job);
		out.startable = startable_of(job);
		out.planned_start = job->start_time > now ? job->start_time : 0;
		out.last_cycle = last_cycle_for(job, now);
		if (job->details->preempt_start_time)
			out.preempts_until = job->details->preempt_start_time + slurm_conf.kill_wait +
					     slurm_conf.msg_timeout;
		out.is_dormant = (out.wait == SQ_HELD || (out.wait == SQ_READY && out.blocked)) &&
				 !job->array_job_id && !job->het_job_id && !is_text(job->resv_name);
	}
	out.is_dormant |= out.phase == SQ_ENDED;
	return out;
}

/* Slurm asks this only after the hook. */
bool sq_may_update(sq_job *record, uint32_t uid)
{
	return uid == JOB->user_id || validate_operator(uid) ||
	       assoc_mgr_is_user_acct_coord(acct_db_conn, uid, JOB->account UNLOCKED);
}
