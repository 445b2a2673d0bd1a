"""Compares what the release gave with what the current code gives. Additions are allowed."""

import math


class OneOf:
    def __init__(self, *values):
        self.values = values

    def __repr__(self):
        return " or ".join(dict.fromkeys(map(repr, self.values)))


class Present:
    """A field whose value is free, such as prose or the time of a write."""

    def __repr__(self):
        return "any value"


def differences(old, new, place=""):
    """A line for each part of `old` that `new` lacks or has changed. A dict may gain keys; a list keeps its length."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from differences(value, new[key], f"{place}/{key}")
            else:
                yield f"{place}/{key}: is missing, and was {value!r:.200}"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{place}/{index}")
    elif not _same(old, new):
        yield f"{place}: was {old!r:.300}, and is {new!r:.300}"


def _same(old, new):
    if isinstance(old, OneOf):
        return any(not list(differences(value, new)) for value in old.values)
    if type(old) in (int, float) and type(new) in (int, float):
        # Fractions can be summed in another order. Whole numbers, such as times, are exact.
        return old == new if type(old) is int else math.isclose(old, new, rel_tol=1e-9, abs_tol=1e-12)
    return isinstance(old, Present) or (type(old) is type(new) and old == new)


def assert_kept(old, new):
    assert old, "the release gave nothing to compare with"
    found = list(differences(old, new))
    assert not found, "\n".join([f"{len(found)} differences from the release:", *found[:30]])


def freed(record, *names):
    return {name: Present() if name in names else value for name, value in record.items()}


def accepts(old, new):
    """Whether the JSON schema `new` takes every value that `old` does."""
    return all(any(_covers(one, other) for other in new.get("anyOf", [new])) for one in old.get("anyOf", [old]))


def _covers(old, new):
    lows = ("minimum", "exclusiveMinimum", "minLength", "minItems")
    highs = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")
    return (
        new.get("type") in (None, old.get("type"))
        and ("enum" not in new or ("enum" in old and set(old["enum"]) <= set(new["enum"])))
        and all(new[word] <= old.get(word, -math.inf) for word in lows if word in new)
        and all(new[word] >= old.get(word, math.inf) for word in highs if word in new)
        and all(accepts(old.get(word, {}), new[word]) for word in ("items", "additionalProperties") if word in new)
    )


def assert_parameters_kept(old, new):
    """Each is {name: {"default", "required", "schema", ...}}. A new parameter must be optional."""
    assert_kept({name: freed(each, "schema", "required") for name, each in old.items()}, new)
    narrowed = [name for name in old if not accepts(old[name]["schema"], new[name]["schema"])]
    assert not narrowed, {name: (old[name]["schema"], new[name]["schema"]) for name in narrowed}
    demanded = [name for name in new if new[name].get("required") and not old.get(name, {}).get("required")]
    assert not demanded, f"these have become required: {demanded}"
