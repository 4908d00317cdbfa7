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
	SQ_MODIFY_HAS_MESSAGE = SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 2, 0),
};

enum sq_error {
	SQ_REFUSED = ESLURM_ACCOUNTING_POLICY,
	SQ_ASK_AGAIN = EAGAIN,
	SQ_INVALID_ARRAY = ESLURM_INVALID_ARRAY,
	SQ_IMPOSSIBLE = ESLURM_REQUESTED_NODE_CONFIG_UNAVAILABLE,
	SQ_INTERNAL = ESLURM_INTERNAL,
};

#define SQ_UNLIMITED 0xffffffffu

typedef struct sq_descriptor sq_descriptor;
typedef struct sq_job sq_job;

/* controller.c */

enum sq_level { SQ_LOG_ERROR, SQ_LOG_INFO, SQ_LOG_DEBUG };

/* Moves when a job or a node does; too coarse to say that nothing has. */
struct sq_pulse {
	int64_t jobs_changed, nodes_changed, settings_changed;
	uint64_t job_events;
	/* When the backfill cycle that is under way began, or 0. */
	int64_t backfill_cycle;
};

/* Ids run from `first` to just before `end`, and round again. `next` is 0 when all are in use. */
struct sq_id_sequence {
	uint32_t first, end, next;
};

void sq_log(enum sq_level level, const char *line);
void sq_append_message(char **slot, const char *text);
void sq_lock(bool write);
void sq_unlock(bool write);
bool sq_in_control(void);
struct sq_pulse sq_pulse(void);
bool sq_no_other_rpc(bool in_hook);
void sq_announce_changes(bool schedule_now);
const char *sq_config_file(void);
const char *sq_state_folder(void);
uint32_t sq_max_array_size(void);
bool sq_private_jobs(void);
bool sq_private_usage(void);
bool sq_private_partitions(void);
bool sq_is_operator(uint32_t uid);
struct sq_id_sequence sq_id_sequence(void);
size_t sq_job_count(void);
size_t sq_job_ids(uint32_t *ids, size_t room);
/* The struct that does not have the size or the magic that our headers give it; NULL if none. */
const char *sq_global_layout_fault(void);
const char *sq_layout_fault(const sq_descriptor *descriptor);

/* cluster.c */

enum sq_memory_kind { SQ_MEMORY_UNSET, SQ_MEMORY_PER_NODE, SQ_MEMORY_PER_CPU };

struct sq_memory {
	enum sq_memory_kind kind;
	uint64_t mib;
};

enum sq_unit { SQ_UNIT_CPU, SQ_UNIT_CORE, SQ_UNIT_SOCKET, SQ_UNIT_NODE };

struct sq_node {
	uint64_t cpus, system_cpus, memory, gpus, cpus_per_core, sockets, tmp_disk;
	const char *features;
	bool ties_gpus;
	uint16_t gpu_type_count;
	char *const *gpu_type_names;
	const uint64_t *gpu_type_counts;
};

struct sq_partition {
	const char *name;
	const void *nodes;
	bool takes_jobs, starts_jobs, allocates_memory, one_task_per_core;
	enum sq_unit unit;
	/* SQ_UNLIMITED where there is none. */
	uint32_t default_minutes, max_minutes, max_nodes, max_cpus_per_node, max_cpus_per_socket;
	uint32_t min_nodes;
	struct sq_memory default_memory, max_memory;
	uint64_t default_cpus_per_gpu, default_memory_per_gpu;
};

size_t sq_node_count(void);
bool sq_has_topology(void);
bool sq_ranks_nodes(void);
bool sq_node(size_t index, struct sq_node *node);
void sq_usable_nodes(bool *usable, size_t room);
/* These fill in up to `room` items and return how many there are. */
size_t sq_partitions(struct sq_partition *partitions, size_t room);
size_t sq_reserved_nodes(uint32_t *indexes, size_t room);
size_t sq_bits(const void *bitmap, uint32_t *indexes, size_t room);
/* The partition that takes jobs sent to this one, after Alternate; NULL if there is none. */
const char *sq_accepting_partition(const char *name);

/* request.c */

struct sq_gpu {
	const char *model;
	uint64_t per_job, per_node, per_socket, per_task, cpus_each, memory_each;
};

enum sq_time_kind { SQ_TIME_DEFAULT, SQ_TIME_UNSET, SQ_TIME_MINUTES, SQ_TIME_UNLIMITED };

struct sq_request {
	uint32_t uid, gid;
	const char *account, *partitions, *constraint;
	/* `partitions` is as typed, and Slurm has yet to follow Alternate. */
	bool unrouted;
	bool account_verified, overcommit, exclusive, spread, in_reservation;
	bool picky, binds_gpus, takes_no_cap, sets_spare_cores;
	/* Its QOS, if it has one, and the limits of a partition that this lifts. */
	const char *qos;
	bool lifts_min_nodes, lifts_max_nodes, lifts_max_time;
	uint32_t min_nodes, max_nodes, tasks, min_cpus, min_cpus_per_node, tmp_disk, minutes, min_minutes;
	uint16_t cpus_per_task, tasks_per_node, tasks_per_socket, tasks_per_core, tasks_per_gpu;
	uint16_t sockets_per_node, cores_per_socket, threads_per_core, spare_cores;
	enum sq_time_kind time;
	struct sq_memory memory;
	void *required_nodes, *excluded_nodes, *gres;
	/* What sq_request_free has to free. */
	char *own_account, *own_qos;
	void *own_required_nodes, *own_excluded_nodes, *own_gres;
};

/* Returns 0, or the error with which Slurm will refuse the request. */
int sq_request_of_descriptor(sq_descriptor *descriptor, struct sq_request *request);
void sq_request_of_job(sq_job *job, struct sq_request *request);
void sq_request_free(struct sq_request *request);

/* Generic resources other than GPUs. */
struct sq_other_gres {
	bool any;
	uint64_t most_nodes;
};

size_t sq_gpus(const struct sq_request *request, struct sq_gpu *gpus, size_t room,
	       struct sq_other_gres *other);

/* access.c */

/* Errs toward false. */
bool sq_may_use_partition(const struct sq_request *request, const char *name);

/* update.c */

/* What Slurm applies as one step of an update, which can fail between any two. */
enum sq_field {
	SQ_FIELD_PLACE = 1 << 0,
	SQ_FIELD_NODES = 1 << 1,
	SQ_FIELD_CPUS = 1 << 2,
	SQ_FIELD_CPUS_PER_NODE = 1 << 3,
	SQ_FIELD_CPUS_PER_TASK = 1 << 4,
	SQ_FIELD_TASKS = 1 << 5,
	SQ_FIELD_TIME = 1 << 6,
	SQ_FIELD_MEMORY = 1 << 7,
	SQ_FIELD_TMP_DISK = 1 << 8,
	SQ_FIELD_GRES = 1 << 9,
	SQ_FIELD_REQUIRED = 1 << 10,
	SQ_FIELD_EXCLUDED = 1 << 11,
	SQ_FIELD_CONSTRAINT = 1 << 12,
	SQ_FIELD_RESERVATION = 1 << 13,
	SQ_FIELD_SHARING = 1 << 14,
	SQ_FIELD_LAYOUT = 1 << 15,
};

uint32_t sq_update_fields(sq_descriptor *update);
/* Returns 0, or the error with which Slurm will refuse the update. */
int sq_request_of_update(sq_descriptor *update, sq_job *job, uint32_t own_max_nodes,
			 uint32_t fields, struct sq_request *request);

/* descriptor.c */

struct sq_submission {
	const char *script, *array, *admin_comment;
	uint32_t uid;
	/* 0 unless root or a federation chose one. */
	uint32_t job_id;
	/* -1 unless it is a component of a heterogeneous job. */
	int32_t component;
	/* 0 unless an operator chose one. */
	uint32_t priority;
	int64_t begin;
	bool held, dependent, immediate, recurring, names_account;
};

enum sq_hold_change { SQ_HOLD_UNCHANGED, SQ_HOLD_AS_USER, SQ_HOLD_AS_CALLER, SQ_HOLD_RELEASE };

struct sq_update {
	const char *admin_comment;
	enum sq_hold_change hold;
	bool sets_throttle, sets_begin, leaves_reservation, unforeseeable;
};

struct sq_submission sq_submission(sq_descriptor *descriptor);
struct sq_update sq_update(sq_descriptor *update);
const char *sq_descriptor_variable(sq_descriptor *descriptor, const char *name);
void sq_descriptor_add_variable(sq_descriptor *descriptor, const char *name, uint64_t value);
void sq_descriptor_hold(sq_descriptor *descriptor);
/* Returns the maximum that it replaces. */
uint32_t sq_descriptor_cap_nodes(sq_descriptor *descriptor, uint32_t cap);
enum sq_text { SQ_TEXT_ACCOUNT, SQ_TEXT_ADMIN_COMMENT, SQ_TEXT_ARRAY, SQ_TEXT_PARTITIONS };
void sq_descriptor_set(sq_descriptor *descriptor, enum sq_text field, const char *text);
void sq_update_swallow_release(sq_descriptor *update);
/* Returns whether the job's nice value changed. */
bool sq_update_apply_nice(sq_descriptor *update, sq_job *job, bool by_operator);
int64_t sq_update_extra_seconds(sq_descriptor *update, sq_job *job);
uint32_t sq_update_merges_into(sq_descriptor *update, sq_job *job);

/* record.c */

enum sq_phase { SQ_PENDING, SQ_RUNNING, SQ_ENDED };
enum sq_holder { SQ_NOT_HELD, SQ_HELD_BY_USER, SQ_HELD_BY_ADMIN, SQ_HELD_FOR_CONSTRAINTS };
enum sq_dependency { SQ_DEPENDENCY_MET, SQ_DEPENDENCY_OPEN, SQ_DEPENDENCY_FAILED };

struct sq_record {
	uint32_t uid, restarts;
	enum sq_phase phase;
	enum sq_holder holder;
	enum sq_dependency dependency;
	bool stalled, has_throttle, comes_straight_back, is_resized_task, has_time_limit;
	bool staging_failed;
	/* It is in a reservation whose end would hold it, or has been held by that. */
	bool needs_reservation;
	int64_t submitted, begin, seconds_left;
	uint32_t array_id, array_tasks, throttle, leader, max_nodes, cpus;
	/* The priority that a release would not work out again; 0 if it would. */
	uint32_t fixed_priority;
	const char *admin_comment;
	/* The text that squeue shows for an administrator's hold. */
	const char *hold_text;
};

struct sq_share {
	uint32_t node;
	uint64_t cpus, memory, gpus;
};

/* Clocks that go into a fingerprint where the job's charge or dependency moves with them. */
struct sq_clocks {
	int64_t now, draining, last_event;
};

sq_job *sq_find_job(uint32_t id);
/* Changes when the record does, in any way that no hook of ours sees. */
uint32_t sq_fingerprint(sq_job *job, struct sq_clocks clocks);
struct sq_record sq_record(sq_job *job, int64_t now);
size_t sq_allocation(sq_job *job, struct sq_share *shares, size_t room);
const char *sq_job_variable(sq_job *job, const char *name);
uint32_t sq_job_id(sq_job *job);
bool sq_may_update(sq_job *job, uint32_t uid);

/* Equal for jobs that a singleton dependency takes to be the same. */
uint64_t sq_job_name_key(sq_job *job);
bool sq_job_awaits_namesakes(sq_job *job);

/* restraint.c */

/* Whether the cycle under way could start the job as it was before the change. */
bool sq_backfill_may_undo_narrowing(sq_job *job);
bool sq_backfill_may_undo_update(sq_job *job, uint32_t fields);

void sq_job_hold(sq_job *job, const char *text);
/* The place in the queue that a job held since submission would have had; 0 if age decides it. */
uint32_t sq_job_take_place(sq_job *job);
void sq_job_release(sq_job *job, enum sq_holder left_to, uint32_t priority, bool needed_reservation);
void sq_job_forget_exit(sq_job *job);
void sq_job_recount_array(sq_job *task);
void sq_job_set_admin_comment(sq_job *job, const char *text);
void sq_job_set_max_nodes(sq_job *job, uint32_t max_nodes, bool own_was_open);
void sq_job_set_throttle(sq_job *job, uint32_t throttle);
void sq_job_keep_partitions(sq_job *job, const char *names);
void sq_job_set_begin(sq_job *job, int64_t begin);
void sq_job_delay_requeue(sq_job *job);
void sq_job_test_dependency(sq_job *job);

#endif
