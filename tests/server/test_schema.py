"""Every route, with requests made up from its own schema: none may crash the server."""

import contextlib
from unittest import SkipTest

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable

from tests.support import truth


@pytest.fixture
def operations(site):
    site.submit("phantom-1", truth())
    site.post("/api/set-aside?scan=phantom-1&reason=so that nothing trains")
    schema = schemathesis.openapi.from_dict(site.app.openapi())
    return [result.ok() for result in schema.get_all_operations()]


@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
def test_no_request_gets_a_5xx(site, operations, mode):
    answered = []
    for operation in operations:

        @settings(max_examples=12, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(operation.as_strategy(generation_mode=mode), st.booleans())
        def ask(case, of_a_real_scan):
            for name in (
                {"scan", "image", "label"} & set(case.query or {}) if of_a_real_scan else ()
            ):
                case.query[name] = "phantom-1"
            request = requests.Request(**case.as_transport_kwargs("http://localhost")).prepare()
            reply = site.request(
                request.method, request.url, content=request.body, headers=request.headers
            )
            assert reply.status_code < 500, request.url
            answered.append(reply.status_code)

        with contextlib.suppress(SkipTest, Unsatisfiable):  # a route with no input has no bad input
            ask()
    assert {404, 422} <= set(answered)
    assert len(answered) > 100
