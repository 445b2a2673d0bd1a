import gzip

import pytest

from batchscope.producers.files.opening import Damaged, Input, text_of

# Long enough that blocks end inside a character, and between a carriage return and its line feed.
TEXT = "zoë 🙂 a\r\n" * 40_000


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]
)
def test_each_encoding_gives_the_same_text(tmp_path, mark, encoding, pack):
    (tmp_path / "file").write_bytes(pack((mark + TEXT).encode(encoding)))
    file = Input(tmp_path / "file")
    assert text_of(file.head()).startswith(TEXT[:100])
    with file.text() as text:
        assert text.read() == TEXT.replace("\r", "")


@pytest.mark.parametrize(("content", "expected"), [(b"", ""), (b"a", "a"), (b"a\xffb\xc3", "a\ufffdb\ufffd")])
def test_bad_bytes_are_replaced(tmp_path, content, expected):
    (tmp_path / "file").write_bytes(content)
    with Input(tmp_path / "file").text() as text:
        assert text.read() == expected


def test_cut_gzip_gives_its_text_and_then_fails(tmp_path):
    (tmp_path / "file").write_bytes(gzip.compress(TEXT.encode())[:-8])
    with pytest.raises(Damaged, match="cut short"), Input(tmp_path / "file").text() as text:
        found = text.read()
    assert found == TEXT.replace("\r", "")
