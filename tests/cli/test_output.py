from batchscope.cli.output import Column, Format, print_rows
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
