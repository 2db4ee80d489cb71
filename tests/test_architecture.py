"""The package follows docs/architecture.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "addgp"


def layers():
    """Each top-level module's row in the page's first table."""
    table = (ROOT / "docs/architecture.md").read_text().split("\n\n| module |")[1].split("\n\n")[0]
    rows = [re.findall(r"`(\w+)/?`", line.split("|")[1]) for line in table.splitlines()[2:]]
    return {name: number for number, names in enumerate(rows) for name in names}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_the_page_lists_every_module():
    assert set(layers()) == {path.stem for path in PACKAGE.iterdir() if not re.match(r"__|py\.", path.name)}


def test_imports_run_down_the_page():
    order, edges = layers(), set()
    for path in PACKAGE.rglob("*.py"):
        importer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        edges |= {(importer, parts[1]) for parts in imports(path) if parts[0] == "addgp" and len(parts) > 1}
    edges = {(a, b) for a, b in edges if a != b and a in order and b in order}
    assert ("model", "mcmc") in edges
    assert [(a, b) for a, b in edges if order[a] >= order[b]] == []
