"""A column or a file that may hold tasks is used or refused, and never passed over."""

import pytest

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.files import task_file


@pytest.mark.parametrize(
    ("form", "text", "column"),
    [
        ("csv", "prompt,Review,answer\nGood or bad?,Cold tea.,bad", "(?i)review"),
        ("csv", "prompt,,answer\nGood or bad?,Cold tea.,bad", "unnamed.1"),
        ("jsonl", '{"prompt": "a", "answer": 1}\n{"prompt": "b", "n": 7, "answer": 1}', "`n`"),
        ("yaml", "- prompt: a\n  tools: [clock]\n  answer: 1", "`tools`"),
    ],
)
def test_a_column_that_may_be_part_of_the_question_is_refused(tmp_path, form, text, column):
    file = tmp_path / f"own.tasks.{form}"
    file.write_text(text)
    with pytest.raises(ThinkBudgetError, match=column):
        task_file(file).load(None)


def test_a_file_named_like_a_task_file_is_refused_unless_an_editor_made_it(project):
    for name in ("a.tasks.csv", "a.tasks.csv~", "a.tasks.csv.bak", "~$a.tasks.csv", "b.tasks.txt"):
        project.write(name, "prompt,answer\nOne?,1")
    run = project.run("--collect-only", status=2)
    assert "b.tasks.txt is not a task file" in run.text
    assert "2 tests collected, 1 error" in run.text


def test_a_data_folder_that_does_not_exist_is_an_error(project):
    run = project.run(project.sums(), "--think-data=absent", status=4)
    assert "absent is not a folder" in run.text
