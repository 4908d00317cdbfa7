/* A job's record: reading its state, and holding, releasing and capping it. */
#include "private.h"

#include "src/slurmctld/acct_policy.h"
#include "src/slurmctld/fed_mgr.h"
#include "src/slurmctld/job_scheduler.h"
#include "src/slurmctld/reservation.h"

#define JOB ((job_record_t *) record)

sq_job *sq_find_job(uint32_t id)
{
	job_record_t *job = find_job_record(id);

	return job && job->details ? (sq_job *) job : NULL;
}

uint32_t sq_job_id(sq_job *record)
{
	return JOB->job_id;
}

#if !SINCE(25, 11, 0)
#define EXPEDITED_REQUEUE 0
#endif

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
	/* The reasons for which Slurm lets the owner set the job going again. */
	return job->state_reason == WAIT_HELD_USER || job->state_reason == WAIT_RESV_DELETED ||
			       job->state_reason == FAIL_BAD_CONSTRAINTS ?
		       SQ_HELD_BY_USER :
		       SQ_HELD_BY_ADMIN;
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

static bool is_dependent(job_record_t *job)
{
	/* Slurm empties the list once it has found them met. */
	return job->details->depend_list && list_count(job->details->depend_list);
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

/*
 * When backfill resumes after a pause, it puts each job back in the partition that it had queued it
 * for. Before 24.05 it sees that a job has left only if the job is held or has a list of partitions.
 */
static bool backfill_may_undo_a_move(void)
{
	return !SINCE(24, 5, 0) && slurmctld_diag_stats.bf_active;
}

/*
 * In every version it starts a component in the partition and reservation, and for the time, that
 * it noted earlier in the cycle. Only a hold stops that.
 */
bool sq_backfill_may_undo_narrowing(sq_job *record)
{
	return JOB->het_job_id && slurmctld_diag_stats.bf_active;
}

bool sq_backfill_may_undo_update(sq_job *record, uint32_t fields)
{
	return (fields && sq_backfill_may_undo_narrowing(record)) ||
	       ((fields & SQ_FIELD_PLACE) && backfill_may_undo_a_move());
}

static bool orders_by_arrival(void)
{
	return !xstrcmp(slurm_conf.priority_type, "priority/basic");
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

static void set_priority(job_record_t *job, uint32_t priority)
{
	job->priority = priority;
	forget_partition_priorities(job);
}

/* As an administrator's hold, which the owner cannot lift and under which Slurm keeps our text. */
void sq_job_hold(sq_job *record, const char *text)
{
	job_record_t *job = JOB;

	if (job->priority) {
		acct_policy_remove_accrue_time(job, false);
		fed_mgr_job_revoke_sibs(job);
	}
	set_priority(job, 0);
	job->direct_set_prio = 1;
	job->state_reason = WAIT_HELD;
	replace_text(&job->state_desc, text);
	last_job_update = time(NULL);
}

uint32_t sq_job_take_place(sq_job *record)
{
	uint32_t place;

	if (!orders_by_arrival())
		return 0;
	JOB->direct_set_prio = 0;
	set_job_prio(JOB);
	place = JOB->priority;
	JOB->direct_set_prio = 1;
	JOB->priority = 0;
	return place;
}

/* Its age counts from when it could have started but for us. */
static void restore_age(job_record_t *job)
{
	job_details_t *details = job->details;

	if (is_dependent(job) || details->begin_time > time(NULL))
		return;
	details->begin_time = MAX(details->begin_time, details->submit_time);
	acct_policy_handle_accrue_time(job, false);
	if (details->accrue_time)
		details->accrue_time = MIN(details->accrue_time, details->begin_time);
}

void sq_job_release(sq_job *record, enum sq_holder left_to, uint32_t priority, bool needed_reservation)
{
	job_record_t *job = JOB;

	last_job_update = time(NULL);
	/* Slurm holds the jobs of a reservation that ends, but takes ours to be held already. */
	if (needed_reservation && !job->resv_ptr && IS_JOB_PENDING(job) && left_to != SQ_HELD_BY_ADMIN) {
		job->state_reason = WAIT_RESV_DELETED;
		xfree(job->state_desc);
		return;
	}
	if (left_to != SQ_NOT_HELD) {
		/* A job that was cancelled while held comes back under this reason if it is requeued. */
		if (IS_JOB_PENDING(job) || job->state_reason == WAIT_HELD) {
			job->state_reason = left_to == SQ_HELD_BY_USER ? WAIT_HELD_USER : WAIT_HELD;
			xfree(job->state_desc);
		}
		return;
	}
	job->direct_set_prio = priority && !orders_by_arrival();
	set_priority(job, MAX(priority, 1));
	/* A job that was cancelled while we held it only needs to come back unheld if it is requeued. */
	if (!IS_JOB_PENDING(job))
		return;
	job->state_reason = WAIT_NO_REASON;
	xfree(job->state_desc);
	restore_age(job);
	if (!priority)
		set_job_prio(job);
	fed_mgr_job_requeue(job);
}

void sq_job_set_admin_comment(sq_job *record, const char *text)
{
	replace_text(&JOB->admin_comment, text);
	last_job_update = time(NULL);
}

void sq_job_set_max_nodes(sq_job *record, uint32_t max_nodes, bool own_was_open)
{
	JOB->details->max_nodes = max_nodes;
	JOB->bit_flags &= ~(uint64_t) JOB_IMPLICIT_MAX_NODES;
	/* Slurm aims for the maximum, and a cap must not enlarge a job. */
	if (own_was_open && max_nodes && !(JOB->bit_flags & SPREAD_JOB))
		JOB->bit_flags |= USE_MIN_NODES;
	else if (own_was_open)
		JOB->bit_flags &= ~USE_MIN_NODES;
	last_job_update = time(NULL);
}

void sq_job_set_throttle(sq_job *record, uint32_t throttle)
{
	if (JOB->array_recs)
		JOB->array_recs->max_run_tasks = throttle;
	last_job_update = time(NULL);
}

static int count_running_task(void *item, void *array)
{
	job_record_t *task = item, *head = array;

	if (task->array_job_id == head->array_job_id && (task->bit_flags & JOB_WAS_RUNNING))
		head->array_recs->tot_run_tasks++;
	return 0;
}

/*
 * A restart or a reconfigure counts a resized task against its array's throttle again, and its
 * end does not take it off. Under a cap of one, no other task would ever start.
 */
void sq_job_recount_array(sq_job *record)
{
	job_record_t *head = find_job_record(JOB->array_job_id);

	if (!head || !head->array_recs || !head->array_recs->tot_run_tasks)
		return;
	head->array_recs->tot_run_tasks = 0;
	list_for_each_ro(job_list, count_running_task, head);
	last_job_update = time(NULL);
}

static int is_unlisted(void *partition, void *names)
{
	const char *wanted = ((part_record_t *) partition)->name;

	for (const char *name = names; *name; name += *name == ',') {
		size_t length = strcspn(name, ",");

		if (length == strlen(wanted) && !strncmp(name, wanted, length))
			return 0;
		name += length;
	}
	return 1;
}

static int is_listed(void *partition, void *names)
{
	return !is_unlisted(partition, names);
}

void sq_job_keep_partitions(sq_job *record, const char *names)
{
	job_record_t *job = JOB;

	if (!job->part_ptr_list || !list_find_first(job->part_ptr_list, is_listed, (void *) names))
		return;
	/* Slurm's own limits count the job in the QOS of each of its partitions. */
	acct_policy_remove_job_submit(job UNLOCKED);
	acct_policy_remove_accrue_time(job, false);
	list_delete_all(job->part_ptr_list, is_unlisted, (void *) names);
	job->part_ptr = list_peek(job->part_ptr_list);
	if (list_count(job->part_ptr_list) == 1 && !backfill_may_undo_a_move())
		FREE_NULL_LIST(job->part_ptr_list);
	replace_text(&job->partition, names);
	forget_partition_priorities(job);
	acct_policy_add_job_submit(job UNLOCKED);
	last_job_update = time(NULL);
}

/* As a release does after `RequeueExitHold`, or jobs that depend on it would take it to have failed. */
void sq_job_forget_exit(sq_job *record)
{
#if SINCE(24, 5, 0)
	job_state_unset_flag(JOB, JOB_SPECIAL_EXIT);
#else
	JOB->job_state &= ~JOB_SPECIAL_EXIT;
#endif
	JOB->exit_code = 0;
}

void sq_job_set_begin(sq_job *record, int64_t begin)
{
	JOB->details->begin_time = begin;
}

/*
 * Under the read lock, as the job's room may go to another before anyone has the write lock.
 * Whoever else changes these members is locked out, and readers see the old value or the new.
 */
void sq_job_delay_requeue(sq_job *record)
{
	if (JOB->details->begin_time > time(NULL))
		__atomic_store_n(&JOB->details->begin_time, 0, __ATOMIC_RELAXED);
	__atomic_fetch_and(&JOB->bit_flags, ~(uint64_t) EXPEDITED_REQUEUE, __ATOMIC_RELAXED);
}

void sq_job_test_dependency(sq_job *record)
{
	job_record_t *job = JOB;
	int result = test_job_dependency(job, NULL);

	if (result == FAIL_DEPEND)
		handle_invalid_dependency(job);
	else if (result == NO_DEPEND)
		job->details->begin_time = MAX(job->details->begin_time, time(NULL));
	if (result == FAIL_DEPEND || result == NO_DEPEND)
		last_job_update = time(NULL);
}
