"""Twenty tasks as one array. The argument is `untouched`, `retry` or `choose-hold`."""

import sys
import time

import submitit


def submit_when_there_is_room(executor, tasks):
    while True:
        try:
            return executor.submit_array(tasks)
        except submitit.core.utils.FailedJobError as error:
            if "over limit" not in str(error):
                raise
        time.sleep(10)


if __name__ == "__main__":
    executor = submitit.SlurmExecutor("logs")
    if sys.argv[1] == "choose-hold":
        executor.update_parameters(additional_parameters={"on-limit": "hold"})
    tasks = [submitit.helpers.CommandFunction(["sh", "task"])] * 20
    if sys.argv[1] == "retry":
        jobs = submit_when_there_is_room(executor, tasks)
    else:
        jobs = executor.submit_array(tasks)
    for job in jobs:
        job.result()
