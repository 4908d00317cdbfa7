/* What reading a job's record and changing it share. */
#pragma once

#include "private.h"

#define JOB ((job_record_t *) record)

#if !SINCE(25, 11, 0)
#define EXPEDITED_REQUEUE 0
#endif

static inline bool is_dependent(job_record_t *job)
{
	/* Slurm empties the list once it has found them met. */
	return job->details->depend_list && list_count(job->details->depend_list);
}

static inline bool orders_by_arrival(void)
{
	return !xstrcmp(slurm_conf.priority_type, "priority/basic");
}
