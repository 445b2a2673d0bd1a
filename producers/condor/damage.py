"""How the reader of any file format gives up."""

MAX_AD_CHARACTERS = 16_000_000
BLOCK_CHARACTERS = 1 << 18


class Damaged(Exception):
    """The file cannot be read further. The message says where and why, and quotes nothing, as that may be secret."""
