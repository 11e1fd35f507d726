"""Reload, Back and links, in a browser."""

from urllib.parse import urlsplit

from tests.reports.page.tab import MODELS
from tests.reports.page.test_browsing import MARKUP, chain

BLOCK = MODELS / "transformer_block.onnxtxt"


def state(tab):
    return {
        "sizes": [field.input_value() for field in tab.page.locator("#dims input").all()],
        "status": tab.text("#status"),
        "chosen": tab.text("#trail b"),
        "tree": tab.texts("#outline .name"),
        "search": tab.page.locator("#search").input_value(),
        "rows": tab.texts("#tensors tbody tr"),
    }


def test_a_reload_and_a_link_bring_back_sizes_node_groups_and_search(visit):
    tab = visit(BLOCK)
    fresh = state(tab)
    assert "#" not in tab.page.url
    tab.type(sequence=513)
    tab.page.locator('#outline [title="embed"]').click()
    tab.page.locator("#search").fill("/attention/scores")
    tab.press("Enter")
    worked = state(tab)
    assert all(worked[part] != fresh[part] for part in fresh)
    tab.page.reload()
    assert state(tab) == worked
    tab.follow(urlsplit(tab.page.url).fragment)
    assert state(tab) == worked
    assert abs(tab.page.locator("#model").bounding_box()["y"]) < 150


def test_back_undoes_a_step_and_a_typed_number_is_one_step(visit):
    tab = visit(BLOCK)
    fresh = state(tab)
    tab.page.get_by_label("sequence", exact=True).select_text()
    tab.page.keyboard.type("256")
    typed = state(tab)
    tab.page.locator("#tensors td button").nth(8).click()
    assert state(tab) != typed
    for move, expected in (("go_back", typed), ("go_back", fresh), ("go_forward", typed)):
        getattr(tab.page, move)()
        assert state(tab) == expected


def test_the_last_of_many_keys_reaches_the_address(visit):
    tab = visit(BLOCK)
    tab.page.locator("#search").press_sequentially("softmax")
    tab.page.wait_for_url("**#search=softmax")
    tab.page.reload()
    assert state(tab)["search"] == "softmax"


def test_a_finding_that_was_closed_stays_closed(visit):
    tab = visit(MODELS / "transformer_block_wrong_heads.onnxtxt")
    tab.page.locator(".finding > summary .badge").first.click()
    tab.page.wait_for_url("**#findings=*")
    tab.page.reload()
    assert not tab.page.locator(".finding .split").first.is_visible()


def test_a_damaged_address_gives_the_fresh_page(visit):
    tab = visit(BLOCK)
    fresh = state(tab)
    for fragment in (
        "%E0%A4%A&&==&%",
        "size.sequence=twelve&size.nothing=3&size.batch=" + "9" * 500,
        "show=node:gone",
        "show=group:0.999.1",
        "show=group:0.length&__proto__=1&findings=x,-1",
    ):
        tab.follow(fragment)
        assert state(tab) == fresh, fragment
    tab.follow("open=0.99,x,,0.0.0.0.0&size.sequence=64&show=")
    assert "64" in state(tab)["sizes"]
    assert state(tab)["chosen"] == fresh["chosen"]


def test_an_odd_name_goes_through_the_address_as_text(visit):
    name = f"{MARKUP} #%2F+é"
    tab = visit(chain(["first", name]))
    tab.page.locator("#search").fill(name)
    tab.press("Enter")
    tab.page.reload()
    assert (state(tab)["chosen"], state(tab)["search"]) == (name, name)
    assert tab.page.locator("img").count() == 0


def test_the_page_of_the_table_survives_a_reload_back_and_a_link(visit):
    tab = visit(chain([f"step{number}" for number in range(80)]))
    tab.page.locator("#later").click()
    second = state(tab)["rows"]
    tab.page.locator("#later").click()
    third = state(tab)["rows"]
    assert second != third
    tab.page.reload()
    assert state(tab)["rows"] == third
    tab.page.go_back()
    assert state(tab)["rows"] == second
    tab.follow(urlsplit(tab.page.url).fragment)
    assert state(tab)["rows"] == second
