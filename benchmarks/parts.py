"""The parts that `--only` names: what each runs, and the targets of its rows."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

from benchmarks import work
from benchmarks.bench import DATABASES, medians
from benchmarks.stand_in import running_stand_in
from benchmarks.table import CONTENDERS, Target, growth_row, heading, row

BOTH = ("ours", "release")
FLAT = 1.5
"""The most that a figure may grow and still count as flat."""
rate_row = partial(row, more_is_better=True)


def caller(bench):
    pieces = bench.size(3000)
    runs = bench.in_turns(
        [*BOTH, "floor"], lambda who: bench.run(who, "one_caller", bench.folder(), pieces), rounds=3
    )
    heading(f"One caller, {pieces:,} pieces, median of {len(runs['ours'])}")
    of = partial(medians, runs | _the_peer(bench))
    rate_row("give() on SQLite, a second", of("give"), Target(11, "peer"), Target(20, "peer"))
    label = "Backlog to Langfuse at 20 ms, with start-up, scores/s"
    rate_row(label, of("langfuse"), Target(55, "peer"), Target(80, "peer"))
    rate_row("Backlog to memory, scores/s", of("memory"))
    row("scores(verdict), µs", of("scores"))
    row("Import, s", of("import"))
    _note_on_the_peer(bench)


def crowd(bench):
    heading(f"{work.GIVERS} givers at once, gives a second")
    seconds = max(1.5 * bench.options.fraction, 0.2)
    for kind, away, must, aim in [
        ("sqlite", 0, Target(3, "release"), Target(8, "release")),
        ("postgres", 0, Target(8, "release"), Target(25, "release")),
        ("postgres", 0.005, None, Target(25, "release")),
    ]:
        for style in ("tasks", "threads") if kind in bench.options.databases else ():

            def measure(who, kind=kind, style=style, away=away):
                return bench.run(who, "crowd", bench.database(kind), seconds, style, away)

            runs = bench.in_turns(
                CONTENDERS if (kind, style) == ("sqlite", "tasks") else BOTH, measure
            )
            label = DATABASES[kind] + (f" {away * 1000:g} ms away" if away else "")
            rate_row(f"{label}, as {style}", medians(runs, "give"), must, aim)
    if "postgres" in bench.options.databases:
        runs = {who: [bench.run(who, "round_trips", bench.database("postgres"))] for who in BOTH}
        label = "Round trips of a lone give() on PostgreSQL"
        row(f"{label}, median", medians(runs, "median"), Target(3), Target(2))
        row(f"{label}, mean", medians(runs, "mean"))


def backlog(bench):
    pieces = bench.size(10_000)
    runs = bench.in_turns(
        [*BOTH, "floor"], lambda who: bench.run(who, "backlog", bench.folder(), pieces)
    )
    heading(f"{pieces * work.SCORES_PER_PIECE:,} scores to Langfuse, scores a second")
    rate_row("200 ms a request", medians(runs, "far"), Target(1.8, "release"), Target(4, "release"))
    near = medians(runs, "near") | medians(_the_peer(bench), "langfuse")
    rate_row("20 ms a request", near, Target(1.1, "release"), Target(100, "peer"))
    _note_on_the_peer(bench)


def delays(bench):
    """These mostly sleep, so they all run at once."""
    samples, started_up = bench.size(15), time.time() + 7
    copies = {"ours": bench.size(4), "release": bench.size(4), "peer": 1}
    with ThreadPoolExecutor(16) as pool:
        start = partial(pool.submit, bench.run)
        busy = {w: [start(w, "delays", bench.folder(), samples, started_up)] for w in CONTENDERS}
        quiet = {
            who: [start(who, "after_quiet", bench.folder()) for _ in range(count)]
            for who, count in copies.items()
        }
    busy, quiet = (
        {who: [run.result() for run in runs] for who, runs in each.items()}
        for each in (busy, quiet)
    )
    heading("From give() to a mirror's sink, ms")
    row("Same process, to the backend", medians(busy, "same"))
    del busy["floor"]
    targets = Target(1, "release"), Target(10)
    row("Another process, while feedback keeps coming", medians(busy, "other"), *targets)
    label = f"The same after {work.QUIET_SECONDS} s of quiet"
    row(
        f"{label}, {copies['ours'] * work.QUIET_SAMPLES} samples", medians(quiet, "other"), *targets
    )
    row("One idle mirror just afterwards, % of a core", medians(busy, "idle"))


def idle(bench):
    """Ours run side by side, and then the release's."""
    mirrors = bench.size(200)
    layouts = [
        ("Tenants of one SQLite file", "sqlite", 1),
        ("A SQLite file each", "sqlite", mirrors),
        ("Tenants of one PostgreSQL database", "postgres", 1),
    ]
    layouts = [layout for layout in layouts if layout[1] in bench.options.databases]

    def arguments(who, kind, files):
        return who, "idle", [bench.database(kind) for _ in range(files)], mirrors, who == "ours"

    with ThreadPoolExecutor() as pool:
        ours = [pool.submit(bench.run, *arguments("ours", *where)) for _, *where in layouts]
    # Only with a file each: it locks itself out of one file, and needs a connection per tenant.
    release = {
        label: {"release": bench.run(*arguments("release", kind, files))["idle"]}
        for label, kind, files in layouts
        if files > 1
    }
    heading(f"{mirrors} idle mirrors in one process, % of a core")
    for (label, *_), run in zip(layouts, ours, strict=True):
        figures, targets = run.result(), (Target(10), Target(2))
        row(label, {"ours": figures["idle"], **release.get(label, {})}, *targets)
        row(f"  after {work.QUIET_SECONDS} s of quiet", figures["quiet"], *targets)


def sinks(bench):
    heading("Awkward sinks")
    run = partial(bench.run, "ours")
    count = bench.size(200)
    one, eight = (run("awkward.one_a_call", bench.database(), count, n)["rate"] for n in (1, 8))
    rate_row("max_batch=1 at 20 ms, 1 in flight, scores/s", one)
    rate_row("  8 in flight", eight)
    rate_row("  times as fast", eight / one, Target(6))
    count = bench.size(3000)
    runs = {who: [bench.run(who, "awkward.picky", bench.database(), count)] for who in BOTH}
    row("Names only its first bad score, sends a score", medians(runs, "sends"), Target(10))
    if "postgres" in bench.options.databases:
        seconds = run("awkward.retry", bench.database("postgres"), count, 0.025)["seconds"]
        row(f"retry() of {count:,} with PostgreSQL 25 ms away, s", seconds, Target(10))
    sizes = bench.size(7500), bench.size(30_000)
    few, many = (run("awkward.retry", bench.database(), n, 0)["seconds"] for n in sizes)
    row(f"retry() of {sizes[0]:,} scores from record(), s", few)
    row(f"  of {sizes[1]:,}", many)
    row("  growth of the time a score", many / sizes[1] / (few / sizes[0]), Target(FLAT))


def memory(bench):
    run = partial(bench.run, "ours")
    count, events = bench.size(500_000), bench.size(400)
    for kind in bench.options.databases:
        heading(f"Large work on {DATABASES[kind]}")
        figures = run("large.record", bench.database(kind), count)
        row(f"record() of {count:,} scores, s", figures["seconds"])
        row("  MB beyond the caller's list", figures["megabytes"], Target(300))
        row("  longest give() of another process, s", figures["wait"])
        database = bench.database(kind)
        run("large.set_aside", database, events)
        for command in ("status", "retry"):
            peak = run(f"large.{command}", database, events)["megabytes"]
            row(f"{command} with {events} events of 0.9 MB set aside, peak MB", peak, Target(150))


def report(bench):
    size = bench.size(1_000_000)
    musts = {"report, s": 30, "report, peak MB": 500, "report's page, MB": 3}
    for kind in bench.options.databases:
        heading(f"The report of {size:,} scores on {DATABASES[kind]}")
        figures = bench.run(
            "ours", "report.measure_report", bench.folder(), bench.database(kind), size
        )
        for label in figures or musts:
            row(label, figures[label], Target(musts[label]) if label in musts else None)


def scale(bench, sizes=(2000, 6000)):
    few, many = (max(bench.size(size) // 40, 3) * 40 for size in sizes)
    for kind in bench.options.databases:
        _as_the_log_grows(bench, kind, few, many)


million = partial(scale, sizes=(100_000, 1_000_000))


def otel(bench):
    sizes = (30, 300, 3000, 30_000)
    figures = bench.run("ours", "scale.otel", bench.size(30_000), sizes)
    heading("The OpenTelemetry sink, µs a score")
    for size in sizes:
        row(f"Up to {size:,} scores a call", figures[str(size)])


def _as_the_log_grows(bench, kind, few, many):
    def run(function, *arguments):
        return bench.run("ours", f"scale.{function}", *arguments)

    def fill_and_read(database, pieces, prefix):
        with running_stand_in(0) as url:
            return {
                "import": bench.run("ours", "commands.import_pieces", database, pieces, prefix),
                "mirror": run("mirror", database, pieces, url),
                "export": run("export", database, pieces),
                "use": run("use", database, pieces, prefix),
            }

    logs = []
    for pieces in few, many:
        database = bench.database(kind)
        logs.append(fill_and_read(database, pieces, "a"))
        logs[-1]["recorded"] = run("find_recorded", bench.database(kind), pieces)
        logs[-1]["prune"] = run("prune", database, pieces)
        if pieces == few:  # the large log stays as pruning left it
            on_disk = run("compact", database, pieces)
    logs.append(fill_and_read(database, few, "b"))

    def of(step, key):
        return [log[step][key] if step in log else None for log in logs]

    heading(f"{DATABASES[kind]}, by pieces in the log", f"{few:,}", f"{many:,}", "Pruned", "Growth")
    for step in ("import", "mirror", "export", "prune"):
        growth_row(f"{step}, µs a piece", of(step, "microseconds"), most_growth=FLAT)
        growth_row(f"{step}, peak MB", of(step, "megabytes"), most_growth=FLAT)
    growth_row("give_sync(), ms", of("use", "give"), most_growth=FLAT)
    growth_row("status, ms", of("use", "status"), most_growth=FLAT)
    growth_row("get_sync(), ms", of("use", "get"), most=0.5 if kind == "sqlite" else None)
    for step, found in ("use", "12 scores of 4 pieces"), ("recorded", "10 recorded scores"):
        growth_row(f"find {found}: the first time, ms", of(step, "first"))
        for name in ("actor", "trace_id", "session_id"):
            growth_row(f"  by {name}, ms", of(step, name), most=3)
    growth_row("erase() of one person, s", of("use", "erase"), most=2)
    growth_row("Bytes on disk a piece, before pruning", of("prune", "before"))
    growth_row("  after pruning", of("prune", "after"))
    row("  after pruning and a vacuum", on_disk["bytes"])


@cache
def _the_peer(bench):
    pieces = bench.size(bench.options.peer_pieces)
    return {"peer": [bench.run("peer", "one_caller", bench.folder(), pieces)]}


def _note_on_the_peer(bench):
    pieces = bench.size(bench.options.peer_pieces)
    print(f"  The peer is slow, so its rates are from one round of {pieces:,} pieces.")
