"""The bundled scenarios and scripts, for people who have no checkout."""

import ast
import re
from importlib.resources import files
from pathlib import Path

from wsn_sim.errors import InputError, suggestion


def _bundle() -> dict[str, bytes]:
    """By name, with the scripts last."""
    folder = files("wsn_sim.scenarios")
    entries = sorted(folder.iterdir(), key=lambda entry: (entry.name.endswith(".py"), entry.name))
    return {entry.name: entry.read_bytes() for entry in entries if entry.is_file() and entry.name[0] != "_"}


def examples() -> dict[str, str]:
    """Each example's name, and the first line of its opening comment."""
    found = {}
    for name, content in _bundle().items():
        if name.endswith(".toml"):
            found[Path(name).stem] = content.decode().splitlines()[0].lstrip("# ")
        elif name.endswith(".py"):
            found[Path(name).stem] = str(ast.get_docstring(ast.parse(content))).splitlines()[0]
    return found


def write_example(name: str, folder: Path) -> list[Path]:
    """Write the example, and then the bundled files that it names. Nothing that differs is replaced."""
    bundle = _bundle()
    stem = Path(name).stem.lower()
    if stem not in (known := examples()):
        raise InputError(
            f"no example is named {name!r}.{suggestion(stem, known)} `wsn-sim example` lists them."
        )
    needed = [next(file for file in (f"{stem}.toml", f"{stem}.py") if file in bundle)]
    for file in needed:
        named = re.findall(r'"([\w-]+\.(?:csv|py|toml))[":]', bundle[file].decode())
        needed += [other for other in dict.fromkeys(named) if other in bundle and other not in needed]
    for file in needed:
        if (folder / file).exists() and (folder / file).read_bytes() != bundle[file]:
            raise InputError(f"{folder / file} is already here, and differs from the example. Move it first.")
    for file in needed:
        (folder / file).write_bytes(bundle[file])
    return [folder / file for file in needed]
