"""Every operation in the OpenAPI description, under generated requests and under values chosen to hurt."""

import json
import os
from urllib.parse import quote

import schemathesis
from django.test import Client as Browser
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from config.wsgi import application
from tests.core.test_openapi import operations

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 4))  # For each operation.
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
NEVER_VALID = ["a\0b", "\ud800", 2**63, -(2**63) - 1, 10**400, float("nan"), [[[[[]]]]]]
EXTREME_DATES = ["0001-01-01", "9999-12-31"]
EXTREME_TIMES = ["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"]


def test_generated_requests_get_the_answers_that_are_described(world, records):
    schema = schemathesis.openapi.from_wsgi("/v1/openapi.json", application)
    real = records | {"card": world.card(), "from": "example", "to": "shop", "time_zone": "UTC", "currency": "EUR"}
    statuses = set()

    def name_real_records(values):
        return {name: real.get(name, value) for name, value in values.items()} if isinstance(values, dict) else values

    for operation in (result.ok() for result in schema.exclude(operation_id="advance_clock").get_all_operations()):
        cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

        @seed(os.environ.get("FUZZ_SEED", "1"))
        @settings(
            max_examples=EXAMPLES,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(cases, st.booleans())
        def send(case, is_aimed):
            if is_aimed:
                case.path_parameters, case.body = name_real_records(case.path_parameters), name_real_records(case.body)
            # A value of the wrong type can become a good one on its way into a URL.
            asked = CHECKS if is_aimed or case.method == "GET" else [*CHECKS, checks.negative_data_rejection]
            response = case.call_and_validate(headers={"Authorization": f"Bearer {world.key}"}, checks=asked)
            statuses.add(response.status_code)
            if response.status_code >= 400:
                described = case.operation.definition.raw["responses"][str(response.status_code)]["description"]
                assert f"`{response.json()['code']}`" in described

        send()
    assert statuses >= {200, 400, 404}


def with_each_value(body, value):
    """The body with the value in each place in turn."""
    yield value
    for place, inner in enumerate(body) if isinstance(body, list) else body.items() if isinstance(body, dict) else ():
        for changed in with_each_value(inner, value):
            yield [*body[:place], changed, *body[place + 1 :]] if isinstance(body, list) else body | {place: changed}


def test_nul_lone_surrogates_and_overflow_are_invalid_anywhere_in_a_body(world, records):
    for method, path, operation in operations(world.get("openapi.json")).values():
        example = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("example")
        for value in NEVER_VALID if example is not None else ():
            for body in with_each_value(example, value):
                reply = world.request(method.upper(), path[4:].format(**records), body)
                assert (reply.http, reply.get("code")) == (400, "invalid"), (path, json.dumps(body)[:300])


def test_nul_overflow_and_extreme_dates_are_invalid_in_any_url(world):
    usual = {"currency": "EUR", "account": "clearing", "month": "2026-12"}
    times = dict.fromkeys(("from", "to", "as_of"), EXTREME_DATES + EXTREME_TIMES) | {"month": ["0000-01", "9999-12"]}
    browser, wrong = Browser(headers={"Authorization": f"Bearer {world.key}"}), []
    for method, path, operation in operations(world.get("openapi.json")).values():
        parameters = [found for found in operation.get("parameters", []) if found["in"] != "header"]
        needed = {found["name"]: usual.get(found["name"], "shop") for found in parameters if found.get("required")}
        for name, is_number in [(found["name"], "integer" in str(found["schema"])) for found in parameters]:
            for value in ["a\0b", *times.get(name, []), *[str(2**63)] * is_number]:
                values = {key: quote(text) for key, text in (needed | {name: value}).items()}
                query = "&".join(f"{key}={text}" for key, text in values.items() if f"{{{key}}}" not in path)
                reply = browser.generic(method.upper(), f"{path.format(**values)}?{query}")
                if reply.status_code != 400 or reply.json()["field"] != name:
                    wrong.append(f"{path} {name}={value!r}: {reply.status_code}")
    assert not wrong, "\n".join(wrong)


def test_extreme_dates_are_invalid_in_a_body(world, records):
    replies = [world.book(check_in=day) for day in EXTREME_DATES]
    replies += [world.post("plans/booking-1/changes", {"check_in": day}) for day in EXTREME_DATES]
    replies += [world.grant(1, expires_at=moment) for moment in EXTREME_TIMES]
    replies.append(world.post("sandbox/clock", {"advance_to": EXTREME_TIMES[1]}))
    assert [reply.http for reply in replies] == [400] * 7
