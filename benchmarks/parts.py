"""The parts that `--only` names: what each runs, and the targets of its rows."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks import work
from benchmarks.bench import DATABASES, samples
from benchmarks.table import CONTENDERS, Target, growth_row, heading, median, ratios, row

BOTH = ("ours", "release")
FLAT = 1.5
"""The most that a figure may grow and still count as flat."""
rate_row = partial(row, more_is_better=True)


def against_the_release(must, aim=None):
    return Target(must, "release"), aim and Target(aim, "release")


def caller(bench):
    count, peers = bench.size(3000), bench.size(bench.options.peer_count)

    def arguments(who):
        return bench.folder(), peers if who == "peer" else count

    of = partial(samples, bench.in_turns(CONTENDERS, "one_caller", arguments))
    heading(f"One caller, {count:,} gives (the peer {peers:,}), a second")
    rate_row("Gives on SQLite", of("give"), *against_the_release(1, 1.5))
    rate_row("Scores to a sink that only counts", of("counted"), *against_the_release(1.3, 2))
    rate_row("Scores to Langfuse at 20 ms", of("langfuse"), Target(55, "peer"), Target(100, "peer"))


def crowd(bench):
    heading(f"{work.GIVERS} tasks at once, gives a second")
    for kind in bench.options.databases:
        runs = _crowds(bench, CONTENDERS if kind == "sqlite" else BOTH, kind)
        rate_row(DATABASES[kind], samples(runs, "give"), *against_the_release(1, 3))


def stored(bench):
    rows, count = bench.size(3750) * 8, bench.size(1250) * 8

    def imported(who):
        database = bench.database()
        figures = bench.run(who, "commands.import_feedback", database, rows)
        return figures | bench.run(who, "stored.disk", database, rows)

    of = partial(samples, bench.in_rounds(BOTH, imported))
    heading(f"An import of {rows:,} rows")
    row("Seconds", of("seconds"), *against_the_release(1.3, 3))
    row("Bytes on disk for each", of("bytes"), *against_the_release(round(1 / 1.4, 3), 1))
    of = partial(
        samples, bench.in_turns(BOTH, "stored.reading", lambda _: (bench.database(), count))
    )
    heading(f"Among {count * work.SCORES_EACH:,} scores")
    for name in ("trace_id", "session_id"):
        row(f"find by {name}, ms", of(name), *against_the_release(2.5, 8))
    row("find by trace_id, of recorded scores, ms", of("recorded"), *against_the_release(2.5, 8))
    for name in ("evaluator", "name"):
        row(f"find by {name} with no match, ms", of(name), *against_the_release(50))
    row("verify, s", of("verify"), *against_the_release(2, 4))


def serve(bench):
    def measure(way):
        if way == "direct":
            return {"give": median(samples(_crowds(bench, ["ours"], "sqlite"), "give")["ours"])}
        return bench.run("ours", "serving.crowd", bench.database(), bench.size(5000))

    rates = samples(bench.in_rounds(["direct", "served"], measure), "give")
    shares = [100 * share for share in ratios(rates["served"], rates["direct"])]
    heading(f"serve, with {work.GIVERS} clients")
    rate_row("Votes a second", rates["served"])
    rate_row("% of direct gives", shares, Target(30), Target(60))


def delays(bench):
    """These mostly sleep, so they all run at once."""
    count, started_up = bench.size(41), time.time() + 7
    with ThreadPoolExecutor() as pool:
        start = partial(pool.submit, bench.run)
        started = {w: start(w, "delays", bench.folder(), count, started_up) for w in CONTENDERS}
    runs = {who: [run.result()] for who, run in started.items()}
    heading("From give() to a mirror's sink, ms")
    row("Same process, to the backend", samples(runs, "same"), *against_the_release(1))
    del runs["floor"]
    row("Another process", samples(runs, "other"), *against_the_release(1))


def idle(bench):
    mirrors = bench.size(200)
    heading(f"{mirrors} idle mirrors in one process, % of a core")
    for label, kind, files in [
        ("Tenants of one SQLite file", "sqlite", 1),
        ("A SQLite file each", "sqlite", mirrors),
        ("Tenants of one PostgreSQL database", "postgres", 1),
    ]:
        if kind in bench.options.databases:

            def measure(who, kind=kind, files=files):
                return bench.run(who, "idle", [bench.database(kind) for _ in range(files)], mirrors)

            runs = bench.in_rounds(BOTH, measure, at_most=3)
            row(label, samples(runs, "idle"), *against_the_release(1))


def report(bench):
    size = bench.size(1_000_000)
    databases = {who: bench.database() for who in BOTH}
    [items] = {bench.run(who, "report.fill", databases[who], size)["items"] for who in BOTH}

    def measure(who):
        return bench.run(who, "report.measure_report", bench.folder(), databases[who], items)

    heading(f"The report of {size:,} scores")
    row("Seconds", samples(bench.in_rounds(BOTH, measure), "seconds"), *against_the_release(1.5, 5))


def million(bench):
    counts = [bench.size(scores // work.SCORES_EACH // 8) * 8 for scores in (100_000, 1_000_000)]
    for kind in bench.options.databases:
        small, large = (_at_scale(bench, kind, count) for count in counts)
        sizes = (f"{count * work.SCORES_EACH:,}" for count in counts)
        heading(f"{DATABASES[kind]}, by scores", *sizes, "Growth")
        for step in ("import", "upgrade", "mirror and confirm", "export"):
            growth_row(f"{step}, s", small[step]["seconds"], large[step]["seconds"])
            growth_row("  peak MB", small[step]["megabytes"], large[step]["megabytes"], FLAT)
        for name in ("trace_id", "evaluator", "name"):
            growth_row(f"find by {name}, ms", small["find"][name], large["find"][name])
        for label, key in ("erase one person, s", "seconds"), ("  longest give", "longest_give"):
            growth_row(label, small["erase"][key], large["erase"][key])


def _at_scale(bench, kind, count):
    old, new = bench.database(kind), bench.database(kind)
    bench.run("release", "commands.import_feedback", old, count)
    return {
        "upgrade": bench.run("ours", "stored.upgrade", old, count),
        "import": bench.run("ours", "commands.import_feedback", new, count),
        "mirror and confirm": bench.run("ours", "stored.mirror_and_confirm", new, count),
        "export": bench.run("ours", "stored.export", new, count),
        "find": bench.run("ours", "stored.find", new, count),
        "erase": bench.run("ours", "stored.erase", new, count),
    }


def _crowds(bench, contenders, kind):
    seconds = max(0.25 * bench.options.fraction, 0.05)
    return bench.in_turns(contenders, "crowd", lambda _: (bench.database(kind), seconds))
