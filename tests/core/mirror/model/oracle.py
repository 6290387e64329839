"""What the workspace and the backend should hold, in plain dicts."""

from dataclasses import dataclass, field

# Every value is a unique text such as "value-0012-plain". Its last word decides its fate.
PLAIN = "plain"
REFUSED = "refused"  # the backend rejects it
POISON = "poison"  # the sink raises on any batch that holds it
WITHHELD = "withheld"  # the transform keeps it back


def fate_of(value):
    return str(value).rpartition("-")[2]


@dataclass
class Fact:
    """One score id. `slot` is who judged, in which session, under which name."""

    slot: tuple[str, str, str]
    values: list[str] = field(default_factory=list)
    seq: int = 0
    """The head just after its last value was stored."""
    is_removed: bool = False
    is_pruned: bool = False
    is_pulled: bool = False

    @property
    def value(self):
        return None if self.is_removed else self.values[-1]

    @property
    def for_backend(self):
        return None if fate_of(self.value) == WITHHELD else self.value


@dataclass
class Oracle:
    facts: dict[str, Fact] = field(default_factory=dict)
    erased: set[str] = field(default_factory=set)
    """Values of which no trace may be left."""
    in_doubt: set[str] = field(default_factory=set)
    """Ids that went wrong unseen by the mirror. Their next change or a repair puts them right."""
    last_delete: int = 0
    """The seq of the last change that calls for a delete."""

    def put(self, score_id, slot, value, seq):
        assert self.id_of(slot) in (None, score_id), f"an edit changed the id of {slot}"
        fact = self.facts.setdefault(score_id, Fact(slot))
        assert not fact.is_removed, f"the removed id {score_id} was used again"
        fact.values.append(value)
        fact.seq, fact.is_pruned = seq, False
        if fate_of(value) == PLAIN:
            self.in_doubt.discard(score_id)
        elif fate_of(value) == WITHHELD:
            self.last_delete = seq

    def remove(self, score_id, seq):
        if score_id and not self.facts[score_id].is_removed:
            self.facts[score_id].is_removed, self.last_delete = True, seq
            self.in_doubt.discard(score_id)

    def id_of(self, slot):
        return next((i for i, fact in self.facts.items() if fact.slot == slot and fact.value), None)

    def matching(self, who_or_session):
        return {i: fact for i, fact in self.facts.items() if who_or_session in fact.slot[:2]}

    def findable(self):
        return {
            i: fact.value for i, fact in self.facts.items() if fact.value and not fact.is_pruned
        }

    def outdated(self):
        return {v for fact in self.facts.values() for v in fact.values if v != fact.value}
