"""Finding sandboxes by part of a name, and by where they came from."""


def test_search_and_origin_narrow_the_list(api, make_sandbox):
    def found(**filters):
        return {sandbox["id"] for sandbox in api.pages("/v1/sandboxes", **filters)}

    parent = make_sandbox(name="Needle 100%")
    snapshot = parent.snapshot()
    copy = make_sandbox(snapshot_id=snapshot["id"])
    with parent.fork()[0] as child:
        assert found(search="nEEDLE") == found(search="0%") == {parent.id}
        assert found(search=child.id[-12:].upper()) == {child.id}
        assert not found(search="N_edle") and not found(search="' OR 1 --")

        assert found(origin=parent.id) == {child.id}
        assert found(origin=snapshot["id"]) == {copy.id}
        assert found(origin=f"{snapshot['id']},{parent.id}") == {child.id, copy.id}
        assert not found(origin=child.id) and not found(origin=parent.id[:-1]) and not found(origin="")
    api.delete(f"/v1/snapshots/{snapshot['id']}", expect=204)
