import pytest

from scorewire import InvalidOption, SinkUnavailable, basic_auth, get_sink
from tests.support.samples import a_score
from tests.support.server import LoopbackServer, Reply

ANN = basic_auth("ann", "secret")["authorization"]
LOGIN = {"MLFLOW_TRACKING_USERNAME": "ann", "MLFLOW_TRACKING_PASSWORD": "secret"}
TOKEN = {"MLFLOW_TRACKING_TOKEN": "secret"}
SAVED = "[mlflow]\nmlflow_tracking_username = ann\nmlflow_tracking_password = secret\n"


@pytest.fixture
def configure(monkeypatch, tmp_path):
    with LoopbackServer() as server:
        server.fault = Reply(503)

        def configure(variables, saved=""):
            usual = {"HOME": str(tmp_path), "MLFLOW_TRACKING_URI": server.url}
            for name, value in (usual | variables).items():
                monkeypatch.setenv(name, value)
            (tmp_path / ".mlflow").mkdir()
            (tmp_path / ".mlflow/credentials").write_text(saved)
            return server

        yield configure


@pytest.mark.parametrize(
    ("variables", "saved", "options", "header"),
    [
        ({}, "", {}, None),
        (TOKEN, "", {}, "Bearer secret"),
        (LOGIN | TOKEN, "", {}, ANN),
        (TOKEN, SAVED, {}, ANN),
        (LOGIN, "", {"token": "given"}, "Bearer given"),
        (TOKEN, "", {"username": "ann", "password": "secret"}, ANN),
    ],
)
async def test_the_login_is_found_as_mlflow_finds_it(configure, variables, saved, options, header):
    server = configure(variables | {"MLFLOW_WORKSPACE": "team"}, saved)
    async with get_sink("mlflow", **options) as sink:
        with pytest.raises(SinkUnavailable):
            await sink.record([a_score()])
    [request] = server.requests
    assert request.headers.get("authorization") == header
    assert request.headers["x-mlflow-workspace"] == "team"
    assert "secret" not in repr(sink)


@pytest.mark.parametrize(
    ("variables", "saved", "options", "cause"),
    [
        ({"MLFLOW_TRACKING_URI": ""}, "", {}, "MLFLOW_TRACKING_URI"),
        ({"MLFLOW_TRACKING_URI": "databricks"}, "", {}, "tracking server's"),
        ({"MLFLOW_TRACKING_URI": "postgresql://ann:secret@127.0.0.1/db"}, "", {}, "a database"),
        ({"MLFLOW_HTTP_REQUEST_TIMEOUT": "soon"}, "", {}, "number of seconds"),
        ({"MLFLOW_TRACKING_AWS_SIGV4": "true"}, "", {}, "not supported"),
        ({"MLFLOW_TRACKING_SERVER_CERT_PATH": "absent.pem"}, "", {}, "PEM files"),
        ({"MLFLOW_TRACKING_CLIENT_CERT_PATH": "absent.pem"}, "", {}, "PEM files"),
        ({}, "password: secret", {}, "not a valid INI file"),
        ({}, "", {"password": "secret"}, "give both"),
        ({}, "", {"concurrency": "0"}, "1 or more"),
    ],
)
def test_an_unusable_setting_is_named(configure, variables, saved, options, cause):
    configure(variables, saved)
    with pytest.raises(InvalidOption, match=cause) as caught:
        get_sink("mlflow", **options)
    assert "secret" not in str(caught.value)
