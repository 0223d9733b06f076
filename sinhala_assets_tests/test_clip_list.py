"""The user's list of clips to keep and exclude."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sinhala_assets import UserError
from sinhala_assets.audit.clip_list import RowKey, resolve_decisions

IDS = ["0006", "0007", "0009", "take 1", "take (2)", "cough", "b"]
ROWS = [RowKey(name, f"/one/a/{name}.wav", "/one/list.csv") for name in IDS]


@pytest.fixture
def decided(tmp_path):
    def read(text, rows=ROWS, earlier=(), **saved_as):
        (path := tmp_path / "list.txt").write_text(text, **{"encoding": "utf-8"} | saved_as)
        return {
            row.clip if rows != ROWS else row.id: keep
            for row, keep in resolve_decisions(path, rows, earlier).items()
        }

    return read


@pytest.mark.parametrize(
    "form", ["{0} {1}", "{1},{0}", '"{1}";"{0}"', "{0}\t{1}", "- {0}: {1}", "{0},{1},a note"]
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_list_as_people_save_it(decided, form, encoding):
    lines = [
        "My list",
        "id,decision",
        "",
        form.format("keep", "take 1.wav"),
        ",",
        form.format("EXCLUDE", "a\\b"),
    ]
    assert decided("\n".join(lines), encoding=encoding, newline="\r\n") == {"take 1": True, "b": False}


@pytest.mark.parametrize(
    "comment",
    [
        " # like 0009",
        "#noise",
        "\t// noise",
        " (like 0009)",
        " - a door slams",
        " noisy at the end",
        ", කැස්ස",
    ],
)
def test_a_comment_after_an_id(decided, comment):
    assert decided("exclude 0006" + comment) == {"0006": False}


@pytest.mark.parametrize(
    "text",
    [
        "exclude 0006 0007 take (2)",
        "exclude 0006, 0007.wav; take (2) # three",
        "exclude 0006, 0007 and take (2)",
        "0006 0007 take (2) exclude",
        "exclude:\n0006\n- 0007 too fast\ntake (2)",
    ],
)
def test_a_list_of_ids(decided, text):
    assert decided(text) == dict.fromkeys(["0006", "0007", "take (2)"], False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("exlude 0006", "line 1 is no decision"),
        ("exlude 0006\nkeep 0007", "line 1 is no decision"),
        ("drop 6\nkeep 0007", "line 1 is no decision"),
        ("0006\nkeep 0007", "line 1 is no decision"),
        ("keep 0007\n\nkepe 0006", "line 3 is no decision"),
        ("exclude 9", "line 1 names 9, which is no row's id or clip. Write 0009"),
        ("exclude 0006, 9", "line 1 names 9"),
        ("exclude 0006-0009", "line 1 names 0006-0009"),
        ("exclude 0006 to 0009", "line 1 has the id 0009 in what seems a comment"),
        ("exclude 0006, couhg", "line 1 names couhg"),
        ("exclude Cough", "Write cough"),
        ("exclude 0006\nkeep a/0006.wav", "line 2 contradicts"),
        ("My list", "has no decision"),
    ],
)
def test_a_line_that_is_not_clear_stops_the_audit(decided, text, cause):
    with pytest.raises(UserError, match=cause):
        decided(text)


def test_an_id_that_two_batches_share(decided):
    rows = [RowKey("0006", f"/{batch}/wavs/0006.wav", f"/{batch}/list.csv") for batch in ("one", "two")]
    with pytest.raises(UserError, match="line 1 names 0006, which 2 clips share") as caught:
        decided("exclude 0006", rows)
    offered = caught.value.remedy.removeprefix("Write one of ").split(", ")
    assert [decided(f"exclude {name}", rows) for name in offered] == [{row.clip: False} for row in rows]
    assert decided("exclude two/0006", rows) == {rows[1].clip: False}


def test_a_name_keeps_its_meaning_when_the_corpus_changes(decided, tmp_path):
    rows = {}
    for batch, content in (("one", "x"), ("two", "y"), ("copy", "x")):
        (tmp_path / batch).mkdir()
        (tmp_path / batch / "0006.wav").write_text(content)
        rows[batch] = RowKey("0006", f"{tmp_path}/{batch}/0006.wav", f"{tmp_path}/{batch}/list.csv")
    with pytest.raises(UserError, match="2 clips share"):
        decided("exclude 0006", [rows["two"]], [rows["one"]])
    assert decided("exclude one/0006", [rows["two"]], [rows["one"]]) == {}
    assert decided("exclude 0006", [rows["copy"]], [rows["one"]]) == {rows["copy"].clip: False}


@given(
    st.lists(
        st.sampled_from([*IDS, "keep", "exclude", "9", "#", ",", "\n", "(", "and", ":", '"', "/"]), max_size=9
    )
)
def test_any_text_gives_decisions_or_names_its_fault(tmp_path_factory, words):
    (path := tmp_path_factory.getbasetemp() / "any list.txt").write_text(
        text := " ".join(words), encoding="utf-8"
    )
    try:
        found = resolve_decisions(path, ROWS, [])
    except UserError as error:
        assert error.cause.startswith(("line ", "has no decision"))
    else:
        assert all(row.id in text for row in found)
        assert "#" in text or "(" in text or {row.id for row in found} == set(words) & set(IDS)
