/* The user's name and groups, which Slurm carries with a request and a job under use_client_ids. */
#include "private.h"

#if SINCE(23, 11, 0)
#include "src/common/identity.h"

/* What root submits for a user carries root's identity. */
static struct sq_identity identity_of(const identity_t *id, uint32_t owner)
{
	if (!id || id->uid != owner || !id->pw_name)
		return (struct sq_identity){ 0 };
	return (struct sq_identity){
		.name = id->pw_name,
		.uid = id->uid,
		.gid = id->gid,
		.groups = id->gids ? id->ngids : 0,
		.gids = id->gids,
		.group_names = id->gr_names,
	};
}
#else
#define identity_of(id, owner) ((struct sq_identity){ 0 })
#endif

struct sq_identity sq_identity_of_descriptor(sq_descriptor *descriptor)
{
	return identity_of(((job_desc_msg_t *) descriptor)->id, ((job_desc_msg_t *) descriptor)->user_id);
}

struct sq_identity sq_identity_of_job(sq_job *record)
{
	return identity_of(((job_record_t *) record)->id, ((job_record_t *) record)->user_id);
}

bool sq_uses_client_ids(void)
{
	return SINCE(23, 11, 0) && (xstrstr(slurm_conf.authinfo, "use_client_ids") ||
				    xstrstr(slurm_conf.authalt_params, "use_jwt_client_ids"));
}
