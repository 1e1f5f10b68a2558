"""Writes docs/reference/python.md from the signatures and docstrings of the `treadle` package.

It parses the sources and imports nothing from them. It fails if anything public is undocumented.
"""

from __future__ import annotations

import argparse
import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "python" / "treadle"
PAGE = ROOT / "docs" / "reference" / "python.md"
# These lead the page. The other public names follow in the order of __all__.
FIRST = ["Feed", "Feature", "Context", "FeatureList", "Ragged", "Results", "Stats", "task", "Task"]
INTRODUCTION = """\
# Python API

<!-- scripts/build_python_reference.py writes this page. Edit the docstrings, and run it. -->

This page lists everything public in the `treadle` package. [Read your data](../guides/read-data.md)
shows how to start, and [the feed](feed.md) describes a feed's behaviour in depth. The release is in
`treadle.__version__`."""


def public_definitions() -> list[ast.ClassDef | ast.FunctionDef]:
    """Follows each name in __all__ to the module that __init__.py imports it from."""
    exported: list[str] = []
    modules: dict[str, str] = {}
    for node in ast.parse((PACKAGE / "__init__.py").read_text()).body:
        if isinstance(node, ast.ImportFrom) and node.module:
            modules.update({alias.name: node.module.split(".")[-1] for alias in node.names})
        elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            exported = ast.literal_eval(node.value)
    return [
        node
        for name in dict.fromkeys(FIRST + exported)
        for node in ast.parse((PACKAGE / f"{modules[name]}.py").read_text()).body
        if isinstance(node, (ast.ClassDef, ast.FunctionDef)) and node.name == name
    ]


def keras_definitions() -> list[ast.ClassDef | ast.FunctionDef]:
    """Follows the imports that treadle.keras has for type checkers."""
    imports = ast.walk(ast.parse((PACKAGE / "keras" / "__init__.py").read_text()))
    return [
        node
        for each in imports
        if isinstance(each, ast.ImportFrom) and (each.module or "").startswith("treadle.keras.")
        for node in ast.parse(
            (PACKAGE / "keras" / f"{str(each.module).split('.')[-1]}.py").read_text()
        ).body
        if isinstance(node, (ast.ClassDef, ast.FunctionDef)) and node.name == each.names[0].name
    ]


def docstring(node: ast.ClassDef | ast.FunctionDef) -> tuple[str, dict[str, str]]:
    """Returns the text before "Args:", and the description of each argument."""
    text, _, arguments = (ast.get_docstring(node) or "").partition("\n\nArgs:\n")
    if not text:
        sys.exit(f"{node.name} has no docstring")
    return text, dict(re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", arguments, re.MULTILINE))


def parameter(name: str, annotation: ast.expr | None, default: ast.expr | None) -> str:
    text = f"{name}: {ast.unparse(annotation)}" if annotation else name
    return f"{text} = {ast.unparse(default)}".replace("'", '"') if default else text


def parameters(node: ast.ClassDef | ast.FunctionDef) -> list[str]:
    """Returns those of a function, of a class's __init__, or of a dataclass."""
    if isinstance(node, ast.ClassDef):
        for member in node.body:
            if isinstance(member, ast.FunctionDef) and member.name == "__init__":
                return parameters(member)
        fields = [member for member in node.body if isinstance(member, ast.AnnAssign)]
        return [parameter(ast.unparse(f.target), f.annotation, f.value) for f in fields]
    given = node.args
    required: list[ast.expr | None] = [None] * (len(given.args) - len(given.defaults))
    positional = zip(given.args, [*required, *given.defaults])
    listed = [parameter(a.arg, a.annotation, value) for a, value in positional if a.arg != "self"]
    keywords = zip(given.kwonlyargs, given.kw_defaults)
    named = [parameter(a.arg, a.annotation, value) for a, value in keywords]
    return [*listed, "*", *named] if named else listed


def signature(name: str, node: ast.ClassDef | ast.FunctionDef) -> str:
    returns = node.returns if isinstance(node, ast.FunctionDef) else None
    result = f" -> {ast.unparse(returns)}" if returns else ""
    if {"property", "cached_property"} & set(map(ast.unparse, node.decorator_list)):
        return parameter(name, returns, None)
    line = f"{name}({', '.join(parameters(node))}){result}"
    if len(line) <= 100:
        return line
    return "\n".join([f"{name}(", *(f"    {each}," for each in parameters(node)), f"){result}"])


def table(heading: str, rows: dict[str, str]) -> str:
    lines = [f"`{name}` | {' '.join(text.split())}" for name, text in rows.items()]
    return "\n".join([f"| {heading} | Meaning |", "|---|---|", *(f"| {each} |" for each in lines)])


def fields(node: ast.ClassDef) -> dict[str, str]:
    """Returns each public field's declaration, and the docstring that follows it."""
    found = {}
    for field, following in zip(node.body, [*node.body[1:], None]):
        if isinstance(field, ast.AnnAssign) and not ast.unparse(field.target).startswith("_"):
            if not isinstance(following, ast.Expr):
                sys.exit(f"{node.name}.{ast.unparse(field.target)} has no docstring")
            found[ast.unparse(field).replace("|", r"\|")] = ast.literal_eval(following.value)
    return found


def blocks(
    node: ast.ClassDef | ast.FunctionDef, owner: str = "", module: str = "treadle"
) -> Iterator[str]:
    """Yields the Markdown of a definition, and then that of its public methods."""
    name = f"{owner or module}.{node.name}"
    text, arguments = docstring(node)
    yield f"{'###' if owner else '##'} `{name}`"
    # A class that documents no arguments is one that scripts receive, and do not construct.
    if arguments or isinstance(node, ast.FunctionDef):
        if list(arguments) != [each.split(":")[0] for each in parameters(node) if each != "*"]:
            sys.exit(f"the Args of {name} do not match its signature")
        yield f"```text\n{signature(name, node)}\n```"
    yield text
    if arguments:
        yield table("Argument", arguments)
    if isinstance(node, ast.ClassDef):
        if not arguments and fields(node):
            yield table("Field", fields(node))
        for member in node.body:
            if isinstance(member, ast.FunctionDef) and re.match("[a-z]|__iter__", member.name):
                yield from blocks(member, node.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if the page is stale")
    check = parser.parse_args().check
    sections = [block for node in public_definitions() for block in blocks(node)]
    for node in keras_definitions():
        sections += blocks(node, module="treadle.keras")
    page = "\n\n".join([INTRODUCTION, *sections]) + "\n"
    if not check:
        PAGE.write_text(page)
    elif not PAGE.exists() or PAGE.read_text() != page:
        sys.exit(f"{PAGE.relative_to(ROOT)} is stale; run scripts/build_python_reference.py")


if __name__ == "__main__":
    main()
