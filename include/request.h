/* What reading a request and laying an update over one share. */
#pragma once

#include "private.h"

static inline uint32_t given32(uint32_t value)
{
	return value >= NO_VAL ? 0 : value;
}

static inline uint16_t given16(uint16_t value)
{
	return value >= NO_VAL16 ? 0 : value;
}

/* Slurm first tries `--prefer` in place of the constraint, so then the constraint rules no node out. */
static inline const char *binding_constraint(const char *features, const char *preferred)
{
	return is_text(preferred) ? NULL : features;
}

static inline void set_time(struct sq_request *request, uint32_t minutes)
{
	request->time = minutes == NO_VAL ? SQ_TIME_DEFAULT :
			minutes == INFINITE ? SQ_TIME_UNLIMITED : SQ_TIME_MINUTES;
	request->minutes = given32(minutes);
}

static inline bool names_gres(const job_desc_msg_t *from)
{
	return from->cpus_per_tres || from->mem_per_tres || from->tres_per_job ||
	       from->tres_per_node || from->tres_per_socket || from->tres_per_task;
}

bool is_too_long(const job_desc_msg_t *from);
const char *default_partition(char *reservation_name);
void set_account(struct sq_request *request, job_desc_msg_t *from, bool with_qos);
void set_qos_of_job(struct sq_request *request, job_record_t *job, bool as_tried);
int set_gres(struct sq_request *request, job_desc_msg_t *from, void *earlier);
int set_nodes(char *names, void **view, void **own);
