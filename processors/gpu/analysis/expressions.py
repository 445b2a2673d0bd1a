"""Formulas, parsed into a tree that can hold nothing but arithmetic, columns, variables and the listed functions."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

MAX_LENGTH = 50_000
# A sum over 128 channels, written out, is about 130 deep.
MAX_DEPTH = 200
# Stands for the number of the row in a table that has one per L2 channel.
CHANNEL = "$channel"
BLANK = float("nan")

# How many arguments each function takes.
FUNCTIONS = {
    "AVG": (1,),
    "SUM": (1,),
    "STD": (1,),
    "MEDIAN": (1,),
    "QUANTILE": (2,),
    "MIN": (1, 2),
    "MAX": (1, 2),
    "ROUND": (2,),
    "MOD": (2,),
    "TO_INT": (1,),
    "NOISE_CLAMP": (2,),
    "OR_ZERO": (1,),
}
_OPERATORS: dict[type[ast.AST], str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_COMPARISONS: dict[type[ast.AST], str] = {
    ast.NotEq: "!=",
    ast.Eq: "==",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
# Python's parser has no "$".
_DOLLAR = "dollar__"


class BadFormula(ValueError):
    """The message says what is not understood."""


@dataclass(frozen=True, slots=True)
class Node:
    kind: Literal["number", "column", "variable", "apply"]
    name: str = ""
    arguments: tuple["Node", ...] = ()
    number: float = BLANK


@lru_cache(maxsize=4096)
def parse(formula: str) -> Node:
    if len(formula) > MAX_LENGTH:
        raise BadFormula(f"the formula is longer than {MAX_LENGTH} characters")
    source = re.sub(r"\s+", " ", formula).strip().replace("$", _DOLLAR)
    try:
        return _convert(ast.parse(source, mode="eval").body, 0)
    except SyntaxError as error:
        raise BadFormula(f"not a formula ({error.msg})") from None
    except UnicodeError:
        raise BadFormula("the formula is not valid Unicode") from None
    except (RecursionError, MemoryError, OverflowError):
        raise BadFormula("the formula is too large") from None


def names(node: Node, kind: str) -> Iterator[str]:
    if node.kind == kind:
        yield node.name
    for argument in node.arguments:
        yield from names(argument, kind)


def _convert(tree: ast.expr, depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise BadFormula(f"the formula is more than {MAX_DEPTH} levels deep")

    def apply(name: str, *arguments: ast.expr) -> Node:
        return Node("apply", name, tuple([_convert(argument, depth + 1) for argument in arguments]))

    match tree:
        case ast.Constant(None):
            return Node("number")
        case ast.Constant(int() | float() as number):
            return Node("number", number=float(number))
        case ast.Name(name) if name.startswith(_DOLLAR):
            return Node("variable", name.removeprefix(_DOLLAR))
        case ast.Name(name):
            return Node("column", name)
        case ast.Subscript(ast.Name(name), ast.Constant(int() as index)):
            return Node("column", f"{name}[{index}]")
        case ast.Subscript(ast.Name(name), ast.Name(index)) if index.replace(_DOLLAR, "$") == CHANNEL:
            return Node("column", f"{name}[{CHANNEL}]")
        case ast.UnaryOp(ast.USub(), operand):
            return apply("-", ast.Constant(0), operand)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return apply(_OPERATORS[type(operator)], left, right)
        case ast.Compare(left, [comparison], [right]) if type(comparison) in _COMPARISONS:
            return apply(_COMPARISONS[type(comparison)], left, right)
        case ast.IfExp(condition, then, otherwise):
            return apply("if", condition, then, otherwise)
        case ast.Call(ast.Name(name), arguments, []):
            if len(arguments) not in FUNCTIONS.get(name, ()):
                raise BadFormula(f"there is no function {name} of {len(arguments)} arguments")
            return apply(name, *arguments)
    raise BadFormula(f"{ast.unparse(tree).replace(_DOLLAR, '$')[:60]} is not allowed in a formula")
