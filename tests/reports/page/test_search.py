"""Finding a node by the search or by a link, in a browser."""

import pytest

from tests.notation import model
from tests.reports.page.tab import MODELS
from tests.reports.page.test_browsing import chain


def test_a_node_is_found_by_its_name_and_an_exact_match_comes_first(visit):
    tab = visit(chain([f"step{number}" for number in reversed(range(30))]))
    tab.page.locator("#search").fill("step2")
    assert tab.text("#found-nodes h3") == "11 nodes"
    tab.page.get_by_role("button", name="1 more").click()
    assert len(tab.texts("#found-nodes li")) == 11
    tab.page.locator("#search").press("Enter")
    assert tab.text("#trail b") == "step2"


def test_a_node_is_found_by_its_operator(visit):
    tab = visit(MODELS / "unet.onnxtxt")
    tab.page.locator("#search").fill("sigmoid")
    tab.page.locator("#found-nodes li button").click()
    assert tab.text("#trail b") == "/out/Sigmoid"


def test_a_slash_opens_the_search_from_a_size_and_is_a_letter_in_the_search(visit):
    tab = visit(MODELS / "unet.onnxtxt")
    width = tab.page.get_by_label("width", exact=True)
    before = width.input_value()
    width.focus()
    tab.page.keyboard.type("//out/")
    assert (width.input_value(), tab.page.locator("#search").input_value()) == (before, "/out/")


def test_the_cause_of_a_finding_is_a_link(visit):
    tab = visit(MODELS / "transformer_block_wrong_transpose.onnxtxt")
    tab.page.locator(".finding dd.cause").get_by_role("button", name="/attention/keys").click()
    assert tab.text("#trail b") == "/attention/keys"


def test_nodes_in_the_contract_and_in_the_table_are_links(visit):
    tab = visit(MODELS / "transformer_block.onnxtxt")
    tab.page.locator("#contract").get_by_role("button", name="/embed/positions").first.click()
    assert tab.text("#trail b") == "/embed/positions"
    tab.page.locator("#search").fill("/attention/scores")
    tab.page.locator("#tensors tbody").get_by_role("button", name="MatMul").click()
    assert tab.text("#trail b") == "/attention/scores"


def test_a_module_that_only_the_metadata_names_is_found(visit):
    proto = chain([f"node_{number}" for number in range(3)])
    for node, layer in zip(proto.graph.node, (0, 1, 10)):
        scopes = ["", f"layers.{layer}", f"layers.{layer}.q_proj", "relu"]
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=str(scopes))
    tab = visit(proto)
    tab.page.locator("#search").fill("q_proj")
    assert tab.text("#found-nodes h3") == "3 nodes"
    tab.page.locator("#search").fill("layers.1")
    assert tab.texts("#found-nodes li button")[0] == "node_1"


@pytest.mark.parametrize("query", ["[1, 9, 16]", "(1,9,16)", "torch.Size([1, 9, 16])", "1x9x16"])
def test_a_shape_is_found_as_code_prints_it(visit, query):
    tab = visit(model("g (float[1,n,16] x) => (y) { y = Transpose<perm=[0,2,1]>(x) }"))
    tab.type(n=9)
    tab.page.locator("#search").fill(query)
    assert tab.texts("#tensors tbody td:first-child") == ["x"]
