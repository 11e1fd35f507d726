"""No module imports itself through others, whether at the top, late, or by a string."""

import ast
from fnmatch import filter as matching
from pathlib import Path

import networkx as nx
import pytest

ROOT = Path(__file__).parent.parent


def project():
    """Return the text of each module by its name, in which a package ends in `.__init__`."""
    return {
        ".".join(path.relative_to(folder.parent).with_suffix("").parts): path.read_text("utf-8")
        for folder in (ROOT / "shapeir", ROOT / "passes" / "shapeir_passes")
        for path in folder.rglob("*.py")
    }


def pattern(text, module):
    """Return what an f-string may spell, with `*` for each part that only a run can tell."""
    return "".join(
        part.value
        if isinstance(part, ast.Constant)
        else {"__name__": module}.get(ast.unparse(part.value), "*")
        for part in text.values
    )


def imports(tree, module, known, is_for_types=False):
    """Yield each module that is named, and whether only the type checker imports it."""
    if isinstance(tree, ast.Import):
        yield from ((alias.name, is_for_types) for alias in tree.names)
    elif isinstance(tree, ast.ImportFrom):
        assert not tree.level, f"{module} has a relative import"
        for alias in tree.names:
            inner = f"{tree.module}.{alias.name}"
            yield inner if inner in known else tree.module, is_for_types
    elif isinstance(tree, ast.JoinedStr):
        # The top package spells out its lazy imports for the type checker.
        if module != "shapeir" and (spelt := pattern(tree, module)).startswith("shapeir"):
            yield from ((name, False) for name in matching(known, spelt))
    elif isinstance(tree, ast.Call) and ast.unparse(tree.func).endswith("import_module"):
        if isinstance(tree.args[0], ast.Constant):
            yield tree.args[0].value, False
        yield from imports(tree.args[0], module, known)
    elif isinstance(tree, ast.Constant):
        if isinstance(tree.value, str) and "." in tree.value:
            yield tree.value, False
    else:
        is_guard = isinstance(tree, ast.If) and ast.unparse(tree.test) == "TYPE_CHECKING"
        for child in ast.iter_child_nodes(tree):
            is_guarded = is_for_types or (is_guard and child in tree.body)
            yield from imports(child, module, known, is_guarded)


def circles(sources):
    packages = {name.removesuffix(".__init__"): name.rpartition(".")[0] for name in sources}
    graph = nx.DiGraph()
    for name, text in sources.items():
        module = name.removesuffix(".__init__")
        for imported, is_for_types in imports(ast.parse(text), module, packages):
            if imported not in packages or imported == module:
                continue
            if is_for_types and packages[imported] == packages[module] != "shapeir":
                continue
            graph.add_edge(module, imported)
            parts = imported.split(".")
            for length in range(2, len(parts)):  # a package runs before its modules
                package = ".".join(parts[:length])
                if not f"{module}.".startswith(f"{package}."):
                    graph.add_edge(module, package)
    groups = (group for group in nx.strongly_connected_components(graph) if len(group) > 1)
    return [[source for source, _ in nx.find_cycle(graph.subgraph(group))] for group in groups]


def test_the_project_has_no_import_circle():
    assert circles(project()) == []


@pytest.mark.parametrize(
    "text",
    [
        "import shapeir.b.second",
        "from shapeir.b import second",
        "def late():\n    from shapeir.b.second import name",
        "import_module('shapeir.b.second')",
        "import_module(f'shapeir.b.{name}')",
        "RULES = 'shapeir.b.second'",
        "if TYPE_CHECKING:\n    import shapeir.b.second",
    ],
)
def test_every_kind_of_import_closes_a_circle(text):
    sources = {"shapeir.a.first": text, "shapeir.b.second": "import shapeir.a.first"}
    assert [sorted(circle) for circle in circles(sources)] == [sorted(sources)]


def test_the_type_checker_may_have_a_circle_within_a_package():
    first = "if TYPE_CHECKING:\n    import shapeir.a.second"
    assert not circles({"shapeir.a.first": first, "shapeir.a.second": "import shapeir.a.first"})
