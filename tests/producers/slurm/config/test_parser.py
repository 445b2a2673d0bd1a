from batchscope.producers.slurm.config import parser
from tests.support.slurm_config import write


def read(folder, files):
    write(folder, files)
    return parser.read(folder / "slurm.conf")


def test_comments_continuations_quotes_and_several_pairs_in_a_line(tmp_path):
    file = read(tmp_path, {"slurm.conf": '# A=0\r\n\r\nA = 1,\\ # why\r\n2 B="x y" # C=3\r\nD=4\\'})
    pairs = [(s.key, s.value, list(line.numbers)) for line in file.lines for s in parser.settings_of(line)[0]]
    assert pairs == [("A", "1,2", [3, 4]), ("B", "x y", [3, 4]), ("D", "4", [5])]


def test_a_correction_keeps_the_rest_of_its_line(tmp_path):
    [line] = read(tmp_path, {"slurm.conf": "A=1 B=2 C=3"}).lines
    assert parser.settings_of(line)[0][1].with_value("9").text == "A=1 B=9 C=3"


def test_includes_are_relative_to_their_file_and_take_wildcards_and_the_cluster(tmp_path):
    files = {
        "slurm.conf": "ClusterName=Alpha\nINCLUDE d/*.conf\ninclude empty/*.conf\nInclude @/%c.conf",
        "d/2.conf": "B=1",
        "d/1.conf": "Include deeper/a",
        "d/deeper/a": "\nA=1",
        "alpha.conf": "C=1",
    }
    file = read(tmp_path, files)
    places = [line.place.removeprefix(f"{tmp_path}/") for line in file.lines]
    assert places == ["slurm.conf:1", "d/deeper/a:2", "d/2.conf:1", "alpha.conf:1"]
    assert file.findings == []


def test_a_loop_a_missing_file_and_a_folder_are_named_and_the_rest_is_read(tmp_path):
    files = {"slurm.conf": "Include d/a\nInclude gone\nInclude d\nB=1", "d/a": "A=1\nInclude ../slurm.conf"}
    file = read(tmp_path, files)
    assert [line.text for line in file.lines] == ["A=1", "B=1"]
    assert [each.place for each in file.findings] == [f"{tmp_path}/{place}" for place in ("d/a:2", "slurm.conf:2", "d")]
