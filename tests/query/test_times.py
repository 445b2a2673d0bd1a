import pytest

from batchscope.query.times import parse_time
from batchscope.schemas.errors import WrongUsage

# `date -u -d 2024-03-03T23:00 +%s`
NOW = 1_709_506_800
HOURS_AGO = {
    0: ["now", "2024-03-03T23:00:00Z", "2024-03-03 23:00", "2024/03/03 23:00 UTC", "1709506800", "1709506800000"],
    1: ["2024-03-03T23:00+01:00"],
    1.5: ["1h30m", "90 minutes ago", "1.5h"],
    2: ["2h", "2h ago", "-2h", "now-2h"],
    23: ["today", "2024-03-03", "20240303"],
    47: ["Yesterday"],
}


def test_times_typed_in_the_usual_ways():
    for hours, texts in HOURS_AGO.items():
        for text in texts:
            assert parse_time("--start", text, NOW) == NOW - hours * 3600, text


@pytest.mark.parametrize("text", ["", "2024", "03/04/2024", "2 months", "nan", "2024-02-30"])
def test_an_unclear_time_is_refused(text):
    with pytest.raises(WrongUsage, match="is not a time"):
        parse_time("--start", text, NOW)
