"""Twenty tasks on four blocks. The argument is `untouched`, `retry` or `choose-hold`."""

import sys
from functools import partial

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.jobs.error_handlers import simple_error_handler
from parsl.providers import SlurmProvider


def ignore_refusals(executor, blocks):
    others = {n: b for n, b in blocks.items() if "over limit" not in (b.message or "")}
    simple_error_handler(executor, others)


@parsl.bash_app
def task():
    return "sh task"


if __name__ == "__main__":
    provider, executor = SlurmProvider, HighThroughputExecutor
    if sys.argv[1] == "retry":
        executor = partial(executor, block_error_handler=ignore_refusals)
    if sys.argv[1] == "choose-hold":
        provider = partial(provider, scheduler_options="#SBATCH --on-limit=hold")
    blocks = provider(max_blocks=4, exclusive=False, cmd_timeout=60)
    executor = executor(address="127.0.0.1", max_workers_per_node=1, provider=blocks)
    with parsl.load(parsl.Config(executors=[executor], usage_tracking=0)):
        for future in [task() for _ in range(20)]:
            future.result()
