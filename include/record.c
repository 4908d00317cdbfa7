/* Reading a job's record. */
#include "record.h"

#include "src/slurmctld/job_scheduler.h"
#include "src/slurmctld/reservation.h"

sq_job *sq_find_job(uint32_t id)
{
	job_record_t *job = find_job_record(id);

	return job && job->details ? (sq_job *) job : NULL;
}

uint32_t sq_job_id(sq_job *record)
{
	return JOB->job_id;
}

/*
 * Slurm can requeue it without the delay in which we judge a requeued job. Many releases also skip
 * that for `RequeueExit` if a node fails in the epilog, and for a job whose nodes still power up.
 */
static bool comes_straight_back(job_record_t *job)
{
	bool by_exit_code = slurm_conf.requeue_exit && job->batch_flag &&
			    (job->exit_code || !IS_JOB_FINISHED(job));

	return (job->bit_flags & (CRON_JOB | EXPEDITED_REQUEUE)) || by_exit_code || IS_JOB_CONFIGURING(job);
}

static enum sq_phase phase_of(job_record_t *job)
{
	if (IS_JOB_FINISHED(job) && IS_JOB_COMPLETING(job) && comes_straight_back(job))
		return SQ_RUNNING;
	if (IS_JOB_FINISHED(job) || IS_JOB_REVOKED(job))
		return SQ_ENDED;
	return IS_JOB_PENDING(job) ? SQ_PENDING : SQ_RUNNING;
}

static enum sq_holder holder_of(job_record_t *job)
{
	if (job->priority)
		return SQ_NOT_HELD;
	switch (job->state_reason) {
	/* The reasons for which Slurm lets the owner release it. */
	case WAIT_HELD_USER:
	case WAIT_RESV_DELETED:
		return SQ_HELD_BY_USER;
	case FAIL_BAD_CONSTRAINTS:
		return SQ_HELD_FOR_CONSTRAINTS;
	default:
		return SQ_HELD_BY_ADMIN;
	}
}

static bool is_stalled(job_record_t *job)
{
	/* It has been requeued, and a node that is slow to clean up can keep it waiting for hours. */
	if (IS_JOB_COMPLETING(job))
		return true;
	switch (job->state_reason) {
	case WAIT_NO_REASON:
	case WAIT_PRIORITY:
	case WAIT_RESOURCES:
	case WAIT_NODE_NOT_AVAIL:
	case WAIT_ARRAY_TASK_LIMIT:
	case WAIT_CLEANING:
	/* These outlast their cause, which is read from the record or the partition instead. */
	case WAIT_DEPENDENCY:
	case WAIT_TIME:
	case WAIT_PART_DOWN:
	case WAIT_PART_INACTIVE:
	case WAIT_HELD:
	case WAIT_HELD_USER:
		return false;
	/* Without slurmdbd, 23.11 gives every job this reason, and backfill starts it all the same. */
	case FAIL_ACCOUNT:
		return job->priority && (accounting_enforce & ACCOUNTING_ENFORCE_ASSOCS);
	default:
		return job->priority;
	}
}

static void mix(uint64_t *hash, uint64_t value)
{
	*hash = (*hash ^ value) * 0x9e3779b97f4a7c15;
	*hash ^= *hash >> 32;
}

struct dependency_print {
	uint64_t *hash;
	struct sq_clocks clocks;
};

/* Slurm does not look at a held job's dependencies, so what they point at is part of its fingerprint. */
static int mix_dependency(void *item, void *into)
{
	depend_spec_t *dependency = item;
	struct dependency_print *print = into;
	job_record_t *other;

	mix(print->hash, dependency->depend_state);
	if (dependency->depend_state != DEPEND_NOT_FULFILLED)
		return 0;
	other = find_job_record(dependency->job_id);
	mix(print->hash, other ? other->job_state : NO_VAL);
	if (other && dependency->depend_time && !IS_JOB_PENDING(other))
		mix(print->hash, print->clocks.now);
	else if (!other || other->array_job_id || dependency->depend_type == SLURM_DEPEND_BURST_BUFFER)
		mix(print->hash, print->clocks.last_event);
	return 0;
}

uint32_t sq_fingerprint(sq_job *record, struct sq_clocks clocks)
{
	job_record_t *job = JOB;
	enum sq_phase phase = phase_of(job);
	uint64_t hash = 1;

	mix(&hash, (uint64_t) job->restart_cnt << 16 | (job->job_state & JOB_STATE_BASE) << 8 | phase);
	if (phase == SQ_ENDED)
		return hash;
	mix(&hash, (uintptr_t) job->admin_comment);
	if (job->array_recs)
		mix(&hash, (uint64_t) job->array_recs->task_cnt << 32 | job->array_recs->max_run_tasks);
	if (phase == SQ_RUNNING) {
		mix(&hash, (uint64_t) job->total_cpus << 32 | job->node_cnt);
		mix(&hash, job->end_time - clocks.draining);
		mix(&hash, comes_straight_back(job));
		return hash;
	}
	mix(&hash, is_stalled(job));
	mix(&hash, job->priority ? 0 : 1 + 2 * job->state_reason + !job->state_desc);
	mix(&hash, job->details->submit_time);
	mix(&hash, job->details->begin_time > clocks.now ? job->details->begin_time : 0);
	if (is_dependent(job)) {
		struct dependency_print print = { &hash, clocks };

		mix(&hash, 1);
		if (!job->priority)
			list_for_each_ro(job->details->depend_list, mix_dependency, &print);
	}
	return hash;
}

struct dependency_counts {
	int open, failed;
	bool any_will_do;
};

static int count_dependency(void *item, void *into)
{
	depend_spec_t *dependency = item;
	struct dependency_counts *counts = into;

	counts->open += dependency->depend_state != DEPEND_FAILED;
	counts->failed += dependency->depend_state == DEPEND_FAILED;
	counts->any_will_do |= dependency->depend_flags & SLURM_FLAGS_OR;
	return 0;
}

static enum sq_dependency dependency_of(job_record_t *job)
{
	struct dependency_counts counts = { 0 };

	if (!is_dependent(job))
		return SQ_DEPENDENCY_MET;
	list_for_each_ro(job->details->depend_list, count_dependency, &counts);
	return (counts.any_will_do ? !counts.open : counts.failed) ? SQ_DEPENDENCY_FAILED :
								     SQ_DEPENDENCY_OPEN;
}

uint64_t sq_job_name_key(sq_job *record)
{
	uint64_t hash = JOB->user_id;

	for (const char *letter = JOB->name; letter && *letter; letter++)
		mix(&hash, *letter);
	return hash;
}

static int is_binding_singleton(void *item, void *unused)
{
	depend_spec_t *dependency = item;

	return dependency->depend_type == SLURM_DEPEND_SINGLETON &&
	       dependency->depend_state == DEPEND_NOT_FULFILLED &&
	       !(dependency->depend_flags & SLURM_FLAGS_OR);
}

bool sq_job_awaits_namesakes(sq_job *record)
{
	return is_dependent(JOB) && list_find_first(JOB->details->depend_list, is_binding_singleton, NULL);
}

/* Slurm stops counting a running task against its array's throttle once the task has been resized. */
static bool has_left_throttle(job_record_t *job)
{
	return phase_of(job) == SQ_RUNNING && !(job->bit_flags & JOB_WAS_RUNNING);
}

struct sq_record sq_record(sq_job *record, int64_t now)
{
	job_record_t *job = JOB;
	job_array_struct_t *array = job->array_recs;

	return (struct sq_record){
		.uid = job->user_id,
		.restarts = job->restart_cnt,
		.phase = phase_of(job),
		.holder = holder_of(job),
		.dependency = dependency_of(job),
		.stalled = is_stalled(job),
		.submitted = job->details->submit_time,
		.begin = job->details->begin_time,
		.seconds_left = job->end_time - (IS_JOB_SUSPENDED(job) ? job->suspend_time : now),
		.staging_failed = job->state_reason == FAIL_BURST_BUFFER_OP,
		.has_time_limit = job->time_limit != INFINITE,
		.has_throttle = array,
		.comes_straight_back = comes_straight_back(job),
		.is_resized_task = job->array_job_id && job->resize_time,
		.needs_reservation = job->resv_ptr ? !(job->resv_ptr->flags & RESERVE_FLAG_NO_HOLD_JOBS) :
						     job->state_reason == WAIT_RESV_DELETED,
		.array_id = has_left_throttle(job) ? 0 : job->array_job_id,
		.array_tasks = array ? array->task_cnt : 0,
		.throttle = array ? array->max_run_tasks : 0,
		.leader = job->het_job_id,
		.max_nodes = max_nodes_of(job),
		.cpus = job->total_cpus,
		.fixed_priority = job->direct_set_prio || orders_by_arrival() ? job->priority : 0,
		.admin_comment = job->admin_comment,
		.hold_text = job->state_reason == WAIT_HELD ? job->state_desc : NULL,
	};
}

const char *sq_job_variable(sq_job *record, const char *name)
{
	return find_variable(JOB->spank_job_env, JOB->spank_job_env_size, name);
}

/* Slurm asks this only after the hook. */
bool sq_may_update(sq_job *record, uint32_t uid)
{
	return uid == JOB->user_id || validate_operator(uid) ||
	       assoc_mgr_is_user_acct_coord(acct_db_conn, uid, JOB->account UNLOCKED);
}
