/* What counting a job's GPUs and its named resources share. */
#pragma once

#include "private.h"

/* A job's list has what it was given only once it runs, and under select/linear never. */
static inline bool is_allocated(const job_record_t *job)
{
	return !IS_JOB_PENDING(job) && !is_linear();
}

static inline bool takes_all_gres(const job_record_t *job)
{
	return wants_whole_nodes(job->details) && !is_linear();
}

static inline uint64_t selected_on(const gres_job_state_t *asked, uint32_t node)
{
	bool is_chosen = asked->gres_cnt_node_select && node < asked->total_node_cnt;

	return is_chosen ? asked->gres_cnt_node_select[node] : asked->gres_per_node;
}
