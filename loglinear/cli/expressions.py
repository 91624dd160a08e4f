"""Templates written as in Python, such as `Lower.at(-1) * Suffix(3)`. No code in them is run."""

import ast

from loglinear.features import FeatureTemplate, registry


def parse(text: str) -> list[FeatureTemplate | None]:
    """The templates of a list with commas between them. None stands for the word `default`."""
    try:
        tree = ast.Name(text) if text in registry else ast.parse(text.strip(), mode="eval").body
        nodes = tree.elts if isinstance(tree, ast.Tuple) else [tree]
        return [None if ast.unparse(node) == "default" else _template(node) for node in nodes]
    except (SyntaxError, ValueError, TypeError) as error:
        raise ValueError(f"--features {text}: {getattr(error, 'msg', error)}") from None


def _template(node: ast.expr) -> FeatureTemplate:
    match node:
        case ast.Name(name):
            return registry[name]()
        case ast.Call(ast.Name(name), given, named):
            return registry[name](
                *map(_value, given), **{str(k.arg): _value(k.value) for k in named}
            )
        case ast.Call(ast.Attribute(template, "at"), offsets, []):
            return _template(template).at(*map(ast.literal_eval, offsets))
        case ast.BinOp(left, ast.Mult(), right):
            return _template(left) * _template(right)
    raise ValueError("expected a template's name, with arguments, .at(offsets) or * another")


def _value(node: ast.expr) -> object:
    is_template = isinstance(node, ast.Name | ast.Call | ast.BinOp)
    return _template(node) if is_template else ast.literal_eval(node)
