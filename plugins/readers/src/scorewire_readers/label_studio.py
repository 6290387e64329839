"""A project as Label Studio exports it in its format JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from scorewire import InvalidOption, Score, from_options, hookimpl
from scorewire_readers.documents import expecting, load
from scorewire_readers.results import is_number, moment, report, score, source_of

_NUMBERS = ("rating", "number")
_CHOICES = ("choices", "taxonomy", "selected")
_TEXTS = ("text", "datetime")
_CONTROLS = ("rating", "number", "choices", "taxonomy", "pairwise", "textarea", "datetime")


def label_studio(source: str = "") -> list[str]:
    """The options. `source` names, with commas between, keys of a task's data to keep."""
    return [key.strip() for key in source.split(",") if key.strip()]


@hookimpl
def scorewire_reader(path: Path, options: Mapping[str, Any]) -> Iterator[Score]:
    kept = from_options(label_studio, options)
    skipped = Counter[str]()
    with expecting("Label Studio's export in the format JSON, as against JSON-MIN or CSV"):
        tasks = load(path)
        reviews = [
            (about, parts, list(_answers(review, skipped)))
            for task in (tasks if isinstance(tasks, list) else [tasks])
            for about, parts, review in _reviews(task, kept, skipped)
        ]
        # The export does not say which choices a control offers, nor whether it takes several.
        offered: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        takes_several = set()
        for _, parts, answers in reviews:
            for name, answer in answers:
                if isinstance(answer, list):
                    offered[parts["session_id"], name].update(dict.fromkeys(answer))
                    if len(answer) > 1:
                        takes_several.add((parts["session_id"], name))
        for about, parts, answers in reviews:
            for name, answer in answers:
                if not isinstance(answer, list):
                    yield score(about, name, answer, data_type="TEXT", **parts)
                elif (control := (parts["session_id"], name)) in takes_several:
                    for choice in offered[control]:
                        yield score(about, f"{name}.{choice}", choice in answer, **parts)
                elif answer:
                    yield score(about, name, answer[0], **parts)
    report(skipped)


def _reviews(
    task: Any, kept: list[str], skipped: Counter[str]
) -> Iterator[tuple[list[Any], dict[str, Any], Any]]:
    """Each annotation and prediction: what tells it apart, what its scores share, and itself."""
    if "annotations" not in task and "predictions" not in task:
        raise KeyError("annotations")
    project = task.get("project")
    session = "label-studio" if project is None else f"label-studio-{project}"
    if lacking := [key for key in kept if key not in task["data"]]:
        raise InvalidOption(f"task {task['id']} has no {lacking[0]!r} in its data; correct source=")
    source = source_of({key: task["data"][key] for key in kept}, "data_")
    annotations = task.get("annotations") or []
    skipped["tasks that nobody has annotated"] += not annotations
    for kind, reviews in (("annotation", annotations), ("prediction", task.get("predictions"))):
        for position, review in enumerate(reviews or ()):
            if not isinstance(review, dict):
                skipped["predictions that the export lists only by id"] += 1
                continue
            if review.get("was_cancelled"):
                skipped["annotations that were skipped or cancelled"] += 1
                continue
            parts = {
                "session_id": session,
                "subject": str(task["id"]),
                "timestamp": moment(review.get("updated_at") or review.get("created_at")),
                "source": source | ({"actor": _actor(review)} if kind == "annotation" else {}),
                **(_model(review) if kind == "prediction" else {}),
            }
            # Two installations number their projects and tasks alike, but not at the same time.
            identity = review.get("id", position), review.get("created_at")
            yield [session, task["id"], kind, *identity], parts, review


def _actor(annotation: Any) -> str:
    person = annotation.get("completed_by")
    if isinstance(person, dict):
        person = person.get("email") or person.get("id")
    return "unknown" if person is None else str(person)


def _model(prediction: Any) -> dict[str, Any]:
    sureness = prediction.get("score")
    return {
        "evaluator": str(prediction.get("model_version") or "prediction"),
        "confidence": sureness if is_number(sureness) and 0 <= sureness <= 1 else None,
    }


def _answers(review: Any, skipped: Counter[str]) -> Iterator[tuple[str, float | str | list[str]]]:
    """Each control's name, and its number, its text or its choices."""
    results = review.get("result") or []
    skipped["annotations or predictions that are empty"] += not results
    for result in results:
        value = result.get("value") or {}
        # A region's answer has its place beside it, such as start and end, or x and y.
        if result.get("type") not in _CONTROLS or value.keys() - {*_NUMBERS, *_CHOICES, *_TEXTS}:
            skipped["regions, relations and rankings"] += 1
            continue
        for key, given in value.items():
            items = given if isinstance(given, list) else [given]
            texts = [" > ".join(i) if isinstance(i, list) else str(i) for i in items if i != ""]
            if given is None or (not texts and key not in _CHOICES):
                continue
            if key in _NUMBERS:
                yield result["from_name"], float(given)
            else:
                yield result["from_name"], texts if key in _CHOICES else "\n".join(texts)
