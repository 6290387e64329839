"""Run any number of random histories: `python -m tests.core.mirror.model 500 --jobs 4`."""

import argparse
import asyncio
import logging
import multiprocessing
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial

from tests.core.mirror.model.history import run_history
from tests.support.postgres import Postgres


def failure_of(url, seed, **options):
    logging.disable()
    try:
        asyncio.run(run_history(url, seed, **options))
    except Exception:
        return traceback.format_exc(limit=-3)
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--length", type=int, default=30, help="steps in each history")
    parser.add_argument("--patience", type=float, default=60, help="seconds to wait for delivery")
    parser.add_argument("--jobs", type=int, default=1, help="histories at once")
    parser.add_argument("--postgres", action="store_true", help="on a server that it starts")
    options = parser.parse_args()
    seeds, failed = range(options.first, options.first + options.count), []
    with ExitStack() as stack:
        if options.postgres:
            server = stack.enter_context(Postgres())
            urls = [server.new_database() for _ in seeds]
        else:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            urls = [f"{folder}/{seed}.db" for seed in seeds]
        pool = ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn"))
        run = partial(failure_of, length=options.length, patience=options.patience)
        for seed, failure in zip(
            seeds, stack.enter_context(pool).map(run, urls, seeds), strict=True
        ):
            if failure:
                failed.append(seed)
                print(failure, flush=True)
    print(f"{len(failed)} of {len(seeds)} histories failed: {failed}")
    return bool(failed)


if __name__ == "__main__":
    # Under its own name, where the pool's processes can import `failure_of`.
    from tests.core.mirror.model import __main__ as module

    sys.exit(module.main())
