import ast

from tests.shared import ROOT

# Each may import only those before it.
LAYERS = [
    *(
        "version",
        "collector",
        "errors",
        "arrays",
        "compiling",
        "threads",
        "watcher",
        "limits",
        "units",
        "settings",
    ),
    *("cache", "archive", "parquet", "folders", "spreadsheet"),
    "wire",
    "inference",
    "tolerance",
    "tables",
    "models",
    "fitting",
    "encoders",
    "server",
    "network",
    "simulation",
    "exporting",
    "live",
    *("studies", "reporting", "api", "study_api", "examples", "terminal", "commands", "cli"),
    *("__init__", "__main__"),
]
KEPT_APART = {
    "network": {"inference", "models", "encoders", "fitting", "server"},
    "reporting": {"inference", "models", "encoders", "server", "network", "simulation", "studies"},
}


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(package + alias.name).split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "wsn_sim" and len(name) > 1)


def test_loops_are_compiled_in_one_place():
    """Only there does a loop still compile where numba has nowhere to keep it."""
    sources = (ROOT / "wsn_sim").rglob("*.py")
    assert [path.name for path in sources if "njit" in path.read_text(encoding="utf-8")] == ["compiling.py"]


def test_imports_point_one_way():
    wrong = []
    for path in (ROOT / "wsn_sim").rglob("*.py"):
        layer = path.relative_to(ROOT / "wsn_sim").parts[0].removesuffix(".py")
        allowed = set(LAYERS[: LAYERS.index(layer) + 1]) - KEPT_APART.get(layer, set())
        wrong += [f"{path} imports {other}" for other in imported_layers(path) if other not in allowed]
    assert not wrong
