/* One call of slurm_submit_batch_job, behind an interface that is the same on every version. */

#include <errno.h>
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <time.h>

enum { FAILED, REFUSED, ACCEPTED, ACCEPTED_WITH_NOTICE };

void bench_init(void)
{
	slurm_init(NULL);
}

int bench_submit(uint32_t uid, uint32_t gid, char *partition, char *script, char *array,
		 uint32_t cpus, uint32_t minutes, bool deferred, bool choose_hold, uint32_t *job_id)
{
	char *environment[] = { "PATH=/usr/bin:/bin", NULL };
	char *hold[] = { "_SLURM_SPANK_OPTION_quota_on_limit=hold", NULL };
	submit_response_msg_t *response = NULL;
	job_desc_msg_t job;

	slurm_init_job_desc_msg(&job);
	job.name = "bench";
	job.user_id = uid;
	job.group_id = gid;
	job.account = "lab";
	job.array_inx = *array ? array : NULL;
	job.partition = partition;
	job.script = script;
	job.min_cpus = job.num_tasks = cpus;
	job.time_limit = minutes;
	job.work_dir = "/";
	job.std_out = "/dev/null";
	job.environment = environment;
	job.env_size = 1;
	if (deferred)
		job.begin_time = time(NULL) + 24 * 3600;
	if (choose_hold) {
		job.spank_job_env = hold;
		job.spank_job_env_size = 1;
	}

	if (slurm_submit_batch_job(&job, &response) != SLURM_SUCCESS)
		return errno == ESLURM_ACCOUNTING_POLICY ? REFUSED : FAILED;

#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
	*job_id = response->step_id.job_id;
#else
	*job_id = response->job_id;
#endif
	int outcome = response->job_submit_user_msg ? ACCEPTED_WITH_NOTICE : ACCEPTED;
	slurm_free_submit_response_response_msg(response);
	return outcome;
}
