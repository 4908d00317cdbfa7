/* slurmctld itself: its log, locks, role and settings. */
#include "private.h"

#include "src/slurmctld/fed_mgr.h"
#include "src/slurmctld/job_scheduler.h"
#include "src/slurmctld/locks.h"
#include "src/slurmctld/state_save.h"

void sq_log(enum sq_level level, const char *line)
{
	if (level == SQ_LOG_ERROR)
		error("quota: %s", line);
	else if (level == SQ_LOG_DEBUG)
		debug("quota: %s", line);
	else
		info("quota: %s", line);
}

/* Earlier plugins share the slot, and Slurm frees it. */
void sq_append_message(char **slot, const char *text)
{
	if (slot)
		xstrfmtcat(*slot, "%s%s", *slot ? "\n" : "", text);
}

static slurmctld_lock_t levels(bool write)
{
	lock_level_t changing = write ? WRITE_LOCK : READ_LOCK;

	return (slurmctld_lock_t){ .conf = READ_LOCK, .job = changing, .node = changing,
				   .part = READ_LOCK, .fed = READ_LOCK };
}

void sq_lock(bool write)
{
	lock_slurmctld(levels(write));
}

void sq_unlock(bool write)
{
	unlock_slurmctld(levels(write));
}

/*
 * The state-saving thread exists from when a controller has loaded its jobs until it has saved
 * them for the last time: not on a standby, nor in a process that a reconfigure has replaced.
 */
bool sq_in_control(void)
{
	return job_list && slurmctld_config.thread_id_save && !slurmctld_config.shutdown_time;
}

struct sq_pulse sq_pulse(void)
{
	const diag_stats_t *counts = &slurmctld_diag_stats;

	return (struct sq_pulse){
		.jobs_changed = last_job_update,
		.nodes_changed = last_node_update,
		.settings_changed = MAX(last_part_update, slurm_conf.last_update),
		.job_events = (uint64_t) counts->jobs_started + counts->jobs_completed +
			      counts->jobs_canceled + counts->jobs_failed,
	};
}

/*
 * Whether every request that a hook accepted has been answered. Never true before 23.11, where
 * the count includes the listener; there each request's thread ends with it.
 */
bool sq_no_other_rpc(bool in_hook)
{
	/* A hook that runs on the RPC queue's thread, or a federation's, is not in the count. */
	bool counted = in_hook && !fed_mgr_fed_rec &&
		       !xstrcasestr(slurm_conf.slurmctld_params, "enable_rpc_queue");

	return __atomic_load_n(&slurmctld_config.server_thread_count, __ATOMIC_ACQUIRE) <= counted;
}

void sq_announce_changes(bool schedule_now)
{
	schedule_job_save();
	if (schedule_now && !xstrcasestr(slurm_conf.sched_params, "defer"))
		schedule(false);
	else
		queue_job_scheduler();
}

const char *sq_config_file(void)
{
	return slurm_conf.slurm_conf;
}

const char *sq_state_folder(void)
{
	return slurm_conf.state_save_location;
}

uint32_t sq_max_array_size(void)
{
	return slurm_conf.max_array_sz;
}

bool sq_private_jobs(void)
{
	return slurm_conf.private_data & PRIVATE_DATA_JOBS;
}

bool sq_private_usage(void)
{
	return slurm_conf.private_data & PRIVATE_DATA_USAGE;
}

bool sq_is_operator(uint32_t uid)
{
	return validate_operator(uid);
}

uint32_t sq_first_job_id(void)
{
	return slurm_conf.first_job_id;
}

uint32_t sq_next_job_id(void)
{
	return get_next_job_id(true);
}

size_t sq_job_count(void)
{
	return list_count(job_list);
}

static int collect_id(void *job, void *into)
{
	struct collector *ids = into;

	if (ids->count < ids->room)
		((uint32_t *) ids->items)[ids->count] = ((job_record_t *) job)->job_id;
	ids->count++;
	return 0;
}

size_t sq_job_ids(uint32_t *ids, size_t room)
{
	struct collector collector = { ids, room, 0 };

	list_for_each_ro(job_list, collect_id, &collector);
	return collector.count;
}

/* Slurm's allocator knows the size of each struct, which moves when a member is added. */
const char *sq_layout_fault(const sq_descriptor *descriptor)
{
	part_record_t *partition = list_peek(part_list);
	job_record_t *job = list_peek(job_list);
	int index = 0;
	node_record_t *node;

	if (descriptor && xsize((void *) descriptor) != sizeof(job_desc_msg_t))
		return "job_desc_msg_t";
	if (partition && (xsize(partition) != sizeof(*partition) || partition->magic != PART_MAGIC))
		return "part_record_t";
	if ((node = next_node(&index)) && (xsize(node) != sizeof(*node) || node->magic != NODE_MAGIC))
		return "node_record_t";
	if (!job)
		return NULL;
	if (xsize(job) != sizeof(*job) || job->magic != JOB_MAGIC ||
	    (job->job_id != NO_VAL && find_job_record(job->job_id) != job))
		return "job_record_t";
	if (job->details &&
	    (xsize(job->details) != sizeof(*job->details) || job->details->magic != DETAILS_MAGIC))
		return "job_details_t";
	return NULL;
}
