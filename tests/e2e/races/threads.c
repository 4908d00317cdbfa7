/* Submits one job from each of 64 threads at the same instant, and prints how each was answered. */
#include <errno.h>
#include <pthread.h>
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <stdio.h>
#include <unistd.h>

enum { THREADS = 64 };

static pthread_barrier_t start;

static void *submit(void *unused)
{
	char *environment[] = { "PATH=/usr/bin:/bin", NULL };
	submit_response_msg_t *response;
	job_desc_msg_t job;

	slurm_init_job_desc_msg(&job);
	job.user_id = getuid();
	job.group_id = getgid();
	job.script = "#!/bin/sh\nexec sleep 600\n";
	job.work_dir = "/";
	job.std_out = "/dev/null";
	job.environment = environment;
	job.env_size = 1;

	pthread_barrier_wait(&start);
	if (slurm_submit_batch_job(&job, &response) == SLURM_SUCCESS)
		puts("accepted");
	else
		puts(errno == ESLURM_ACCOUNTING_POLICY ? "refused" : slurm_strerror(errno));
	return unused;
}

int main(void)
{
	pthread_t threads[THREADS];

	slurm_init(NULL);
	pthread_barrier_init(&start, NULL, THREADS);
	for (int index = 0; index < THREADS; index++)
		pthread_create(&threads[index], NULL, submit, NULL);
	for (int index = 0; index < THREADS; index++)
		pthread_join(threads[index], NULL);
	return 0;
}
