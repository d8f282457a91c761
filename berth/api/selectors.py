"""Label selectors in kubectl's syntax."""

import re
from functools import lru_cache

from berth.api.constraints import bad_requirements
from berth.kube.objects import Requirement

MAX_TERMS = 64
_WORD = r"[^\s,=!<>()]"
_TERM = re.compile(
    rf"""(?: !\s*(?P<absent>{_WORD}+)
           | (?P<key>{_WORD}+)
             (?: \s*(?P<sign>==|!=|=|<|>)\s*(?P<value>{_WORD}*)
               | \s+(?P<verb>in|not\s*in)\s*\((?P<values>[^()]*)\) )? )
         [^\S\r\n]* (?:[,\r\n][\s,]*|\Z)""",
    re.VERBOSE,
)
_OPERATORS = {"=": "In", "==": "In", "!=": "NotIn", "<": "Lt", ">": "Gt", "in": "In"}
_FORMS = "key=value, key!=value, key in (a,b), key notin (a,b), key or !key"

# Each requirement, by its text.
Selector = tuple[tuple[str, Requirement], ...]


@lru_cache(maxsize=1024)
def parse_selector(text: str) -> Selector:
    """In lower case. A line's end separates terms as a comma does. Raises ValueError."""
    text, position = text.strip().lower(), 0
    terms: list[tuple[str, Requirement]] = []
    if not text:
        raise ValueError("is empty; write one such as region=eu, or remove it")
    while position < len(text):
        if not (term := _TERM.match(text, position)):
            rest = text[position : position + 80]
            raise ValueError(f"cannot read {rest!r}; join with commas any of {_FORMS}")
        if len(terms) == MAX_TERMS:
            raise ValueError(f"has more than the limit of {MAX_TERMS} terms")
        shown, requirement = " ".join(term[0].split()).rstrip(", ")[:80], _requirement(term)
        if mistake := next(bad_requirements(repr(shown), (requirement,), "Gt", "Lt"), ""):
            raise ValueError(mistake)
        terms.append((shown, requirement))
        position = term.end()
    return tuple(terms)


def _requirement(term: re.Match[str]) -> Requirement:
    if term["absent"]:
        return Requirement(term["absent"], "DoesNotExist")
    if term["sign"]:
        return Requirement(term["key"], _OPERATORS[term["sign"]], (term["value"],))
    if term["verb"]:
        values = tuple(filter(None, map(str.strip, term["values"].split(","))))
        return Requirement(term["key"], _OPERATORS.get(term["verb"], "NotIn"), values)
    return Requirement(term["key"], "Exists")
