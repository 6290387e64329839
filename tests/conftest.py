import gc
import os
import re
import signal
import sys

import certifi
import pytest
from hypothesis import HealthCheck, settings

from scorewire import get_sink, open_workspace
from tests.support.langfuse import LangfuseStandIn
from tests.support.otlp import OtlpReceiver
from tests.support.postgres import Postgres
from tests.support.processes import Processes

# No test may reach a backend that the developer's shell happens to name.
PREFIXES = "LANGCHAIN|LANGFUSE|LANGSMITH|MLFLOW|OTEL|PHOENIX|SCOREWIRE"
for variable in list(os.environ):
    if re.fullmatch(rf"({PREFIXES})_.*|PG.*|(?i:.*_proxy)", variable):
        del os.environ[variable]
os.environ["DO_NOT_TRACK"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin, on cores that other tests need
os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"  # or each process searches every package for some

gc.set_threshold(50_000)  # by default, collecting takes a seventh of the tests' own time

# A shell's background job ignores Ctrl-C, and the processes that tests start would inherit that.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # or each full garbage collection walks through all that the tests import


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.get_closest_marker("service"):
        report.outcome, report.longrepr = "failed", "a service test must run, never skip"
    return report


@pytest.fixture(scope="session", autouse=True)
def _one_certificate_authority(tmp_path_factory):
    """Each HTTP client would load all public ones, which no test needs. Some insist on one."""
    bundle = tmp_path_factory.mktemp("authorities") / "bundle.pem"
    bundle.write_text(re.search("-+BEGIN.*?END CERTIFICATE-+\n", certifi.contents(), re.DOTALL)[0])
    os.environ["SSL_CERT_FILE"] = str(bundle)
    for variable in ("SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        os.environ.pop(variable, None)


@pytest.fixture(autouse=True)
def _usual_import_path():
    """Commands add folders to it, and each search for a plugin would go through them all."""
    usual = list(sys.path)
    yield
    sys.path[:] = usual


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.service)])
def new_database(request, tmp_path):
    """Makes the URL of a database that holds nothing yet."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database
    return lambda: str(tmp_path / f"{os.urandom(4).hex()}.db")


@pytest.fixture
def database(new_database):
    return new_database()


@pytest.fixture
def workspace(database):
    with open_workspace(database) as opened:
        yield opened


@pytest.fixture
def langfuse():
    with LangfuseStandIn() as server:
        yield server


@pytest.fixture
async def langfuse_sink(langfuse):
    async with get_sink("langfuse", **langfuse.options, delete_delay=0) as sink:
        yield sink


@pytest.fixture
def otlp():
    with OtlpReceiver() as server:
        yield server


@pytest.fixture
def processes():
    with Processes() as started:
        yield started
