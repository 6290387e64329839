from importlib.util import find_spec

# They need Python 3.12, so `make test-neighbours` gives them an environment of their own.
collect_ignore_glob = [] if find_spec("evalr") else ["test_*.py"]
