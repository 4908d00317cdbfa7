/* Changing a job's record: holding, releasing and capping it. */
#include "record.h"

#include "src/slurmctld/acct_policy.h"
#include "src/slurmctld/fed_mgr.h"
#include "src/slurmctld/job_scheduler.h"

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

static int is_listed(void *partition, void *names)
{
	return is_among(((part_record_t *) partition)->name, names);
}

static int is_unlisted(void *partition, void *names)
{
	return !is_listed(partition, names);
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
