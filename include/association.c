/* The account and the QOS that a job has, or that Slurm will give it. */
#include "request.h"

static part_record_t *first_partition(const char *names)
{
	char *first = xstrndup(names, names ? strcspn(names, ",") : 0);
	const char *accepting = sq_accepting_partition(first);

	xfree(first);
	return accepting ? find_part_record((char *) accepting) : NULL;
}

static uint32_t longer(uint32_t minutes, uint32_t limit)
{
	return limit == INFINITE || (minutes != NO_VAL && minutes > limit) ? minutes : limit;
}

static int add_qos(void *item, void *into)
{
	const slurmdb_qos_rec_t *qos = item;
	struct sq_request *request = into;

	if (!qos)
		return 0;
	request->lifts_min_nodes |= !!(qos->flags & QOS_FLAG_PART_MIN_NODE);
	request->lifts_max_time |= !!(qos->flags & QOS_FLAG_PART_TIME_LIMIT);
	xstrfmtcat(request->own_qos, "%s%s", request->own_qos ? "," : "", qos->name);
	request->qos = request->own_qos;
	if (qos->preempt_bitstr && !request->preempted_qos)
		request->preempted_qos = bit_copy(qos->preempt_bitstr);
	return 0;
}

/* An update from slurmdbd changes a QOS under no lock but its own. */
void set_qos_of_job(struct sq_request *request, job_record_t *job, bool as_tried)
{
	assoc_mgr_lock_t locks = { .qos = READ_LOCK };
	slurmdb_qos_rec_t wanted = { .id = job->qos_id }, *qos = job->qos_ptr;

	if (!qos && !wanted.id)
		return;
	assoc_mgr_lock(&locks);
	/* A job that had ended before a restart, and is then requeued, has only the id. */
	if (!qos)
		assoc_mgr_fill_in_qos(acct_db_conn, &wanted, 0, &qos, true);
	if (QOS_LIST(job) && !as_tried)
		list_for_each_ro(QOS_LIST(job), add_qos, request);
	else
		add_qos(qos, request);
	assoc_mgr_unlock(&locks);
}

/* The association's default if `name` is NULL. */
static slurmdb_qos_rec_t *find_qos(slurmdb_assoc_rec_t *association, char *name)
{
	slurmdb_qos_rec_t wanted = { .name = name }, *qos = NULL;

	if (!name)
		assoc_mgr_get_default_qos_info(association, &wanted);
	return assoc_mgr_fill_in_qos(acct_db_conn, &wanted, accounting_enforce, &qos, true) ? NULL : qos;
}

/* Where slurmdbd's limits are enforced, one of them stands in for a time limit that is not given. */
static void apply_qos(struct sq_request *request, part_record_t *partition,
		      slurmdb_assoc_rec_t *association, const char *names)
{
	uint32_t minutes = longer(NO_VAL, association->max_wall_pj);
	char *list = xstrdup(names), *rest = list;

	xfree(request->own_qos);
	request->qos = NULL;
	do {
		slurmdb_qos_rec_t *qos = find_qos(association, strsep(&rest, ","));

		add_qos(qos, request);
		if (qos)
			minutes = longer(minutes, qos->max_wall_pj == INFINITE ? qos->grp_wall : qos->max_wall_pj);
	} while (rest);
	xfree(list);
	if (partition->qos_ptr)
		minutes = longer(minutes, partition->qos_ptr->max_wall_pj);
	if (minutes != NO_VAL && request->time == SQ_TIME_DEFAULT && partition->default_time == NO_VAL &&
	    (accounting_enforce & ACCOUNTING_ENFORCE_LIMITS))
		set_time(request, request->lifts_max_time ? minutes : MIN(minutes, partition->max_time));
}

/* The account that Slurm will record. Without enforcement, one with no association becomes the default. */
void set_account(struct sq_request *request, job_desc_msg_t *from, bool with_qos)
{
	assoc_mgr_lock_t locks = { .assoc = READ_LOCK, .qos = READ_LOCK, .tres = READ_LOCK,
				   .user = READ_LOCK };
	slurmdb_assoc_rec_t *association = NULL;
	part_record_t *partition;

	request->account = request->own_account = xstrdup(from->account);
	request->account_verified = false;
	xstrtolower(request->own_account);
	if (!slurm_with_slurmdbd() || !(partition = first_partition(request->partitions)))
		return;
	assoc_mgr_lock(&locks);
	for (int by_default = !from->account; by_default < 2 && !association; by_default++) {
		slurmdb_assoc_rec_t wanted = { .acct = by_default ? NULL : request->own_account,
					       .partition = partition->name, .uid = request->uid };

		if (assoc_mgr_fill_in_assoc(acct_db_conn, &wanted, accounting_enforce, &association, true))
			break;
	}
	if (association) {
		replace_text(&request->own_account, association->acct);
		request->account = request->own_account;
		request->account_verified = true;
		if (with_qos)
			apply_qos(request, partition, association, is_text(from->qos) ? from->qos : NULL);
	}
	assoc_mgr_unlock(&locks);
}
