"""What only holds of a complete run."""

from pathlib import Path

import pytest
from harness import contract


@pytest.mark.last
def test_every_route_has_been_exercised(api, request):
    options = request.config.option
    files = set(Path(__file__).parent.glob("test_*.py"))
    if options.keyword or options.markexpr or options.deselect or files != {i.path for i in request.session.items}:
        pytest.skip("only some of the tests were selected")

    described = {(route.method, route.template) for route in api.contract.routes}
    assert sorted(described - contract.exercised) == []
