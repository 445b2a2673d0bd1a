from tests.manual import reference


def test_the_reference_pages_are_those_that_the_code_gives():
    stale = [path.name for path, text in reference.pages().items() if path.read_text() != text]
    assert stale == [], "run ./dev docs"
