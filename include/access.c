/* Whom a partition lets in. Slurm's own checks log, and can wait for the name service. */
#include "private.h"

static bool lists_user(const part_record_t *partition, uid_t uid)
{
#if SINCE(23, 2, 0)
	for (int index = 0; index < partition->allow_uids_cnt; index++)
#else
	for (int index = 0; partition->allow_uids && partition->allow_uids[index]; index++)
#endif
		if (partition->allow_uids[index] == uid)
			return true;
	return false;
}

static bool passes(const char *name, const char *allowed, const char *denied)
{
	return allowed && allowed[0] ? is_among(name, allowed) : !is_among(name, denied);
}

bool sq_may_use_partition(const struct sq_request *request, const char *name)
{
	const part_record_t *partition = find_part_record((char *) name);
	bool privileged = !request->uid || request->uid == slurm_conf.slurm_user_id;

	return partition && (privileged || !(partition->flags & PART_FLAG_ROOT_ONLY)) &&
	       (privileged || !partition->allow_groups || lists_user(partition, request->uid)) &&
	       (request->in_reservation || !(partition->flags & PART_FLAG_REQ_RESV)) &&
	       /* Without slurmdbd, 22.05 accepts such a job and never starts it. */
	       (request->account_verified || !partition->allow_accounts) &&
	       passes(request->account, partition->allow_accounts, partition->deny_accounts) &&
	       passes(request->qos, partition->allow_qos, partition->deny_qos);
}
