/*
 * Slurm as the Rust code sees it: flat structs that are the same for every version.
 *
 * Strings and bitmaps are borrowed from Slurm and last as long as the caller holds Slurm's locks.
 * A count of 0 means "not given" unless a comment says otherwise.
 */
#ifndef SQ_SHIM_H
#define SQ_SHIM_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <slurm/slurm_errno.h>
#include <slurm/slurm_version.h>

enum {
	SQ_VERSION = SLURM_VERSION_NUMBER,
};

enum sq_error {
	SQ_REFUSED = ESLURM_ACCOUNTING_POLICY,
	SQ_ASK_AGAIN = EAGAIN,
	SQ_INVALID_ARRAY = ESLURM_INVALID_ARRAY,
	SQ_INTERNAL = ESLURM_INTERNAL,
};

#define SQ_UNLIMITED 0xffffffffu

typedef struct sq_descriptor sq_descriptor;
typedef struct sq_job sq_job;

/* controller.c */

enum sq_level { SQ_LOG_ERROR, SQ_LOG_INFO };

/* When each last changed, in whole seconds. */
struct sq_changes {
	int64_t jobs, nodes, settings;
};

void sq_log(enum sq_level level, const char *line);
void sq_append_message(char **slot, const char *text);
void sq_lock(bool write);
void sq_unlock(bool write);
bool sq_in_control(void);
/* It is shutting down, reconfiguring into a new process, or handing control back. */
bool sq_is_stopping(void);
bool sq_uses_slurmdbd(void);
bool sq_has_loaded_jobs(void);
/* Whether JobSubmitPlugins names us. */
bool sq_is_listed(void);
struct sq_changes sq_changes(void);
void sq_schedule(void);
const char *sq_config_file(void);
const char *sq_state_folder(void);
uint32_t sq_max_array_size(void);
bool sq_private_jobs(void);
bool sq_private_usage(void);
bool sq_private_partitions(void);
bool sq_is_operator(uint32_t uid);
size_t sq_job_count(void);
size_t sq_job_ids(uint32_t *ids, size_t room);
/* The struct that does not have the size or the magic that our headers give it; NULL if none. */
const char *sq_global_layout_fault(void);
const char *sq_layout_fault(const sq_descriptor *descriptor);

/* attach.c */

/* BurstBufferType as slurm.conf has it. */
const char *sq_site_plugin_type(void);
/* Until sq_undo_redirect, Slurm loads its burst buffer plugin of this type from this folder. */
void sq_redirect(const char *type, const char *folder);
void sq_undo_redirect(void);
void sq_load_burst_buffer(void);
void sq_unload_burst_buffer(void);
/* Fills in a function for each name, and returns NULL on failure. */
void *sq_load_site_plugin(const char *type, const char **names, void **functions, size_t count);
void sq_unload_site_plugin(void *plugin);
char *sq_copy_text(const char *text);

/* cluster.c */

enum sq_memory_kind { SQ_MEMORY_UNSET, SQ_MEMORY_PER_NODE, SQ_MEMORY_PER_CPU };

struct sq_memory {
	enum sq_memory_kind kind;
	uint64_t mib;
};

enum sq_unit { SQ_UNIT_CPU, SQ_UNIT_CORE, SQ_UNIT_SOCKET, SQ_UNIT_NODE };

struct sq_node {
	uint64_t cpus, memory, gpus, cpus_per_core, sockets, tmp_disk;
	const char *features;
	bool shares_gpus;
};

struct sq_partition {
	const char *name;
	const void *nodes;
	bool takes_jobs, starts_jobs, allocates_memory, gives_all_gres, one_task_per_core;
	enum sq_unit unit;
	/* SQ_UNLIMITED where there is none. */
	uint32_t default_minutes, max_minutes, max_cpus_per_node;
	uint32_t min_nodes;
	uint16_t tier, oversubscription;
	struct sq_memory default_memory, max_memory;
	uint64_t default_cpus_per_gpu, default_memory_per_gpu;
};

size_t sq_node_count(void);
bool sq_node(size_t index, struct sq_node *node);
/* These fill in up to `room` items and return how many there are. */
size_t sq_partitions(struct sq_partition *partitions, size_t room);
size_t sq_down_nodes(uint32_t *indexes, size_t room);
size_t sq_reserved_nodes(uint32_t *indexes, size_t room);
size_t sq_bits(const void *bitmap, uint32_t *indexes, size_t room);
/* The partition that takes jobs sent to this one, after Alternate; NULL if there is none. */
const char *sq_accepting_partition(const char *name);

/* resources.c */

enum sq_family { SQ_GPU_TYPE, SQ_GRES, SQ_LICENSE };

struct sq_resource {
	enum sq_family family;
	const char *name;
	uint64_t count;
};

size_t sq_node_resources(size_t index, struct sq_resource *resources, size_t room);
/* For a pending job, what Slurm has chosen for it as it starts. A name can come more than once. */
size_t sq_job_resources(sq_job *job, struct sq_resource *resources, size_t room);

/* accounting.c. These fill in up to `room` bytes of names with commas between, and return the length. */

/* 0 for an account that slurmdbd does not have. Otherwise the account, and then each above it. */
size_t sq_account_lineage(const char *account, char *names, size_t room);
/* The accounts of which slurmdbd has the user as a coordinator, with those below them. */
size_t sq_coordinated_accounts(uint32_t uid, char *names, size_t room);
/* One that is for a single partition is not found. */
bool sq_has_association(uint32_t uid, const char *account);
size_t sq_qos_names(char *names, size_t room);
/* As slurm.conf's Licenses has them, and then slurmdbd's. */
size_t sq_license_names(char *names, size_t room);

/* request.c */

struct sq_gres {
	const char *name, *model;
	uint64_t per_job, per_node, per_socket, per_task, cpus_each, memory_each;
};

enum sq_time_kind { SQ_TIME_DEFAULT, SQ_TIME_UNSET, SQ_TIME_MINUTES, SQ_TIME_UNLIMITED };

struct sq_request {
	uint32_t uid, gid;
	const char *account, *partitions, *constraint, *licenses;
	/* Lists, until Slurm has picked one of each. */
	const char *qos, *reservation;
	/* `partitions` is as typed, and Slurm has yet to follow Alternate. */
	bool unrouted;
	bool account_verified, overcommit, exclusive, interactive, fixes_tasks, unusual;
	/* The limits of a partition that its QOS lifts. */
	bool lifts_min_nodes, lifts_max_time;
	uint64_t other_options;
	uint32_t min_nodes, max_nodes, tasks, min_cpus, min_cpus_per_node, tmp_disk, minutes, min_minutes;
	uint16_t cpus_per_task, tasks_per_node, tasks_per_socket, tasks_per_core, tasks_per_gpu;
	uint16_t sockets_per_node, threads_per_core, spare_cores;
	enum sq_time_kind time;
	struct sq_memory memory;
	void *required_nodes, *excluded_nodes, *gres;
	/* What sq_request_free has to free. */
	char *own_account, *own_qos;
	void *own_required_nodes, *own_excluded_nodes, *own_gres, *preempted_qos;
};

/* Returns 0, or the error with which Slurm will refuse the request. */
int sq_request_of_descriptor(sq_descriptor *descriptor, struct sq_request *request);
/* `as_tried` gives the QOS and reservation that it is being tried in, or runs in. */
void sq_request_of_job(sq_job *job, bool as_tried, struct sq_request *request);
void sq_request_free(struct sq_request *request);

size_t sq_gres_of(const struct sq_request *request, struct sq_gres *items, size_t room);

/* update.c */

bool sq_update_moves(sq_descriptor *update);
/* Whether it can change a job's size, time or pools. */
bool sq_update_resizes(sq_descriptor *update);
/* For a pending job. Returns 0, or the error with which Slurm will refuse the update. */
int sq_request_of_update(sq_descriptor *update, sq_job *job, struct sq_request *request);

/* descriptor.c */

struct sq_submission {
	const char *script, *array;
	uint32_t uid;
	/* 1 until Slurm has read `array`. */
	uint32_t tasks;
	/* -1 unless it is a component of a heterogeneous job. */
	int32_t component;
	/* It awaits no dependency, begin time or release. */
	bool eligible;
	bool immediate, names_account, names_time;
};

struct sq_submission sq_submission(sq_descriptor *descriptor);
const char *sq_descriptor_variable(sq_descriptor *descriptor, const char *name);
void sq_descriptor_set_account(sq_descriptor *descriptor, const char *account);
void sq_descriptor_set_minutes(sq_descriptor *descriptor, uint32_t minutes);
bool sq_update_releases(sq_descriptor *update);
int64_t sq_update_extra_seconds(sq_descriptor *update, sq_job *job);
uint32_t sq_update_merges_into(sq_descriptor *update, sq_job *job);

/* identity.c */

struct sq_identity {
	/* NULL where Slurm carries no identity. */
	const char *name;
	uint32_t uid, gid, groups;
	const uint32_t *gids;
	/* NULL, or a name for each of `gids`. */
	char *const *group_names;
};

struct sq_identity sq_identity_of_descriptor(sq_descriptor *descriptor);
struct sq_identity sq_identity_of_job(sq_job *job);
bool sq_uses_client_ids(void);

/* record.c */

enum sq_phase { SQ_PENDING, SQ_RUNNING, SQ_SUSPENDED, SQ_ENDED };
/* What a pending job waits for besides resources and us, from the least binding to the most. */
enum sq_wait { SQ_READY, SQ_STALLED, SQ_DEFERRED, SQ_HELD };

struct sq_record {
	uint32_t id, restarts;
	enum sq_phase phase;
	enum sq_wait wait;
	/* The schedulers skip it for our sake. */
	bool blocked;
	/* Our text in place of its reason, which can outlast the block; NULL if there is none. */
	const char *token;
	const char *admin_comment, *partition;
	/* Nothing of ours changes for it, without a hook or a change of settings, unless its digest does. */
	bool is_dormant;
	uint32_t digest;
	/* Slurm picks its QOS or its reservation each time that it tries it. */
	bool has_alternatives;
	bool tries_preferred;
	bool has_partition_list, has_time_limit, is_batch;
	/* Of the partition that Slurm is trying, or that it runs in. */
	uint16_t tier;
	uint32_t priority, reason, array_id, array_task, leader, max_nodes, cpus, nodes, tmp_disk;
	/* How many jobs the record stands for, and how many of them its array's throttle lets start. */
	uint32_t tasks, startable;
	/* Backfill's plan: a start, or 0 and the beginning of the last cycle that could have made one. */
	int64_t planned_start, last_cycle;
	/* Until when Slurm waits for the jobs that it has preempted for this one. */
	int64_t preempts_until;
	int64_t end, suspended;
};

struct sq_share {
	uint32_t node;
	uint64_t cpus, memory, gpus;
};

sq_job *sq_find_job(uint32_t id);
uint32_t sq_job_id(sq_job *job);
struct sq_record sq_record(sq_job *job, int64_t now);
/* Of several records at once, so that their reads from memory overlap. 0 for one that has gone. */
void sq_job_digests(const uint32_t *ids, uint32_t *digests, size_t count);
void sq_prefetch_jobs(const uint32_t *ids, size_t count);
bool sq_may_update(sq_job *job, uint32_t uid);

/* allocation.c */

/* For a pending job, what Slurm has chosen for it as it starts. */
size_t sq_allocation(sq_job *job, struct sq_share *shares, size_t room);

enum sq_preemption { SQ_NOT_PREEMPTIBLE, SQ_BY_TIER, SQ_BY_QOS };

/* For SQ_BY_QOS, it also gives the id of the job's. */
enum sq_preemption sq_job_preemption(sq_job *job, uint32_t *qos);

/* change.c */

void sq_job_block(sq_job *job, const char *token);
void sq_job_unblock(sq_job *job);
void sq_job_set_token(sq_job *job, const char *token);
/* These lift a hold that Slurm has put on a job for our sake. A priority of 0 is worked out afresh. */
bool sq_job_lift_stop(sq_job *job, uint32_t priority);
bool sq_job_lift_bad_constraints(sq_job *job, uint32_t priority);
void sq_job_restore_reason(sq_job *job, uint32_t reason);
void sq_job_set_admin_comment(sq_job *job, const char *text);
void sq_job_set_max_nodes(sq_job *job, uint32_t max_nodes, bool own_is_open);
void sq_job_avoid_nodes(sq_job *job, const uint32_t *nodes, size_t count);
void sq_job_restore_excluded_nodes(sq_job *job);
void sq_job_cut_time(sq_job *job, uint32_t minutes);
/* It locks the list of partitions, so it is not for a burst buffer hook. */
void sq_job_restore_partition(sq_job *job);

/* upgrade.c */

enum sq_holder { SQ_NOT_HELD, SQ_HELD_BY_USER, SQ_HELD_BY_ADMIN };

void sq_job_lift_hold(sq_job *job, enum sq_holder left_to, uint32_t priority, bool needed_reservation);
void sq_job_set_throttle(sq_job *job, uint32_t throttle);

#endif
