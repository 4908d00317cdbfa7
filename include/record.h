/* What reading a job's record and changing it share. */
#pragma once

#include "private.h"

#define JOB ((job_record_t *) record)

static inline bool shows_token(const job_record_t *job)
{
	return job->state_desc && !strncmp(job->state_desc, "Quota", 5);
}

/*
 * Slurm's own burst buffer plugins give this reason with their own text, and hold the job. The
 * schedulers copy it, with no text, to other tasks of an array.
 */
static inline bool is_blocked(const job_record_t *job)
{
	return job->state_reason == FAIL_BURST_BUFFER_OP && (shows_token(job) || (!job->state_desc && job->priority));
}
