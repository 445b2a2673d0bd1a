import csv

from hypothesis import given
from hypothesis import strategies as st

from batchscope.cli.output import Column, Format, print_rows
from batchscope.query.csv_cells import csv_cell, csv_line
from batchscope.query.units import human


def test_human_units():
    assert [human(value, "bytes") for value in (0, 1023, 1536, 3 * 2**30)] == ["0 B", "1,023 B", "1.5 KiB", "3 GiB"]
    assert [human(value, "seconds") for value in (0, 0.0025, 59, 5400)] == ["0 s", "2.5 ms", "59 s", "1.5 h"]
    assert [human(value, "cores") for value in (0.98765, 1234567)] == ["0.988", "1,234,567"]


def test_names_stay_text(capsys):
    columns, rows = [Column("name"), Column("n")], [{"name": "=1+1", "n": -1}, {"name": "a\x1b\nb", "n": None}]
    print_rows(columns, rows, Format.CSV)
    assert capsys.readouterr().out == 'name,n\n\'=1+1,-1\n"a\x1b\nb",\n'
    print_rows(columns, rows, Format.TABLE)
    assert capsys.readouterr().out.splitlines() == ["name       n", "=1+1      -1", r"a\x1b\nb   -"]


CELLS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.sampled_from('nul,"=-@\r\n\\ é1'))


@given(st.lists(CELLS | st.just("null"), min_size=2, max_size=5))
def test_a_csv_line_reads_back_as_its_cells(values):
    [read] = csv.reader([csv_line(values)])
    for cell, value in zip(read, map(csv_cell, values), strict=True):
        assert float(cell) == value if isinstance(value, float) else cell == ("" if value is None else str(value))


def test_a_json_line_is_ascii_and_has_no_number_that_json_lacks(capsys):
    print_rows([], [{"name": "é", "n": float("nan")}, {"name": "e", "n": [1, 2.5]}], Format.JSONL)
    assert capsys.readouterr().out == '{"name": "\\u00e9", "n": null}\n{"name": "e", "n": [1, 2.5]}\n'
