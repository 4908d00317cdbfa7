/*
 * Preloaded into slurmctld, to keep the bytes of heap in use written in run/heap. Resident memory
 * would also count what the allocator keeps for later, which hides a slow leak.
 */

#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *report(void *unused)
{
	char draft[4096], path[4096];

	snprintf(path, sizeof(path), "%s/run/heap", getenv("QUOTA_SANDBOX"));
	snprintf(draft, sizeof(draft), "%s/run/heap.new", getenv("QUOTA_SANDBOX"));
	for (;;) {
		sleep(1);
		struct mallinfo2 heap = mallinfo2();
		FILE *file = fopen(draft, "we");

		if (!file)
			continue;
		fprintf(file, "%zu", heap.uordblks + heap.hblkhd);
		fclose(file);
		rename(draft, path);
	}
	return unused;
}

__attribute__((constructor)) static void start(void)
{
	sigset_t all, before;
	pthread_t thread;

	/* Slurm's helper processes would write their own figures. */
	if (getenv("SLURMSCRIPTD_MODE"))
		return;
	/* slurmctld takes its signals on one thread of its own. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_create(&thread, NULL, report, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}
