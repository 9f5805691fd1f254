import zipfile

import pytest
from openpyxl import Workbook

from milbench.data import limits
from milbench.data.ids import IdIndex
from milbench.data.tables import read_table
from milbench.data.values import parse_times
from milbench.errors import InputError, Problems
from milbench.experiment.yaml_text import parse_yaml, quoted

PLAIN = "slide_id,months\n007,1.5\na.1,1200\n"


def read(path):
    table, problems = read_table(path, ["slide_id", "months"]), Problems()
    times = parse_times(table.column("months"), "months", problems)
    problems.raise_any()
    return dict(zip((cell.text for cell in table.column("slide_id")), times, strict=True))


def workbook(path, rows, **cells):
    book = Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    for place, value in cells.items():
        sheet[place] = value
    book.save(path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(",", "\t"),
        "sep=;\nslide_id;months\n007;1,5\na.1;1200\n",
        "Cohort, March\n,\n\n" + PLAIN + ",\n\n",
        ' Slide ID , MONTHS\n 007 ,"1,5"\n"a.1", 1200 \n',
        "slide_id,months,\n007,1.5,0\nslide_id,months,\na.1,1.2e3,1\n",
    ],
)
def test_text_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert read(tmp_path / "t.csv") == {"007": 1.5, "a.1": 1200}


def test_zipped_tables_and_workbooks(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.csv.zip", "w") as archive:
        archive.writestr("t.csv.zip", PLAIN)
    assert read(tmp_path / "t.csv.zip") == {"007": 1.5, "a.1": 1200}
    rows = [["Title"], [], ["slide_id", "months"], ["007", 1.5], [], [7, 1200]]
    assert read(workbook(tmp_path / "t.xlsx", rows)) == {"007": 1.5, "7": 1200}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", PLAIN.encode("utf-16"), "not UTF-8"),
        ("t.csv", b"slide_id,months\na,1,5\n", "line 2 has more cells"),
        ("t.csv", b'slide_id,months\n"a,1\nb,2\n', "quotation mark"),
        ("t.csv", b"slide_id;months\na;1.200\nb;35\n", "thousands or decimals"),
        ("t.csv", b"slide_id,month\na,1\n", "Did you mean 'month'"),
        ("t.csv", b"slide_id,months,months\na,1,2\n", "2 columns called"),
        ("t.xlsx", PLAIN.encode(), "cannot be read"),
    ],
)
def test_unclear_tables_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize("limit", ["TABLE_BYTES", "TABLE_LINES", "TABLE_CELLS"])
def test_limits_hold_for_what_an_archive_unpacks_to(tmp_path, monkeypatch, limit):
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.csv", PLAIN + ",\n" * 2000)
    monkeypatch.setattr(limits, limit, 1000)
    with pytest.raises(InputError, match="too large for a table"):
        read(tmp_path / "t.zip")


def test_a_workbook_of_vast_extent_is_refused(tmp_path):
    far = {f"XFD{line}": 1 for line in range(2, 700)}
    with pytest.raises(InputError, match="too large for a table"):
        read(workbook(tmp_path / "t.xlsx", [["slide_id", "months"]], **far))


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("007", "007"),
        ("7", "7"),
        ("07", None),
        ("123.0", "123"),
        ("5.0", "5.0"),
        ("a.b.SVS", "a.b"),
        ("A.B", "a.b"),
        ("a", None),
        ("C:\\features\\a.b.pt", "a.b"),
        ("13/345", None),
    ],
)
def test_ids_are_text(text, meant):
    assert IdIndex(["007", "7", "123", "5", "5.0", "a.b", "12/345"]).find(text) == meant


def test_an_id_saved_as_a_number_must_be_unambiguous():
    with pytest.raises(InputError, match="could mean any of 007, 7"):
        IdIndex(["007", "7"]).find("7.0")


def test_yaml_keeps_text_and_shares_anchors():
    text = "\ufeffa: &a {x: [no, 007, 1e-4]}\r\nb: &b {<<: *a, x: 1}\r\nc: {<<: *b}"
    assert parse_yaml(text.encode(), "f") == {"a": {"x": ["no", "007", 1e-4]}, "b": {"x": 1}, "c": {"x": 1}}


@pytest.mark.parametrize("text", ["true", "1", 'a "b": #c', "é\n\\\u2028\x85\x00", "word " * 100])
def test_quoted_text_reads_back(text):
    assert parse_yaml(f"[{quoted(text)}]  # comment", "f") == [text]


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))
BAD_YAML = {
    "given twice": "a: 1\nA: 2",
    "nested more": "[" * 5000,
    "more than 30 deep": "&a [*a]",
    "expands to": ALIASES,
    "too large": "#" * (2**20 + 1),
    "not valid YAML": "!!int x",
}


@pytest.mark.parametrize("message", BAD_YAML)
def test_bad_yaml_is_refused(message):
    with pytest.raises(InputError, match=message):
        parse_yaml(BAD_YAML[message], "f")
