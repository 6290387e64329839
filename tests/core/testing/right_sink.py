"""A sink that keeps the contract, from which the tests derive wrong ones."""

TRACE = "ab" * 16


class Right:
    """Each wrong sink replaces one of its small methods."""

    def __init__(self, held=None):
        self.held = {} if held is None else held
        self.memory = {}

    def key(self, score):
        return score.id

    def stored(self, score, old):
        return score

    def listed(self, scores, since):
        return [s for s in scores if not since or (s.timestamp and s.timestamp >= since)]

    def remove(self, score):
        self.held.pop(self.key(score), None)

    def before(self, scores):
        pass

    async def record(self, scores):
        self.before(scores)
        for score in scores:
            if kept := self.stored(score, self.held.get(self.key(score))):
                self.held[self.key(score)] = kept

    async def delete(self, score):
        self.remove(score)

    async def read_scores(self, *, since=None):
        for score in self.listed(list(self.held.values()), since):
            yield score

    async def recorded(self):
        return list(self.held.values())


def changed(score, **fields):
    return score.model_copy(update=fields)


def fail(error):
    raise error
