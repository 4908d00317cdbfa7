/* Undoing the holds and throttles of release 0.1.0. */
#include "record.h"

#include "src/slurmctld/acct_policy.h"
#include "src/slurmctld/fed_mgr.h"

/* Its age counts from when it could have started but for us. */
static void restore_age(job_record_t *job)
{
	job_details_t *details = job->details;

	if (is_text(details->dependency) || details->begin_time > time(NULL))
		return;
	details->begin_time = MAX(details->begin_time, details->submit_time);
	acct_policy_handle_accrue_time(job, false);
	if (details->accrue_time)
		details->accrue_time = MIN(details->accrue_time, details->begin_time);
}

void sq_job_lift_hold(sq_job *record, enum sq_holder left_to, uint32_t priority, bool needed_reservation)
{
	job_record_t *job = JOB;

	/* Someone has released it since, or the site's burst buffer plugin holds it. */
	if (job->priority || job->state_reason == FAIL_BURST_BUFFER_OP)
		return;
	/* The hold was a user's only at submission, so this one is from `scontrol requeuehold`. */
	if (job->state_reason == WAIT_HELD_USER && job->restart_cnt && left_to == SQ_NOT_HELD)
		left_to = SQ_HELD_BY_USER;
	last_job_update = time(NULL);
	xfree(job->state_desc);
	/* Slurm holds the jobs of a reservation that ends, but took this one to be held already. */
	if (needed_reservation && !job->resv_ptr && IS_JOB_PENDING(job) && left_to != SQ_HELD_BY_ADMIN) {
		job->state_reason = WAIT_RESV_DELETED;
	} else if (left_to != SQ_NOT_HELD) {
		job->state_reason = left_to == SQ_HELD_BY_USER ? WAIT_HELD_USER : WAIT_HELD;
	} else {
		job->direct_set_prio = priority && xstrcmp(slurm_conf.priority_type, "priority/basic");
		job->priority = MAX(priority, 1);
		job->state_reason = WAIT_NO_REASON;
		if (!IS_JOB_PENDING(job))
			return;
		restore_age(job);
		if (!priority)
			set_job_prio(job);
		fed_mgr_job_requeue(job);
	}
}

void sq_job_set_throttle(sq_job *record, uint32_t throttle)
{
	if (JOB->array_recs)
		JOB->array_recs->max_run_tasks = throttle;
}
