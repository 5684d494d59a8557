"""The codes that stand for a key in a link to the console."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from harness import wait_until


def redeem(api, code):
    return api.post("/v1/sign-ins:redeem", {"code": code}, key=None)


def test_a_code_gives_its_key_to_one_of_those_who_race_for_it(api):
    code = api.post("/v1/sign-ins", {}, expect=201).json["code"]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: redeem(api, code), range(8)))
    assert sorted(reply.status for reply in replies) == [200] + [401] * 7
    assert [reply.json["key"] for reply in replies if reply.status == 200] == [api.key]


def test_a_code_expires(api):
    brief = api.post("/v1/sign-ins", {"expires_in": "0.01s"}, expect=201).json
    lasting = api.post("/v1/sign-ins", {"expires_in": "5m"}, expect=201).json
    wait_until(lambda: datetime.now(UTC) > datetime.fromisoformat(brief["expires_at"]))
    assert redeem(api, brief["code"]).status == 401
    assert redeem(api, lasting["code"]).status == 200
    assert api.post("/v1/sign-ins", {"expires_in": "301s"}, expect=400).details["field"] == "expires_in"


def test_only_a_code_that_was_made_is_redeemed_and_it_is_no_key(api):
    code = api.post("/v1/sign-ins", {}, expect=201).json["code"]
    assert [redeem(api, wrong).status for wrong in ("", "0" * 64, api.key, code + "0", None)] == [
        401,
        401,
        401,
        400,
        422,
    ]
    api.get("/v1/tenant", key=code, expect=401)
    assert redeem(api, code).status == 200


def test_the_bus_stores_neither_the_code_nor_its_key(stack, api):
    code = api.post("/v1/sign-ins", {}, expect=201).json["code"]
    stored = b"".join(path.read_bytes() for path in stack.dir.glob("*/**/KV_idempotency/msgs/*.blk"))
    assert b"sign_in_" in stored
    assert code.encode() not in stored and api.key.encode() not in stored
