from batchscope.web.pages import charts


def test_a_missing_period_is_a_gap_and_the_axis_has_a_human_unit():
    points = {0: 2 * 2**30, 120: 3 * 2**30}
    line = charts.over_time("Memory", {"a": points}, "bytes", (0, 180), 60).figure
    assert line["data"][0]["y"] == [2, 2, None, None, 3, 3]
    assert line["layout"]["yaxis"]["title"]["text"] == "GiB"
    [stack] = charts.over_time("Memory", {"a": points}, "bytes", (0, 180), 60, stacked=True).figure["data"]
    assert dict(zip(stack["x"], stack["y"], strict=True)) == {"1970-01-01T00:00:00": 2, "1970-01-01T00:02:00": 3}


def test_neighbouring_shaded_periods_are_one_band():
    chart = charts.over_time("Jobs", {"a": {0: 1}}, "jobs", (0, 600), 60, shaded={60, 120, 300})
    bands = [(shape["x0"][-5:], shape["x1"][-5:]) for shape in chart.figure["layout"]["shapes"]]
    assert bands == [("01:00", "03:00"), ("05:00", "06:00")]
