"""Moving what was set aside back to the pending lists."""

from dataclasses import replace

from scorewire.mirror.ledger import WHOLE_EVENT, Entry
from scorewire.mirror.outcomes import schedule
from scorewire.mirror.route import Route
from scorewire.mirror.waiting import Snapshot


def make_due_again(route: Route) -> Snapshot:
    """Returns the books as they then stand, but with the totals from before."""
    with route.ledger.reading() as books:
        before = books.state
        pages = list(books.pages("set_aside"))
    for entries in pages:
        _move(route, entries)
    with route.ledger.reading() as books:
        return replace(Snapshot.of(books), state=before)


def _move(route: Route, entries: list[Entry]) -> None:
    unreadable = {e: route.log.repaired(e) for e in entries if e.score_id == WHOLE_EVENT}
    with route.ledger.writing() as books:
        # The sender may have settled some of them meanwhile.
        current = books.find("set_aside", [entry.key for entry in entries])
        entries = [entry for entry in entries if current.get(entry.key) == entry]
        books.remove("set_aside", [entry.key for entry in entries])
        schedule(books, [new for entry in entries for new in unreadable.get(entry, [])], route.sink)
        # A delete that was refused has waited for the sink's delay already.
        due = [entry._replace(due=books.now) for entry in entries if entry not in unreadable]
        books.add("send", [entry for entry in due if entry.action == "send"])
        books.add("delete", [entry for entry in due if entry.action == "delete"])
