"""Saved runs and limits files: after a spreadsheet, after damage, and as people type them."""

import csv
import json
import re
import resource
import shutil

import pytest
from conftest import ROOT, execute, read_csv

FORMAT_1 = ROOT / "tests" / "data" / "format-1"
SAVED_BY_0_2_0 = ROOT / "tests" / "data" / "saved-by-0.2.0"


def checked(folder, *options):
    done = execute("check", folder, "--format", "json", *options)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def rewrite(path, change=list, encoding="utf-8", above="", **dialect):
    with open(path, newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    with open(path, "w", newline="", encoding=encoding) as file:
        file.write(above)
        csv.writer(file, **dialect).writerows(change(rows))


def replace(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


@pytest.fixture(scope="module")
def healthy(simulate):
    run = simulate("bridged-a100", "--profile", "quick")
    assert run.code == 0
    return run


@pytest.fixture
def copy(healthy, tmp_path):
    return shutil.copytree(healthy.folder, tmp_path / "copy")


@pytest.mark.parametrize("folder", [FORMAT_1, SAVED_BY_0_2_0], ids=lambda folder: folder.name)
def test_a_run_of_an_earlier_release_opens_whole(folder):
    document = checked(folder)
    assert document["run"]["complete"] == "yes"
    assert document["verdict"] == read_csv(folder / "run.csv")[-1]["value"]
    made_again = {"run", "samples", "findings", "curves", "tests"}  # or not in the JSON
    for name in {file.stem for file in folder.glob("*.csv")} - made_again:
        saved = read_csv(folder / f"{name}.csv")
        assert len(document[name]) == len(saved) > 0
        for loaded, line in zip(document[name], saved):
            for column in line.keys() - {"expected", "class", "meaning"}:
                value, text = loaded[column], line[column]
                if isinstance(value, float):
                    assert value == pytest.approx(float(text))
                else:
                    words = {"None": "", "True": "yes", "False": "no"}
                    assert words.get(str(value), str(value)) == text


def decimal_commas(rows):
    def change(cell):
        return cell.replace(".", ",") if re.fullmatch(r"\d+\.\d+", cell) else cell

    if rows[0][0] == "key":  # a version such as 13.0 is text
        return [[key, change(value) if "seconds" in key else value] for key, value in rows]
    return [[change(cell) for cell in row] for row in rows] if rows[0][0] != "host" else rows


SPREADSHEETS = {
    "bom-crlf": {"encoding": "utf-8-sig"},
    "semicolons": {"delimiter": ";"},
    "tabs": {"delimiter": "\t"},
    "quoted": {"quoting": csv.QUOTE_ALL},
    "decimal-commas": {"change": decimal_commas, "delimiter": ";", "above": "sep=;\r\n"},
    "quoted-decimal-commas": {"change": decimal_commas},
    "title": {"above": 'Acceptance test, "rack 4"\n,,\n\n'},
    "columns-reversed": {"change": lambda rows: [row[::-1] for row in rows]},
    "extra-column": {"change": lambda rows: [["mine", *row] for row in rows]},
    "capitals": {"change": lambda rows: [[c.upper() for c in rows[0]], *rows[1:]]},
    "empty-rows": {"change": lambda rows: [r for row in rows for r in (row, [], [""] * len(row))]},
}


@pytest.mark.parametrize("form", SPREADSHEETS)
def test_a_spreadsheet_changes_nothing(form, tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "run")
    for path in folder.glob("*.csv"):
        rewrite(path, **SPREADSHEETS[form])
    assert checked(folder) == checked(FORMAT_1)


def test_thousands_marks_are_never_taken_for_decimal_ones(simulate):
    def grouped(cell):
        return f"{int(cell):,}".replace(",", ".") if cell.isdigit() else cell.replace(".", ",")

    def change(rows):
        return [[cell if ":" in cell else grouped(cell) for cell in row] for row in rows]

    folder = simulate("hgx-h100", "--tests", "write", "--devices", "0").folder
    rewrite(folder / "devices.csv", change, delimiter=";")
    done = execute("check", folder)
    assert done.returncode == 2
    assert re.search(r"line 2: memory_gbs '\d\.\d{3}' may have decimals or thousands", done.stderr)


def test_sorting_the_results_changes_nothing(healthy, copy):
    rewrite(copy / "results.csv", lambda rows: [rows[0], *sorted(rows[1:], reverse=True)])
    assert checked(copy) == checked(healthy.folder)


def test_edited_values_are_judged_without_the_optional_files(copy):
    def halve(rows):
        for row in rows[1:]:
            if row[1:3] == ["gpu0", "gpu1"]:
                for column in map(rows[0].index, ["value", "median", "p10", "p90"]):
                    row[column] = float(row[column]) / 2
        return rows

    for name in ["samples", "findings", "hosts"]:
        (copy / f"{name}.csv").unlink()
    assert checked(copy)["verdict"] == "pass"
    rewrite(copy / "results.csv", halve)
    assert checked(copy)["findings"][0]["subject"] == "gpu0->gpu1"


@pytest.mark.parametrize("name", ["results", "devices", "links", "run"])
def test_a_run_that_lost_its_last_row_is_incomplete(name, copy):
    rewrite(copy / f"{name}.csv", lambda rows: rows[:-1])
    done = execute("check", copy)
    assert done.returncode == 3
    assert f"{name}.csv" in done.stdout.splitlines()[-1]


def test_a_blanked_value_is_not_a_pass(healthy, copy):
    replace(copy / "results.csv", healthy.rows()[5]["value"], "")
    assert checked(copy)["verdict"] == "incomplete"


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("run", "format,1", "format,2", r"run.csv, line 2: .*format 2.*newer p2pbench"),
        ("run", "source,simulated", "source,hardware", r"results.csv, line 2: source is simul"),
        ("results", ",GB/s,", ",GB/s,fast", r"results.csv, line 2: value 'fast.*not a number"),
        ("results", ",GB/s,", ",GB/s,-", r"results.csv, line 2: value is negative"),
        ("results", ",GB/s,", ",ns,", r"results.csv, line 2: .* in GB/s, not ns"),
        ("results", ",ok,", ",fine,", r"results.csv, line 2: status 'fine' is none of ok, "),
        ("results", ",status,", ",state,", r"results.csv, line 1: there is no column 'status'"),
        ("results", ",median,", ",value,", r"results.csv, line 1: two columns are named 'value'"),
        ("links", "\ngpu1,", '\n"gpu1,', r"links.csv, line 5: a quote is never closed"),
        ("links", "\ngpu1,", "\n" + "x" * 70000, r"links.csv, line 5: longer than the limit"),
        ("links", "\ngpu1,", "\n" + "," * 300, r"links.csv, line 5: more than the limit"),
        ("devices", "\ngpu1,", "\ngpu0,", r"devices.csv, line 3: gpu0 is listed twice"),
        ("devices", "gpu", "\0", r"devices.csv: not UTF-8"),
    ],
    ids=lambda text: text[:16].replace("\0", "nul"),
)
def test_an_unreadable_run_is_refused_with_file_line_and_cause(name, old, new, message, copy):
    replace(copy / f"{name}.csv", old, new)
    done = execute("check", copy)
    assert done.returncode == 2
    assert re.search(message, done.stderr)


def test_a_huge_file_is_refused_under_a_cap_on_memory(copy):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))

    with open(copy / "results.csv", "a") as file:
        file.truncate(1 << 30)
    done = execute("check", copy, preexec_fn=cap)
    assert done.returncode == 2
    assert "larger than the limit of 512 MiB" in done.stderr


def test_a_formula_stays_text(simulate):
    run = simulate("single-h100", "--tests", "read", env={"P2PSIM_HOST": "=1+1"})
    assert run.facts["host"] == run.rows()[0]["src_host"] == "'=1+1"
    assert checked(run.folder)["host"] == "=1+1"


@pytest.mark.parametrize(
    "text",
    [
        "test,min\ncopy_push,1234.5\n",
        "\ufeffFloors of rack 4\r\n\r\nMin;Test\r\n1234,5;Copy_Push\r\n;\r\n",
        "# test, min\ntest, min, max, note\n# peers\ncopy_push, 1234.5",
        'test\tmin\ncopy_push\t"1.234,5"\n',
    ],
)
def test_limits_read_the_same_however_they_are_typed(text, healthy, tmp_path):
    (tmp_path / "limits.csv").write_text(text)
    document = checked(healthy.folder, "--limits", tmp_path / "limits.csv")
    given = [{k: v for k, v in limit.items() if v is not None} for limit in document["limits"]]
    assert given == [{"test": "copy_push", "min": 1234.5}]
    assert document["verdict"] == "fail"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("test,min\ncopy-psuh,1", "line 2: test 'copy-psuh' is not in `p2pbench list`"),
        ("test,mni\nread,1", "line 1: column 'mni' is none of"),
        ("path,min\nnvlnk,1", "line 2: path 'nvlnk' is none of"),
        ("src,min\n3,1", "line 2: src '3' is not an endpoint"),
        ("test,min\nread,", "line 2: there is neither a min nor a max"),
        ("test,min,max\nread,9,1", "line 2: min is above max"),
        ("test,min\nread,45,5", "line 2: '5' is under no column"),
        ('test,min\nread,"1,500"', "line 2: min '1,500' may have decimals or thousands"),
        ("test;min\nread;1.500", "line 2: min '1.500' may have decimals or thousands"),
        ("test,scope,min\ncopy_staged,host,1", "line 2: copy_staged has no such rows"),
        ("path,scope,min\nnvlink,host,1", "line 2: src, dst, path and scope contradict"),
        ("test,src,min\nread,all,1", "line 2: 'all' names a total"),
        ("test,min\n", "no limits"),
        ("read,100\n", "no header row"),
    ],
)
def test_a_typo_in_the_limits_is_refused(text, message, healthy, tmp_path):
    (tmp_path / "limits.csv").write_text(text)
    done = execute("check", healthy.folder, "--limits", tmp_path / "limits.csv")
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize("old", [FORMAT_1, SAVED_BY_0_2_0], ids=lambda folder: folder.name)
def test_new_columns_come_after_those_of_an_earlier_release(simulate, old):
    options = ("--tests", "copy_push,read_latency", "--sweep", "1MiB:4MiB", "--soak", "1s")
    options += ("--devices", "0,1", "--limits", old / "limits.csv")
    run = simulate("ib-cluster", *options, faults="xid:0:13")
    for file in old.glob("*.csv"):
        before, now = (
            (folder / file.name).read_text().split("\n")[0] for folder in (old, run.folder)
        )
        assert f"{now},".startswith(f"{before},"), file.name


def test_a_models_name_may_have_no_break_spaces(healthy, tmp_path):
    limits = tmp_path / "limits.csv"
    model = healthy.table("devices")[0]["name"].replace(" ", "\xa0")
    limits.write_text(f"test,model,min\ncopy_push,{model},99999\n", encoding="utf-8")
    assert execute("check", healthy.folder, "--limits", limits).returncode == 1


def test_a_limit_that_matches_no_row_is_reported(healthy, tmp_path):
    (tmp_path / "limits.csv").write_text("src,min\ngpu9,1\n")
    findings = checked(healthy.folder, "--limits", tmp_path / "limits.csv")["findings"]
    assert any("limit" in f["kind"] and f["severity"] == "warn" for f in findings)
