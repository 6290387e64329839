"""Links from an item to its trace in a backend."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from scorewire import InvalidValue

_PLACEHOLDER = re.compile(r"\{(\w*)\}")
_IDS = {"trace_id", "span_id", "session_id"}


class TraceLinks:
    def __init__(self, template: str | None) -> None:
        self._template = (template or "").strip()
        self._needs = set(_PLACEHOLDER.findall(self._template))
        is_web = self._template.lower().startswith(("http://", "https://"))
        if template is not None and not (is_web and self._needs and self._needs <= _IDS):
            raise InvalidValue(
                "the trace URL must start with https:// or http:// and hold {trace_id}, {span_id} "
                "or {session_id}, as in https://example.com/traces/{trace_id}"
            )

    def to(self, ids: Mapping[str, str | None]) -> str | None:
        """None without a template, or if the item lacks an id that the template needs."""
        if not self._template or not all(ids[name] for name in self._needs):
            return None
        return _PLACEHOLDER.sub(lambda name: quote(ids[name[1]] or "", safe=""), self._template)
