-- A site's script with one pool. It notes each step of a job in work/steps-ID.
local work = debug.getinfo(1, "S").source:match("^@(.*)/etc/") .. "/work"

local function step(name)
    return function(job)
        local steps = assert(io.open(work .. "/steps-" .. job, "a"))
        steps:write(name, "\n")
        steps:close()
        return slurm.SUCCESS
    end
end

local function succeed()
    return slurm.SUCCESS
end

function slurm_bb_pools()
    return slurm.SUCCESS, '{"pools": [{"id": "fast", "quantity": 10737418240, "granularity": 1048576}]}'
end

function slurm_bb_data_in(job)
    if io.open(work .. "/no-input") then
        return slurm.ERROR, "no input"
    end
    return step("data_in")(job)
end

slurm_bb_setup = step("setup")
slurm_bb_pre_run = step("pre_run")
slurm_bb_post_run = step("post_run")
slurm_bb_data_out = step("data_out")
slurm_bb_job_teardown = step("teardown")

function slurm_bb_get_status()
    return slurm.SUCCESS, "all buffers are well"
end

slurm_bb_job_process = succeed
slurm_bb_paths = succeed
slurm_bb_real_size = succeed
slurm_bb_test_data_in = succeed
slurm_bb_test_data_out = succeed
