"""Tells whether a change to a manifest or a lockfile concerns only development dependencies.

The first quarantine often arrives with `uv add --dev quarantine-gate`. That edits `pyproject.toml` and `uv.lock`, and
leaves the product as it was.
"""

import json
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tomli

from gate.vcs.change import Change, Tree, readable

_DEVELOPMENT_EXTRAS = ("dev", "test", "tests", "testing", "lint", "docs")


def only_for_development(change: Change, path: str) -> bool:
    """Whether a manifest or a lockfile says the same about the product as it did. False if that cannot be told."""
    read = _READERS.get(posixpath.basename(path))
    try:
        return read is not None and read(change.base, path) == read(change.head, path)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False


def _pyproject(tree: Tree, path: str) -> Any:
    manifest = _toml(tree, path)
    groups = manifest.get("tool", {}).get("poetry", {}).get("group", ())
    return _without(
        manifest,
        ("dependency-groups",),
        *(("project", "optional-dependencies", extra) for extra in _DEVELOPMENT_EXTRAS),
        *(("tool", tool, "dev-dependencies") for tool in ("uv", "poetry", "pdm")),
        *(("tool", "poetry", "group", group) for group in groups if group != "main"),
    )


def _uv(tree: Tree, path: str) -> object:
    extras = (("optional-dependencies", extra) for extra in _DEVELOPMENT_EXTRAS)
    development = [("dev-dependencies",), ("metadata",), *extras]
    packages = _toml(tree, path)["package"]
    own = {each["name"] for each in packages if each["source"].keys() & {"editable", "virtual"}}
    packages = [_without(each, *development) if each["name"] in own else each for each in packages]

    def needs(package: Any) -> Iterable[str]:
        lists = package.get("dependencies", ()), *package.get("optional-dependencies", {}).values()
        return (each["name"] for listed in lists for each in listed)

    return _reached([(each["name"], each) for each in packages], own, needs)


def _poetry(tree: Tree, path: str) -> object:
    """Some versions of this lockfile do not say which group a package is in, so the manifest is asked."""
    manifest = _pyproject(tree, posixpath.join(posixpath.dirname(path), "pyproject.toml"))
    project, poetry = manifest.get("project", {}), manifest.get("tool", {}).get("poetry", {})
    lists = (
        project.get("dependencies", ()),
        *project.get("optional-dependencies", {}).values(),
        poetry.get("dependencies", ()),
        poetry.get("group", {}).get("main", {}).get("dependencies", ()),
    )
    locked = _toml(tree, path)["package"]
    packages = [(_name(each["name"]), _without(each, ("groups",), ("markers",))) for each in locked]
    roots = (_name(each) for listed in lists for each in listed)
    return _reached(packages, roots, lambda package: map(_name, package.get("dependencies", ())))


def _package(tree: Tree, path: str) -> object:
    return _without(json.loads(readable(tree, path)), ("devDependencies",))


def _npm(tree: Tree, path: str) -> object:
    lock = json.loads(readable(tree, path))
    packages = lock.get("packages") or lock["dependencies"]  # The second is the first format's.
    unused = ("devDependencies",), ("devOptional",), ("peer",)
    return {place: _without(package, *unused) for place, package in packages.items() if not package.get("dev")}


def _pnpm(tree: Tree, path: str) -> object:
    import yaml  # It is slow to load.

    try:
        lock = yaml.load(readable(tree, path), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise ValueError(path) from error
    projects = {folder: _pnpm_needs(each) for folder, each in lock.get("importers", {".": lock}).items()}
    listed = lock.get("snapshots") or lock.get("packages", {})  # Before version 9, `packages` had the graph.
    packages = [(key.removeprefix("/"), _without(each or {}, ("dev",))) for key, each in listed.items()]
    return projects, _reached(packages, (key for keys in projects.values() for key in keys), _pnpm_needs)


def _pnpm_needs(package: Any) -> list[str]:
    """The keys that its dependencies may have: `name@1.0`, `name/1.0` in old files, or an alias's version alone."""
    needed = {**package.get("dependencies", {}), **package.get("optionalDependencies", {})} if package else {}
    versions = {name: each["version"] if isinstance(each, dict) else each for name, each in needed.items()}
    return [key for name, at in versions.items() for key in (f"{name}@{at}", f"{name}/{at}", at.removeprefix("/"))]


def _reached(packages: list[tuple[str, Any]], roots: Iterable[str], needs: Callable[[Any], Iterable[str]]) -> list[Any]:
    """The packages that the roots need, directly or not. Several versions of one may share a name."""
    names: set[str] = set()
    new = set(roots)
    while new:
        names |= new
        new = {needed for name, package in packages if name in new for needed in needs(package)} - names
    return [(name, package) for name, package in packages if name in names]


def _without(table: Any, *addresses: tuple[str, ...]) -> Any:
    """A table without some nested keys, and without the tables that this leaves empty."""
    kept = {}
    for key, value in table.items():
        inner = [address[1:] for address in addresses if address[0] == key]
        if () not in inner and (not inner or (value := _without(value, *inner))):
            kept[key] = value
    return kept


def _toml(tree: Tree, path: str) -> Any:
    if path not in tree.files:
        raise KeyError(path)
    return tomli.loads(readable(tree, path).decode("utf-8-sig"))


def _name(requirement: str) -> str:
    """`Ruamel.YAML>=0.18` is `ruamel-yaml`."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


# Each gives what a file says about the product, for comparing two versions.
_READERS: Mapping[str, Callable[[Tree, str], object]] = {
    "pyproject.toml": _pyproject,
    "uv.lock": _uv,
    "poetry.lock": _poetry,
    "package.json": _package,
    "package-lock.json": _npm,
    "npm-shrinkwrap.json": _npm,
    "pnpm-lock.yaml": _pnpm,
}
