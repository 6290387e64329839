import sys

import pytest

from scorewire import InvalidOption, from_options


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are deferred from 3.14")
def test_a_deferred_annotation_may_name_a_type_that_is_not_imported():
    def build(size: int = 1, client: Unknown | None = None, more: list[Unknown] = ()):  # noqa: F821
        return size, client

    assert from_options(build, {"size": "3", "client": print}) == (3, print)
    for name in ("client", "more"):
        with pytest.raises(InvalidOption, match="takes a Python object"):
            from_options(build, {name: "text"})
