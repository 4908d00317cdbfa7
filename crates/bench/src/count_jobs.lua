-- The Lua peer: a limit on each user's unfinished jobs, counted in one pass.
local LIMIT = 1000000
local SUSPENDED = 2 -- the states up to this one are the unfinished ones

function slurm_job_submit(job_desc, part_list, submit_uid)
	local owner, count = job_desc.user_id, 0
	for _, job in pairs(slurm.jobs) do
		if job.user_id == owner and job.job_state % 256 <= SUSPENDED then
			count = count + 1
		end
	end
	if count >= LIMIT then
		slurm.log_user("too many jobs")
		return slurm.ERROR
	end
	return slurm.SUCCESS
end

function slurm_job_modify(job_desc, job_rec, part_list, modify_uid)
	return slurm.SUCCESS
end
