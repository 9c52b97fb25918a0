"""Digests of the source code of a Hypothesis test. Unlike the points that it draws, they are equal in every run."""

import ast
import hashlib
import inspect
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from types import CodeType

_LIBRARY_DIRECTORIES = (
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")),
    Path(__file__).parents[1],
)


def compute_body_digest(code_objects: Iterable[CodeType]) -> str:
    """Hash the user's functions without comments, parameter names and literal arguments of `require`."""
    statements: list[ast.AST] = []
    for code in code_objects:
        function = _parse_function(code)
        if function is None or any(map(Path(code.co_filename).is_relative_to, _LIBRARY_DIRECTORIES)):
            continue
        parameter_names = [parameter.arg for parameter in (*function.args.args, *function.args.kwonlyargs)]
        for node in ast.walk(function):
            if isinstance(node, ast.Name) and node.id in parameter_names:
                node.id = f"_{parameter_names.index(node.id)}"
            elif isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "require":
                # A literal is the same in every example, so it is compared by its value.
                node.keywords = [keyword for keyword in node.keywords if _contains_name(keyword)]
        statements += function.body[1:] if ast.get_docstring(function) else function.body
    return _hash_nodes(statements)


def compute_strategy_digest(code: CodeType, argument_name: str) -> str:
    """Hash the expression that `@given` has for `argument_name`, or else all of its positional arguments."""
    expressions: list[ast.AST] = []
    function = _parse_function(code)
    for decorator in function.decorator_list if function else ():
        if isinstance(decorator, ast.Call) and ast.unparse(decorator.func).endswith("given"):
            expressions += decorator.args
            expressions += [keyword.value for keyword in decorator.keywords if keyword.arg in (argument_name, None)]
    return _hash_nodes(expressions)


def _parse_function(code: CodeType) -> ast.FunctionDef | None:
    """Return None for a lambda, and for code without a source file."""
    try:
        source = inspect.getsource(code)
        module = ast.parse(f"if True:\n{source}" if source[0].isspace() else source)
    except OSError, SyntaxError:
        return None
    functions = (node for node in ast.walk(module) if isinstance(node, ast.FunctionDef))
    return next((function for function in functions if function.name == code.co_name), None)


def _contains_name(node: ast.AST) -> bool:
    return any(isinstance(child, ast.Name) for child in ast.walk(node))


def _hash_nodes(nodes: Iterable[ast.AST]) -> str:
    return hashlib.sha256("\n".join(map(ast.unparse, nodes)).encode()).hexdigest()[:16]
