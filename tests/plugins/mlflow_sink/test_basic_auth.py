"""MLflow gives an account that is no admin one 403 for a missing trace and for missing rights."""

import pytest

from scorewire import SinkUnavailable, TargetsMissing, get_config_store, get_sink
from scorewire.testing import check_score_config_store
from tests.support.mlflow import PASSWORD, running_mlflow
from tests.support.samples import SPAN, a_score

pytestmark = pytest.mark.service


@pytest.fixture(scope="module")
def mlflow():
    with running_mlflow(basic_auth=True) as server:
        yield server


async def test_edit_rights_suffice_for_scores_and_manage_rights_for_configs(experiment):
    trace = experiment.export(session_id="chat-7")
    targets = [{"trace_id": trace, "span_id": SPAN}, {"trace_id": None, "session_id": "chat-7"}]
    async with get_sink("mlflow", **experiment.account("EDIT")) as sink:
        assert f"experiment {experiment.id} " in await sink.destination()
        for revision in (0, 1):
            scores = [
                a_score(f"{trace}-{number}", value=revision, revision=revision, **target)
                for number, target in enumerate(targets)
            ]
            await sink.record(scores)
            assert [held.value async for held in sink.read_scores()] == [revision] * 2
        for score in scores:
            await sink.delete(score)
    assert experiment.feedback() == []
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
