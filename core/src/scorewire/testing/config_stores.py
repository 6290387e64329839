"""The contract of a score config store."""

from collections.abc import Collection, Sequence
from uuid import uuid4

from scorewire.mapping.configs import ScoreConfig, scale_of
from scorewire.ports import ScoreConfigStore
from scorewire.testing.rules import require, require_equal, rule


async def check_score_config_store(store: ScoreConfigStore) -> None:
    """Raise `ContractViolation` unless the store keeps the rules. It leaves five configs behind."""
    prefix = f"check_{uuid4().hex[:8]}"
    configs = [
        ScoreConfig(f"{prefix}.rating", prefix, "rating", "NUMERIC", "How good, 1 to 5", 1.0, 5.0),
        ScoreConfig(f"{prefix}.cost", prefix, "cost", "NUMERIC"),
        ScoreConfig(f"{prefix}.resolved", prefix, "resolved", "BOOLEAN"),
        ScoreConfig(f"{prefix}.tone", prefix, "tone", "CATEGORICAL", categories=("warm", "kühl")),
        ScoreConfig(f"{prefix}.reason", prefix, "reason", "TEXT", "Why, in 言葉"),
    ]
    with rule("names() must return a collection of strings"):
        names = await store.names()
        is_collection = isinstance(names, Collection) and not isinstance(names, str)
        require(is_collection, f"it returned a {type(names).__name__}")
        require(all(isinstance(name, str) for name in names), "it holds something else")
        expected = set(names)
    for config in configs:
        with rule(f"create() must take a {config.data_type} config"):
            await store.create(config)
        expected.add(config.name)
        with rule("names() must list every config that exists"):
            listed = set(await store.names())
            require(expected <= listed, f"it lacks {sorted(expected - listed)[:3]}")
    # A released store may have another attribute of that name.
    if callable(list_configs := getattr(store, "configs", None)):
        with rule("configs() must return each config with its data type, bounds and categories"):
            _compare(await list_configs(), configs)


def _compare(held: Collection[ScoreConfig], created: Sequence[ScoreConfig]) -> None:
    require(isinstance(held, Collection), f"it returned a {type(held).__name__}")
    require(all(isinstance(config, ScoreConfig) for config in held), "it holds something else")
    for config in created:
        scales = [scale_of(other) for other in held if other.name == config.name]
        require_equal(scales, [scale_of(config)], config.name)
