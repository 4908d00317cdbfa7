/* Slurm's private headers, and the names that differ between its versions. */
#ifndef SQ_PRIVATE_H
#define SQ_PRIVATE_H

#include <slurm/slurm.h>

#include "shim.h"

#define SINCE(major, minor, micro) (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(major, minor, micro))

#if !SINCE(22, 5, 0)
#error "slurm-quota needs Slurm 22.05 or later"
#endif

#include "src/common/assoc_mgr.h"
#include "src/common/bitstring.h"
#include "src/common/job_resources.h"
#include "src/common/list.h"
#include "src/common/log.h"
#include "src/common/node_conf.h"
#include "src/common/read_config.h"
#include "src/common/slurm_protocol_api.h"
#include "src/common/xmalloc.h"
#include "src/common/xstring.h"
#include "src/slurmctld/slurmctld.h"

#if SINCE(23, 2, 0)
#include "src/interfaces/accounting_storage.h"
#include "src/interfaces/gres.h"
#else
#include "src/common/gres.h"
#include "src/common/slurm_accounting_storage.h"
typedef struct job_details job_details_t;
#endif

#if SINCE(24, 11, 0)
#define names_to_bitmap(names, bitmap) node_name2bitmap(names, false, bitmap, NULL)
#else
#define names_to_bitmap(names, bitmap) node_name2bitmap(names, false, bitmap)
#endif

/* Several functions gained a last argument that says whether the caller has the assoc_mgr lock. */
#if SINCE(23, 11, 0)
#define UNLOCKED , false
#else
#define UNLOCKED
#endif

#if SINCE(25, 11, 0)
#define CR_CORE SELECT_CORE
#define CR_SOCKET SELECT_SOCKET
#define CR_MEMORY SELECT_MEMORY
#define CR_ONE_TASK_PER_CORE SELECT_ONE_TASK_PER_CORE
#endif

#if SINCE(24, 5, 0)
#define ALLOWS_CORE_SPECIALISATION (slurm_conf.conf_flags & CONF_FLAG_ASRU)
#else
#define ALLOWS_CORE_SPECIALISATION (slurm_conf.conf_flags & CTL_CONF_ASRU)
#endif

#if SINCE(24, 11, 0)
#define QOS_LIST(job) ((job)->qos_list)
#else
#define QOS_LIST(job) NULL
#endif

/* From 26.05 Slurm gives a job with -n and no -N a maximum that is not the user's. */
#ifndef JOB_IMPLICIT_MAX_NODES
#define JOB_IMPLICIT_MAX_NODES 0
#endif

static inline uint32_t max_nodes_of(const job_record_t *job)
{
	return job->bit_flags & JOB_IMPLICIT_MAX_NODES ? 0 : job->details->max_nodes;
}

static inline bool wants_whole_nodes(const job_details_t *details)
{
#if SINCE(24, 5, 0)
	return details->whole_node & WHOLE_NODE_REQUIRED;
#else
	return details->whole_node == WHOLE_NODE_REQUIRED;
#endif
}

static inline struct sq_memory memory_of(uint64_t encoded)
{
	if (encoded == NO_VAL64)
		return (struct sq_memory){ SQ_MEMORY_UNSET, 0 };
	if ((encoded & MEM_PER_CPU) && encoded != MEM_PER_CPU)
		return (struct sq_memory){ SQ_MEMORY_PER_CPU, encoded & ~MEM_PER_CPU };
	return (struct sq_memory){ SQ_MEMORY_PER_NODE, encoded & ~MEM_PER_CPU };
}

static inline bool is_text(const char *text)
{
	return text && text[0];
}

/* The nodes that the user rules out, or NULL. From 23.02 they can also list some to choose from. */
static inline bitstr_t *own_exclusions(const job_details_t *details)
{
	bitstr_t *excluded = NULL, *listed = NULL;

	if (is_text(details->exc_nodes))
		names_to_bitmap(details->exc_nodes, &excluded);
	if (!is_text(details->req_nodes) || details->req_node_bitmap)
		return excluded;
	names_to_bitmap(details->req_nodes, &listed);
	if (details->contiguous)
		bit_fill_gaps(listed);
	bit_not(listed);
	if (excluded)
		bit_or(listed, excluded);
	FREE_NULL_BITMAP(excluded);
	return listed;
}

static inline bool is_linear(void)
{
	return xstrstr(slurm_conf.select_type, "linear");
}

static inline bool is_gpu(const gres_state_t *gres)
{
	return !xstrcmp(gres->gres_name, "gpu");
}

/* `names` has commas between them. Either may be NULL. */
static inline bool is_among(const char *wanted, const char *names)
{
	for (const char *name = names; wanted && name && *name; name += *name == ',') {
		size_t length = strcspn(name, ",");

		if (length == strlen(wanted) && !strncmp(name, wanted, length))
			return true;
		name += length;
	}
	return false;
}

static inline void replace_text(char **field, const char *text)
{
	char *copy = text[0] ? xstrdup(text) : NULL;

	xfree(*field);
	*field = copy;
}

/* Collects items from a list into a caller's array, counting those that do not fit too. */
struct collector {
	void *items;
	size_t room, count;
};

static inline void mix(uint64_t *hash, uint64_t value)
{
	*hash = (*hash ^ value) * 0x9e3779b97f4a7c15;
	*hash ^= *hash >> 32;
}

#endif
