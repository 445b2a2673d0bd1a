"""Patterns that a setting's text must match, each with the words that an error uses for it."""

from msgspec import Meta

_IN_WORDS: dict[str, str] = {}


def matching(pattern: str, in_words: str) -> Meta:
    _IN_WORDS[pattern] = in_words
    return Meta(pattern=pattern)


def explained(message: str) -> str:
    """msgspec's message, with words in place of a pattern."""
    for pattern, in_words in _IN_WORDS.items():
        message = message.replace(f"`str` matching regex {pattern!r}", in_words)
    return message
