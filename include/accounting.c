/* Names that slurmdbd has given the controller. */
#include "private.h"

static void append(struct collector *names, const char *name)
{
	size_t length = strlen(name);

	if (names->count + length < names->room) {
		memcpy((char *) names->items + names->count, name, length);
		((char *) names->items)[names->count + length] = ',';
	}
	names->count += length + 1;
}

size_t sq_account_lineage(const char *account, char *text, size_t room)
{
	assoc_mgr_lock_t locks = { .assoc = READ_LOCK };
	slurmdb_assoc_rec_t wanted = { .acct = (char *) account, .uid = NO_VAL }, *found = NULL;
	struct collector names = { text, room, 0 };

	if (!slurm_with_slurmdbd())
		return 0;
	assoc_mgr_lock(&locks);
	assoc_mgr_fill_in_assoc(acct_db_conn, &wanted, 0, &found, true);
	/* Slurm takes a move one account at a time, and the tree can have a loop meanwhile. */
	for (int depth = 0; found && found->acct && depth < 64; depth++) {
		append(&names, found->acct);
		found = found->usage ? found->usage->parent_assoc_ptr : NULL;
	}
	assoc_mgr_unlock(&locks);
	return names.count;
}

static int append_coordinated(void *account, void *names)
{
	append(names, ((slurmdb_coord_rec_t *) account)->name ?: "");
	return 0;
}

size_t sq_coordinated_accounts(uint32_t uid, char *text, size_t room)
{
	assoc_mgr_lock_t locks = { .user = READ_LOCK };
	slurmdb_user_rec_t wanted = { .uid = uid }, *found = NULL;
	struct collector names = { text, room, 0 };

	if (!slurm_with_slurmdbd())
		return 0;
	assoc_mgr_lock(&locks);
	assoc_mgr_fill_in_user(acct_db_conn, &wanted, 0, &found, true);
	if (found && found->coord_accts)
		list_for_each_ro(found->coord_accts, append_coordinated, &names);
	assoc_mgr_unlock(&locks);
	return names.count;
}

bool sq_has_association(uint32_t uid, const char *account)
{
	assoc_mgr_lock_t locks = { .assoc = READ_LOCK, .user = READ_LOCK };
	slurmdb_assoc_rec_t wanted = { .acct = (char *) account, .uid = uid }, *found = NULL;

	if (!slurm_with_slurmdbd() || uid == NO_VAL)
		return false;
	assoc_mgr_lock(&locks);
	assoc_mgr_fill_in_assoc(acct_db_conn, &wanted, 0, &found, true);
	assoc_mgr_unlock(&locks);
	return found;
}

static int append_qos(void *qos, void *names)
{
	append(names, ((slurmdb_qos_rec_t *) qos)->name ?: "");
	return 0;
}

size_t sq_qos_names(char *text, size_t room)
{
	assoc_mgr_lock_t locks = { .qos = READ_LOCK };
	struct collector names = { text, room, 0 };

	assoc_mgr_lock(&locks);
	if (assoc_mgr_qos_list)
		list_for_each_ro(assoc_mgr_qos_list, append_qos, &names);
	assoc_mgr_unlock(&locks);
	return names.count;
}

static int append_license(void *item, void *names)
{
	slurmdb_res_rec_t *resource = item;
	char *name = xstrdup_printf("%s@%s", resource->name, resource->server);

	append(names, name);
	xfree(name);
	return 0;
}

size_t sq_license_names(char *text, size_t room)
{
	assoc_mgr_lock_t locks = { .res = READ_LOCK };
	struct collector names = { text, room, 0 };

	append(&names, slurm_conf.licenses ?: "");
	assoc_mgr_lock(&locks);
	if (assoc_mgr_res_list)
		list_for_each_ro(assoc_mgr_res_list, append_license, &names);
	assoc_mgr_unlock(&locks);
	return names.count;
}
