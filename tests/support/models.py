"""Generated Pydantic models, with values, whose every field is scored."""

from enum import Enum
from typing import Annotated, Literal

from hypothesis import strategies as st
from pydantic import Field, create_model

_labels = st.lists(
    st.text("abcXYZ é😀", min_size=1, max_size=6), min_size=1, max_size=4, unique=True
)


@st.composite
def _typed_values(draw):
    low = draw(st.integers(-5, 5))
    labels = draw(_labels)
    choices = Enum("Choice", {f"C{number}": label for number, label in enumerate(labels)})
    annotation, values = draw(
        st.sampled_from(
            [
                (bool, st.booleans()),
                (int, st.integers(-(2**50), 2**50)),
                (Annotated[int, Field(ge=low, le=low + 4)], st.integers(low, low + 4)),
                (Annotated[int, Field(gt=low, lt=low + 4)], st.integers(low + 1, low + 3)),
                (Annotated[float, Field(ge=0, le=1, description="A share")], st.floats(0, 1)),
                (str, st.text() | st.just("long " * 200)),
                (Literal[tuple(labels)], st.sampled_from(labels)),
                (choices, st.sampled_from(choices)),
            ]
        )
    )
    if draw(st.booleans()):
        annotation, values = annotation | None, st.none() | values
    return annotation, draw(values)


@st.composite
def models_with_values(draw):
    name = draw(st.from_regex(r"[A-Z][A-Za-z0-9]{0,9}", fullmatch=True))
    fields = dict(enumerate(draw(st.lists(_typed_values(), min_size=1, max_size=5))))
    model = create_model(name, **{f"f{n}": (kind, ...) for n, (kind, _) in fields.items()})
    return model(**{f"f{n}": value for n, (_, value) in fields.items()})
