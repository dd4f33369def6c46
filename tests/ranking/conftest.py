import pytest

from tests.ranking.notes import NOW


@pytest.fixture
def memory(running, request):
    """Stores rows in a namespace of the test's own, and gives a way to recall from it."""

    def store(*rows):
        running.load([{"id": str(at)} | row for at, row in enumerate(rows)], namespace=request.node.name)
        return lambda query, **fields: running.recall(
            query, namespace=request.node.name, **({"as_of": NOW, "explain": True} | fields)
        )

    return store
