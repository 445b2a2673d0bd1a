"""Small random damage to bytes and to trees of values."""

import re

WORDS = [
    *b'0 -1 1e999 -1e308 nan inf 0x10 1.5 1.2.3 null true [] {} "" [[ ]] { } ( ) " \' \\ | , ; = : - _ % $ # @'.split(),
    *(b"", b" ", b"\n", b"\n\n", b"\r", b"\0", b"\xff", b"\\ud800", b"&#0;", b"0001-01-01", b"9999-12-31T23:59:59"),
    *(text.encode() for text in ("²", "٣", "İ", "\u2028", "😀")),
    *(str(2**power).encode() for power in (31, 33, 53, 63, 64)),
    *(b"9" * 400, b"9" * 5000, b"x" * 600, b"[" * 3000, b"(" * 3000),
]
VALUES = {
    int: [0, 1, -1, 59, 2**31 - 1, 2**31, 2**33 - 1, 2**53, 2**63 - 1, -(2**63)],
    float: [0.0, -1.0, 5e-324, 1e19, 1.7e308, -1.7e308, float("inf"), float("nan")],
    str: ["", " ", "\0", "\n", ".", "/", "@", "0", "²", "9" * 5000, "😀" * 200, "{}", "[]", "null", "[" * 3000, "{"],
    bool: [True, False],
}
# Nearly a whole message, and four times that once it is escaped.
VALUES[str].append("\x01" * 900_000)
_TOKEN = re.compile(rb"[\w.]+|.", re.DOTALL)


def mutated_bytes(random, content):
    for _ in range(random.choice((1, 1, 2, 4))):
        tokens = _TOKEN.findall(content) or [b""]
        at = random.randrange(len(tokens))
        end = at + random.choice((1, 1, 3, 20))
        match random.randrange(10):
            case 0:
                del tokens[at:end]
            case 1:
                tokens[at:at] = tokens[at:end]
            case 2:
                tokens[at] = random.choice(tokens)
            case 3:
                tokens[at] = random.randbytes(1) + tokens[at][1:]
            case 4:
                tokens.insert(at, random.choice(WORDS))
            case 5 if random.random() < 0.3:
                del tokens[at:]
            case _:
                words = [index for index, token in enumerate(tokens) if token[:1].isalnum()]
                tokens[random.choice(words or [at])] = random.choice(WORDS)
        content = b"".join(tokens)
    return content


def mutated_tree(random, value, *, keep_types):
    """A copy with one value changed. Texts are damaged in part as well, since some hold JSON."""
    if not keep_types and random.random() < 0.15:
        return random.choice([None, [], {}, [None], *VALUES[random.choice(list(VALUES))]])
    if isinstance(value, dict) and value:
        key = random.choice(list(value))
        if random.random() < 0.05:
            return {random.choice(VALUES[str]) if name == key else name: each for name, each in value.items()}
        return value | {key: mutated_tree(random, value[key], keep_types=keep_types)}
    if isinstance(value, list | tuple) and value:
        items, at = list(value), random.randrange(len(value))
        if random.random() < 0.15:
            return random.choice([[], items[:at], items + items[at:]])
        items[at] = mutated_tree(random, items[at], keep_types=keep_types)
        return items
    if isinstance(value, str) and len(value) < 100_000 and random.random() < 0.4:
        return mutated_bytes(random, value.encode()).decode(errors="replace")
    if value is not None and random.random() < 0.1:
        return None
    return random.choice(VALUES.get(type(value)) or VALUES[random.choice(list(VALUES))])
