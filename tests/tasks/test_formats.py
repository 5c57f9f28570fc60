"""Workbooks, Parquet, and text as Excel saves it."""

import datetime
import zipfile

import openpyxl
import pytest
from arro3.core import Array, DataType, Table
from arro3.io import write_parquet
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font

from pytest_thinkbudget import Task, ThinkBudgetError, task_file


@pytest.fixture
def book():
    return openpyxl.Workbook()


@pytest.fixture
def load(book, tmp_path):
    def load(*rows):
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / "a.tasks.xlsx")
        return task_file(tmp_path / "a.tasks.xlsx").load(None)

    return load


@pytest.mark.parametrize(
    ("encoding", "prompt"),
    [
        ("cp1252", "Wie groß ist die Tür für 5 €?"),
        ("cp1251", "Сколько дней в неделе?"),
        ("cp932", "一週間は何日ですか。"),
        ("utf-16", "Größe?"),
        ("utf-8", "Größe?"),
    ],
)
def test_text_as_excel_saves_it(tmp_path, encoding, prompt):
    (tmp_path / "a.tsv").write_bytes(f"prompt\tanswer\r\n{prompt}\t7,5\r\n".encode(encoding))
    if not encoding.startswith("utf"):
        with pytest.raises(ThinkBudgetError, match=r"line 2: .*CSV UTF-8.*--think-encoding"):
            task_file(tmp_path / "a.tsv").load(None)
    # A Unicode file stays so, whatever is said of the run's other files.
    named = "cp1252" if encoding.startswith("utf") else encoding
    loaded = task_file(tmp_path / "a.tsv", encoding=named).load(None)
    assert loaded.tasks == [Task(id="001", prompt=prompt, answer=7.5)]


@pytest.mark.parametrize("encoding", [None, "cp1252"])
def test_a_file_in_two_encodings_is_refused_at_the_stray_line(tmp_path, encoding):
    rows = "prompt,answer\n" + "Größe?,1\n" * 20
    (tmp_path / "a.csv").write_bytes(rows.encode() + "Tür?,2\n".encode("cp1252"))
    with pytest.raises(ThinkBudgetError, match="line 22"):
        task_file(tmp_path / "a.csv", encoding=encoding).load(None)


def test_a_resumed_run_keeps_the_encoding(project):
    (project.path / "a.tasks.csv").write_bytes("prompt,answer\n几?,1\n".encode("gbk"))
    run = project.run("--think-encoding=gbk", "--budget=0")
    assert len(project.run(f"--think-resume={run.folder}", "--budget=8").records) == 2


@pytest.mark.parametrize(
    ("value", "form", "shown"),
    [
        (5, '0" kg"', "5 kg"),
        (21.6449, '"$"#,##0.00', "$21.64"),
        (1234.5, "[$€-407]#,##0", "€1,235"),
        (0.125, "0.0%", "12.5%"),
        (-3, "0;[Red]-0", "-3"),
        (0.1 + 0.2, "General", "0.3"),
        ("First_x0020_Name", "General", "First_x0020_Name"),
    ],
)
def test_a_prompt_holds_what_the_cell_shows(book, load, value, form, shown):
    book.active.append(["prompt", "answer"])
    book.active.append([value, 1])
    book.active["A2"].number_format = form
    assert load().tasks[0].prompt == shown


@pytest.mark.parametrize(
    ("value", "style", "cause"),
    [
        (CellRichText("2", TextBlock(InlineFont(vertAlign="superscript"), "10")), {}, "raised"),
        (CellRichText("a ", TextBlock(InlineFont(strike=True), "big")), {}, "struck"),
        ("old", {"font": Font(strike=True)}, "struck"),
        ('="a"&"b"', {}, "no saved result"),
        (0.75, {"number_format": "# ?/?"}, "format"),
        (1500, {"number_format": '0,"K"'}, "format"),
    ],
)
def test_a_cell_whose_meaning_is_in_doubt_is_named(book, load, value, style, cause):
    book.active.append(["context", "prompt", "answer"])
    book.active.append([value, "?", 1])
    for name, setting in style.items():
        setattr(book.active["A2"], name, setting)
    with pytest.raises(ThinkBudgetError, match=f"cell A2 .*{cause}"):
        load()


def test_a_hidden_row_is_refused(book, load):
    book.active.row_dimensions[3].hidden = True
    with pytest.raises(ThinkBudgetError, match="3 is in a hidden row"):
        load(["prompt", "answer"], ["a", 1], ["b", 2])


@pytest.mark.parametrize(
    ("value", "form", "answer"),
    [
        (0.07, "0%", "7"),
        (7, '0"%"', "7"),
        (1250.5, "#,##0.00", "1250.5"),
        (2134, "00000", "02134"),
        (0, "General", "0"),
        (False, "General", "FALSE"),
        (datetime.date(2031, 5, 6), "dd/mm/yyyy", "2031-05-06"),
    ],
)
def test_a_cell_is_read_as_it_is_shown(book, load, value, form, answer):
    book.active.append(["prompt", "answer"])
    book.active.append(["?", value])
    book.active["B2"].number_format = form
    assert load().tasks[0].answer == answer


def test_titles_merged_cells_and_other_sheets(book, load):
    book.create_sheet("About", 0).append(["Made in May", "by us"])
    book.active = 1
    for row in [["Quiz"], [], ["context", "question", "answer"], ["Ann is 4.", "Age?", 4]]:
        book.active.append([None, *row])
    book.active.append([None, None, "Next year?", 5])
    book.active.merge_cells("B4:B5")
    book.active["XFD1048576"].number_format = "0%"
    loaded = load()
    assert [task.prompt for task in loaded.tasks] == [
        "Ann is 4.\n\nAge?",
        "Ann is 4.\n\nNext year?",
    ]
    assert loaded.unused == ["sheet About"]


@pytest.mark.parametrize("cell", ["#REF!", datetime.time(4, 30)])
def test_a_broken_cell_is_refused_only_where_it_is_used(load, cell):
    assert len(load(["prompt", "answer", "_notes"], ["?", 1, cell]).tasks) == 1
    with pytest.raises(ThinkBudgetError, match="row 3: cell B3"):
        load(["?", cell])


def test_tasks_on_two_sheets_are_refused(book, load):
    book.create_sheet("More").append(["prompt", "answer"])
    with pytest.raises(ThinkBudgetError, match=r"several sheets \(Sheet, More\)"):
        load(["prompt", "answer"], ["?", 1])


def test_a_workbook_that_unpacks_past_the_limit_is_not_opened(tmp_path):
    with zipfile.ZipFile(
        tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(150_000_001))
    with pytest.raises(ThinkBudgetError, match="over the limit of 150 MB"):
        task_file(tmp_path / "a.xlsx").load(None)


def test_parquet(tmp_path):
    columns = {
        "id": Array([7, 8], DataType.int64()),
        "question": Array(["a", "b"], DataType.string()),
        "answer": Array([0.1, 12345678], DataType.float32()),
    }
    write_parquet(Table.from_pydict(columns), tmp_path / "a.parquet")
    meant = [Task(id=7, prompt="a", answer="0.1"), Task(id=8, prompt="b", answer=12345678)]
    assert task_file(tmp_path / "a.parquet").load(None).tasks == meant
