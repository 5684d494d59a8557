"""What only holds of a complete run."""

import pytest
from harness import contract


@pytest.mark.last
def test_every_route_has_been_exercised(api, request):
    options = request.config.option
    names_tests = request.config.args_source == pytest.Config.ArgsSource.ARGS
    if names_tests or options.keyword or options.markexpr not in ("", "not slow") or options.deselect:
        pytest.skip("only some of the tests were selected")

    described = {(route.method, route.template) for route in api.contract.routes}
    assert sorted(described - contract.exercised) == []
