/*
 * Preloaded into slurmctld, makes its host fail while a file exists in the cluster's `run` folder:
 *
 *   disk-full       nothing can be written under StateSaveLocation
 *   hang-<uid>      the plugin's look-ups of that user do not return
 *   lost-<uid>      they find no such user
 *
 * Slurm's own look-ups go through, as it makes some of them under its locks.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(function) *) dlsym(RTLD_NEXT, #function))

static bool is_asked_for(const char *fault)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/run/%s", getenv("QUOTA_SANDBOX"), fault);
	return !access(path, F_OK);
}

ssize_t write(int file, const void *bytes, size_t count)
{
	char link[64], path[PATH_MAX] = "";
	int error = errno;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", file);
	if (is_asked_for("disk-full") && readlink(link, path, sizeof(path) - 1) > 0 &&
	    strstr(path, "/state/")) {
		errno = ENOSPC;
		return -1;
	}
	errno = error;
	return NEXT(write)(file, bytes, count);
}

int getpwuid_r(uid_t uid, struct passwd *entry, char *room, size_t size, struct passwd **found)
{
	Dl_info caller;
	char hang[32], lost[32];

	snprintf(hang, sizeof(hang), "hang-%u", uid);
	snprintf(lost, sizeof(lost), "lost-%u", uid);
	if (dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "job_submit_quota")) {
		while (is_asked_for(hang))
			usleep(10000);
		if (is_asked_for(lost)) {
			*found = NULL;
			return 0;
		}
	}
	return NEXT(getpwuid_r)(uid, entry, room, size, found);
}
