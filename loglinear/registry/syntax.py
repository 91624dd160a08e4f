"""A function's syntax, written so that only an edit of its meaning changes it."""

import ast
import functools
import warnings
from types import CodeType

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
# What does not run, and what Python versions disagree on.
_IGNORED = {"annotation", "returns", "type_comment", "type_params", "kind", "ctx"}


def definition(code: CodeType, source: str) -> Definition | None:
    """Where a module's source defines some code, if it does so just once."""
    found = _definitions(source).get((code.co_name, code.co_firstlineno), [])
    return found[0] if len(found) == 1 else None


@functools.lru_cache(8)
def _definitions(source: str) -> dict[tuple[str, int], list[Definition]]:
    try:
        with warnings.catch_warnings(action="ignore"):  # the import has given them already
            tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return {}
    found: dict[tuple[str, int], list[Definition]] = {}
    for node in ast.walk(tree):
        if isinstance(node, Definition):
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
            found.setdefault((getattr(node, "name", "<lambda>"), first), []).append(node)
    return found


def spelling(function: Definition) -> str:
    """Its arguments and body, without layout, comments, docstrings and annotations."""
    return _spelt([function.args, function.body])


def _spelt(node: object) -> str:
    match node:
        case list():
            return ",".join(filter(None, map(_spelt, node)))
        case ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
            return ""
        case ast.AnnAssign(target, _, ast.expr() as value):
            return _spelt(ast.Assign([target], value))
        case ast.Constant(value):
            return ascii(value)
        case ast.JoinedStr(values):  # Python 3.12 cuts an f-string's text at other places
            texts = (v.value if isinstance(v, ast.Constant) else f"\0{_spelt(v)}\0" for v in values)
            return f"f{''.join(map(str, texts))!a}"
        case ast.AST():
            fields = ((k, _spelt(v)) for k, v in sorted(ast.iter_fields(node)) if k not in _IGNORED)
            return f"{type(node).__name__}({','.join(f'{k}={v}' for k, v in fields if v)})"
    return "" if node is None else ascii(node)


def dotted_names(function: Definition) -> list[list[str]]:
    """Each name that it reads, and each chain of attributes on one, such as `config.LIMIT`."""
    chains = map(_chain, (node for part in _running(function) for node in ast.walk(part)))
    return sorted(filter(None, chains))


def assigned_attributes(function: Definition) -> set[str]:
    """The attributes that it sets on anything but `self`: counters and caches."""
    return {
        node.attr
        for node in ast.walk(function)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if _chain(node.value) != ["self"]
    }


def _running(function: Definition) -> list[ast.AST]:
    return [*function.body] if isinstance(function.body, list) else [function.body]


def _chain(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Attribute) and (head := _chain(node.value)):
        return [*head, node.attr]
    return [node.id] if isinstance(node, ast.Name) else []
