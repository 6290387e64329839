"""MLflow gives an account that is no admin one 403 for a missing trace and for missing rights."""

import pytest

from scorewire import SinkUnavailable, TargetsMissing, get_config_store, get_sink
from scorewire.testing import check_score_config_store, check_score_sink
from tests.support.backends import gateway
from tests.support.mlflow import PASSWORD, running_mlflow
from tests.support.samples import SPAN, a_score

pytestmark = pytest.mark.service


@pytest.fixture(scope="module")
def mlflow():
    with running_mlflow(basic_auth=True) as server:
        yield server


async def test_the_contracts(experiment):
    targets = {"trace_id": experiment.export(session_id="chat-7"), "session_id": "chat-7"}
    with gateway(experiment.server.url) as (url, failing):
        async with get_sink("mlflow", **experiment.account("EDIT") | {"base_url": url}) as sink:
            await check_score_sink(
                sink, experiment.recorded, span_id=SPAN, **targets, failing=failing
            )
    async with get_config_store("mlflow", **experiment.account("MANAGE")) as store:
        await check_score_config_store(store)


async def test_a_missing_trace_is_no_outage(experiment):
    async with get_sink("mlflow", **experiment.account("EDIT")) as sink:
        for revision in (0, 1):
            with pytest.raises(TargetsMissing):
                await sink.record([a_score(revision=revision)])
        await sink.delete(a_score())


async def test_missing_rights_are_an_outage(experiment):
    score = a_score("rights", trace_id=experiment.export())
    editor, nobody = experiment.account("EDIT"), experiment.account(None)
    async with get_sink("mlflow", **editor) as sink:
        await sink.record([score])
    for options, cause in [
        (experiment.account("READ"), "grant it edit rights"),
        (nobody, "403"),
        (nobody | {"experiment": None}, "shows this account no experiment"),
        (editor | {"password": PASSWORD + "?"}, "401"),
    ]:
        async with get_sink("mlflow", **options) as sink:
            for call in (sink.record([score]), sink.delete(score)):
                with pytest.raises(SinkUnavailable, match=cause):
                    await call
    assert len(experiment.feedback()) == 1
