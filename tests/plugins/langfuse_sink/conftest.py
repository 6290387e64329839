import pytest
from langfuse import Langfuse
from opentelemetry.sdk.trace import TracerProvider


@pytest.fixture
def client(langfuse):
    """The real SDK, with a provider of its own so that it leaves the global one alone."""
    client = Langfuse(
        **langfuse.options,
        environment="staging",
        additional_headers={"X-Gateway": "gateway-token"},
        tracer_provider=TracerProvider(),
        flush_interval=0.05,
    )
    yield client
    client.shutdown()
