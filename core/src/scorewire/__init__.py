"""Typed feedback and verdicts as scores, kept in a durable log and mirrored to any backend."""

from importlib import import_module
from typing import TYPE_CHECKING

from scorewire.errors import (
    ConfigsRefused,
    InvalidOption,
    InvalidValue,
    PluginError,
    ScoresRejected,
    ScorewireError,
    SinkUnavailable,
    StorageError,
    TargetsMissing,
    UnsupportedField,
)
from scorewire.feedback import Feedback, feedback_types, sync_score_configs
from scorewire.mapping.configs import ScoreConfig, score_configs, score_values
from scorewire.mapping.markers import Explains, Scored
from scorewire.mapping.score import Score, ScoreDataType
from scorewire.mapping.text import MAX_TEXT
from scorewire.mapping.transforms import pseudonyms, without_text
from scorewire.mapping.verdict import Verdict, scores
from scorewire.mapping.verdict_fields import VerdictField, verdict_fields
from scorewire.plugins.discovery import (
    PluginInfo,
    available_plugins,
    register_plugin,
    unregister_plugin,
)
from scorewire.plugins.hooks import hookimpl
from scorewire.plugins.selection import get_config_store, get_sink, open_workspace
from scorewire.ports import ScoreConfigStore, ScoreSink
from scorewire.toolkit.http import HttpConnection, HttpReply, basic_auth, parse_headers
from scorewire.toolkit.options import from_options
from scorewire.toolkit.packing import pack_metadata, typed_value, unpack_metadata
from scorewire.toolkit.reading import first_of_each_id, score_from_row
from scorewire.toolkit.refusals import find_refused
from scorewire.toolkit.singles import record_each
from scorewire.toolkit.sinks import Closing, latest_by_id
from scorewire.toolkit.threads import run_blocking
from scorewire.toolkit.variables import first_variable
from scorewire.workspace.events import Envelope
from scorewire.workspace.workspace import Workspace

if TYPE_CHECKING:
    from scorewire.mirror.draining import Counts
    from scorewire.mirror.mirror import FeedbackMirror
    from scorewire.mirror.status import CursorStatus, SetAside
    from scorewire.mirror.timings import Timings
    from scorewire.mirror.verifying import Difference, Differences
else:
    # Loaded on first use, because most processes only give feedback.
    _MIRROR_MODULES = {
        "Counts": "draining",
        "CursorStatus": "status",
        "Difference": "verifying",
        "Differences": "verifying",
        "FeedbackMirror": "mirror",
        "SetAside": "status",
        "Timings": "timings",
    }

    def __getattr__(name):
        if name not in _MIRROR_MODULES:
            raise AttributeError(f"module 'scorewire' has no attribute {name!r}")
        return getattr(import_module(f"scorewire.mirror.{_MIRROR_MODULES[name]}"), name)


__all__ = [
    "MAX_TEXT",
    "Closing",
    "ConfigsRefused",
    "Counts",
    "CursorStatus",
    "Difference",
    "Differences",
    "Envelope",
    "Explains",
    "Feedback",
    "FeedbackMirror",
    "HttpConnection",
    "HttpReply",
    "InvalidOption",
    "InvalidValue",
    "PluginError",
    "PluginInfo",
    "Score",
    "ScoreConfig",
    "ScoreConfigStore",
    "ScoreDataType",
    "ScoreSink",
    "Scored",
    "ScoresRejected",
    "ScorewireError",
    "SetAside",
    "SinkUnavailable",
    "StorageError",
    "TargetsMissing",
    "Timings",
    "UnsupportedField",
    "Verdict",
    "VerdictField",
    "Workspace",
    "available_plugins",
    "basic_auth",
    "feedback_types",
    "find_refused",
    "first_of_each_id",
    "first_variable",
    "from_options",
    "get_config_store",
    "get_sink",
    "hookimpl",
    "latest_by_id",
    "open_workspace",
    "pack_metadata",
    "parse_headers",
    "pseudonyms",
    "record_each",
    "register_plugin",
    "run_blocking",
    "score_configs",
    "score_from_row",
    "score_values",
    "scores",
    "sync_score_configs",
    "typed_value",
    "unpack_metadata",
    "unregister_plugin",
    "verdict_fields",
    "without_text",
]
