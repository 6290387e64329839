"""A model test of delivery: random histories, through the public API, against a plain oracle.

| File | Job |
|---|---|
| `steps.py` | What can happen in a history, and how often |
| `races.py` | Orders of events that chance seldom finds |
| `world.py` | The workspace, backend and senders that the steps act on |
| `oracle.py` | What the workspace and the backend should hold |
| `backend.py` | A backend that fails, refuses and applies calls late |
| `senders.py` | Its sink, and followers that hang, pause or crash in a call |
| `checks.py` | The promises, compared with the oracle |
| `history.py` | One seed, from the first step to the last check |

A seed fixes the steps, but not how threads interleave, so the checks allow every legal order and
wait for conditions, never for a time. `python -m tests.core.mirror.model --help` runs more seeds.
"""
