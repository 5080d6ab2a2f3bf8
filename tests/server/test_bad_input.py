"""Values that Python's parsers let through are refused on every route, and refusals are plain sentences."""

import json
import re

import pytest

from nextslice.server.page_params import AnsweredSlice

BAD_JSON = ["NaN", "Infinity", "-Infinity", "1e999", '"\\ud800"', '[{"\\udc00": 1}]']
TEXTS = {"model": "segmentation", "strategy": "random", "method": "entropy", "image": "phantom_01"}


def example(schema, name, schemas):
    """Return a value that fits a schema of /openapi.json."""
    if "$ref" in schema:
        return example(schemas[schema["$ref"].rpartition("/")[2]], name, schemas)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return example(options[0], name, schemas)
    if "enum" in schema or "const" in schema:
        return schema.get("const") or schema["enum"][0]
    if schema.get("type") == "object":
        return {key: example(each, key, schemas) for key, each in schema.get("properties", {}).items()}
    if schema.get("type") == "array":
        items = schema.get("prefixItems") or [schema.get("items", {})] * schema.get("minItems", 1)
        return [example(each, name, schemas) for each in items]
    return {"integer": 1, "number": 1, "boolean": False}.get(schema.get("type"), TEXTS.get(name, "phantom_01"))


@pytest.fixture(scope="module")
def routes(shared):
    """Each route's method and path, a query that fits it, and a body for each kind that it takes."""
    api = shared.http.get("/openapi.json").json()
    schemas = api["components"]["schemas"]
    found = []
    for path, methods in api["paths"].items():
        for method, route in methods.items():
            values = {
                each["name"]: example(each["schema"], each["name"], schemas) for each in route.get("parameters", [])
            }
            query = {name: value for name, value in values.items() if f"{{{name}}}" not in path}
            contents = route.get("requestBody", {}).get("content", {})
            bodies = {kind: example(each["schema"], "", schemas) for kind, each in contents.items()}
            found.append((method, path.format(**values), query, bodies))
    assert len(found) > 40
    return found


def assert_refused(reply):
    assert 400 <= reply.status_code < 500, f"{reply.request.method} {reply.url}: {reply.status_code}"
    assert isinstance(reply.json()["detail"], str)


@pytest.mark.parametrize("bad", BAD_JSON)
def test_every_route_refuses_it_in_any_field_of_a_body_or_of_params(shared, routes, bad):
    for method, path, query, bodies in routes:
        body = bodies.get("application/json") or {}
        for key in [*body, "unused"]:
            content = json.dumps(body | {key: "BAD"}).replace('"BAD"', bad)
            headers = {"content-type": "application/json"}
            assert_refused(shared.http.request(method, path, params=query, content=content, headers=headers))
        files = {name: ("a.nii", b"0") for name in bodies.get("multipart/form-data", {}) if name != "params"}
        form = {"params": f'{{"unused": {bad}}}'}
        reply = shared.http.request(method, path, params=query, data=form, files=files or None)
        assert_refused(reply)
        if "multipart/form-data" in bodies:
            assert re.search("NaN|Unicode", reply.text)


def test_every_route_refuses_it_in_a_query(shared, routes):
    for method, path, query, _ in routes:
        assert_refused(shared.http.request(method, f"{path}?image=%ED%A0%80"))
        for name in (name for name, value in query.items() if not isinstance(value, str)):
            for bad in ("NaN", "Infinity"):
                assert_refused(shared.http.request(method, path, params=query | {name: bad}))


def test_no_route_fails_on_a_huge_number(shared, routes):
    for method, path, query, bodies in routes:
        body = bodies.get("application/json")
        for name in (name for name, value in query.items() if type(value) is int):
            assert shared.http.request(method, path, params=query | {name: 10**30}, json=body).status_code < 500, path
        for name in (name for name, value in (body or {}).items() if type(value) is int):
            assert_refused(shared.http.request(method, path, params=query, json=body | {name: 10**30}))
    assert_refused(shared.http.get(f"/nextslice/rounds/{10**30}"))


@pytest.mark.parametrize("name", ["a\r=1+1", "a\tb", "a\x00", "a\u2028b", "a\u202eb"])
def test_every_route_refuses_an_author_with_a_control_character(shared, routes, name):
    replies = [shared.put("phantom_01", *shared.truth("phantom_01"), client_id=name)]
    for method, path, query, bodies in routes:
        if "author" in (body := bodies.get("application/json") or {}):
            replies.append(shared.http.request(method, path, params=query, json=body | {"author": name}))
    assert len(replies) > 5
    for reply in replies:
        assert_refused(reply)
        assert "control character" in reply.text


@pytest.mark.parametrize(
    ("path", "body", "sentence"),
    [
        ("/train/", {"steps": 0}, "The field steps should be greater than or equal to 1."),
        ("/nextslice/api/next", {}, "The field author is missing."),
        ("/nextslice/api/next", None, "The request has no body."),
        ("/datastore/label/skip?image=phantom_01", None, "The field slice is missing."),
        (
            "/nextslice/api/classes",
            {"author": "ann", "revision": 1, "change": {"action": "add", "name": 7}},
            "The field name should be a valid string.",
        ),
    ],
)
def test_a_validation_error_is_a_plain_sentence(shared, path, body, sentence):
    assert shared.http.post(path, json=body).json() == {"detail": sentence}


@pytest.mark.parametrize(("sent", "stored"), [(12.5, 12.5), (1e308, None)])
def test_a_time_that_nobody_can_have_taken_is_not_stored(sent, stored):
    assert AnsweredSlice(index=0, base=0, seconds=sent).measured_seconds == stored
