"""Twenty tasks on four workers. The argument is `untouched`, `retry` or `choose-hold`."""

import asyncio
import subprocess
import sys
from functools import partial

from dask_jobqueue.slurm import SLURMCluster, SLURMJob
from distributed import Client, Status


class RetryingJob(SLURMJob):
    async def start(self):
        # In the background, as the cluster cannot scale or close during a start.
        self.wanted, self.status = True, Status.running
        self.submission = asyncio.create_task(self.submit())

    async def submit(self):
        while self.wanted:
            try:
                return await super().start()
            except RuntimeError as error:
                if "over limit" not in str(error):
                    return print(error, file=sys.stderr)
            await asyncio.sleep(10)

    async def close(self):
        self.wanted = False
        await self.submission
        await super().close()


CLUSTERS = {
    "untouched": SLURMCluster,
    "retry": partial(SLURMCluster, job_cls=RetryingJob),
    "choose-hold": partial(SLURMCluster, job_extra_directives=["--on-limit=hold"]),
}

if __name__ == "__main__":
    cluster = CLUSTERS[sys.argv[1]](
        cores=1,
        memory="1GB",
        nanny=False,
        local_directory="scratch",
        scheduler_options={"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"],
    )
    with cluster, Client(cluster) as client:
        cluster.scale(jobs=4)
        tasks = client.map(subprocess.check_call, [["sh", "task"]] * 20, pure=False)
        client.gather(tasks)
