/* slurmctld itself: its log, locks, role and settings. */
#include "private.h"

#include <dlfcn.h>
#include <link.h>

#include "src/slurmctld/job_scheduler.h"
#include "src/slurmctld/locks.h"

void sq_log(enum sq_level level, const char *line)
{
	if (level == SQ_LOG_ERROR)
		error("quota: %s", line);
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

/* Slurm keeps no time of when a dynamic node last came or went, but it does add up the CPUs. */
static time_t last_resize(void)
{
	static _Atomic time_t noticed;
	static _Atomic uint32_t cpus_then;
	uint32_t cpus = cluster_cpus;

	if (cpus != cpus_then) {
		noticed = time(NULL);
		cpus_then = cpus;
	}
	return noticed;
}

bool sq_is_stopping(void)
{
	return slurmctld_config.shutdown_time;
}

/* With slurmdbd the list of jobs is made early, and empty. That of partitions is made with them. */
bool sq_has_loaded_jobs(void)
{
	return part_list;
}

bool sq_uses_slurmdbd(void)
{
	return slurm_with_slurmdbd();
}

bool sq_is_listed(void)
{
	return is_among("quota", slurm_conf.job_submit_plugins) ||
	       is_among("job_submit/quota", slurm_conf.job_submit_plugins);
}

struct sq_changes sq_changes(void)
{
	time_t resized = last_resize();

	return (struct sq_changes){
		.jobs = last_job_update,
		.nodes = last_node_update,
		.settings = MAX(resized, MAX(last_part_update, slurm_conf.last_update)),
	};
}

/* Both only signal one of Slurm's threads. */
void sq_schedule(void)
{
	if (xstrcasestr(slurm_conf.sched_params, "defer"))
		queue_job_scheduler();
	else
		schedule(false);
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
	return slurm_conf.private_data & (PRIVATE_DATA_USAGE | PRIVATE_DATA_USERS | PRIVATE_DATA_ACCOUNTS);
}

bool sq_private_partitions(void)
{
	return slurm_conf.private_data & PRIVATE_DATA_PARTITIONS;
}

bool sq_is_operator(uint32_t uid)
{
	return validate_operator(uid);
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

/* The dynamic linker knows the size of each variable that slurmctld exports. */
static bool is_resized(const void *variable, size_t size)
{
	Dl_info place;
	const ElfW(Sym) *symbol = NULL;

	return dladdr1(variable, &place, (void **) &symbol, RTLD_DL_SYMENT) && symbol &&
	       symbol->st_size != size;
}

const char *sq_global_layout_fault(void)
{
	if (is_resized(&slurm_conf, sizeof(slurm_conf)))
		return "slurm_conf_t";
	if (is_resized(&slurmctld_config, sizeof(slurmctld_config)))
		return "slurmctld_config_t";
	if (is_resized(&slurmctld_diag_stats, sizeof(slurmctld_diag_stats)))
		return "diag_stats_t";
	return NULL;
}

/* Slurm's allocator knows the size of each record, which moves when a member is added. */
#define IS_RESIZED(record) ((record) && xsize((void *) (record)) != sizeof(*(record)))

const char *sq_layout_fault(const sq_descriptor *descriptor)
{
	part_record_t *partition = list_peek(part_list);
	job_record_t *job = list_peek(job_list);
	int index = 0;
	node_record_t *node = next_node(&index);

	if (IS_RESIZED((const job_desc_msg_t *) descriptor))
		return "job_desc_msg_t";
	if (partition && (IS_RESIZED(partition) || partition->magic != PART_MAGIC))
		return "part_record_t";
	if (node && (IS_RESIZED(node) || node->magic != NODE_MAGIC))
		return "node_record_t";
	if (!job)
		return NULL;
	if (IS_RESIZED(job) || job->magic != JOB_MAGIC ||
	    (job->job_id != NO_VAL && find_job_record(job->job_id) != job))
		return "job_record_t";
	if (job->details && (IS_RESIZED(job->details) || job->details->magic != DETAILS_MAGIC))
		return "job_details_t";
	return NULL;
}
