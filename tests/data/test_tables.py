import numpy as np
import pytest

from tests.data.samples import (
    ANSWERS,
    DIGITS,
    IMAGES,
    LABELS,
    assert_holds,
    assert_refused,
    csv_text,
    load,
    load_all,
    table,
    write,
)

ROWS = table()
HEADER, *BODY = ROWS
FRACTIONS = [HEADER, *([row[0], *(f"{int(cell) / 255:.4f}" for cell in row[1:])] for row in BODY)]
LAST = [[*row[1:], row[0]] for row in BODY]
ONE_HOT = [[str(int(label == k)) for k in range(10)] for label in LABELS]
ARFF = "% Digits\n@RELATION d\n" + "".join(f"@attribute '{name}' real\n" for name in [*HEADER[1:], "class"])
FORMS = {
    "last and no header": csv_text(LAST),
    "last and a numbered header": csv_text([list(map(str, range(785))), *LAST]),
    "one-hot last": csv_text(([*row[1:], *hot] for row, hot in zip(BODY, ONE_HOT, strict=True)), " "),
    "one-hot first": csv_text([*hot, *row[1:]] for row, hot in zip(BODY, ONE_HOT, strict=True)),
    "a cell of pixels": csv_text([["emotion", "pixels"], *([row[0], " ".join(row[1:])] for row in BODY)]),
    "a list in a cell": csv_text([["image", "label"], *([f'"[{", ".join(r[1:])}]"', r[0]] for r in BODY)]),
    "-1 to 1": csv_text(([f"{r[0]}.0000", *(f"{int(c) / 127.5 - 1:.4f}" for c in r[1:])] for r in BODY), " "),
    "arff": ARFF + "@DATA\n% rows\n" + csv_text(LAST),
    "no header": csv_text(BODY),
    "title": "Digits, batch 3,2024\n\n" + csv_text(ROWS),
    "title and no header": "My digits" + "," * 784 + "\n" + csv_text(BODY),
    "units row": csv_text([HEADER, ["-"] * 785, *BODY]),
    "excel": "\ufeffsep=;\r\n" + csv_text(ROWS, ";", "\r\n") + ";" * 784 + "\r\n",
    "bom and no header": "\ufeff" + csv_text(BODY),
    "unicode text": csv_text(ROWS, "\t", "\r\n").encode("utf-16"),
    "old mac": csv_text(ROWS, ",", "\r"),
    "empty rows": csv_text(ROWS, ",", "\n\n"),
    "trailing commas": csv_text(ROWS, ",", ",\n"),
    "spaces": csv_text(BODY, "  "),
    "quoted": csv_text([[f'"{cell}"' for cell in row] for row in ROWS], ", "),
    "label last": csv_text([[*HEADER[1:], "LABEL"], *([*row[1:], row[0]] for row in BODY)]),
    "reversed columns": csv_text(row[::-1] for row in ROWS),
    "notes": csv_text([[*HEADER, "notes"], [*BODY[0], '"odd, faint"'], *([*row, ""] for row in BODY[1:])]),
    "pandas index": csv_text([["", *HEADER], *([str(place), *row] for place, row in enumerate(BODY))]),
    "numbered header": csv_text([list(map(str, range(785))), *BODY]),
    "savetxt": "# " + csv_text([HEADER, *([f"{int(cell):.3e}" for cell in row] for row in BODY)]),
    "fractions": csv_text(FRACTIONS),
    "decimal commas": csv_text(FRACTIONS, ";").replace(".", ","),
}


@pytest.mark.parametrize("form", FORMS)
def test_ways_of_saving(form):
    write("set.csv", FORMS[form])
    assert_holds(load(test=False, train_images="set.csv")[0])


@pytest.mark.parametrize("cell", ["", "n/a", "nan", "256", "-1", "1_0", "9" * 30])
@pytest.mark.parametrize("row", [0, 30])
def test_a_bad_cell_is_named(cell, row):
    rows = [list(cells) for cells in BODY]
    rows[row][4] = cell
    write("set.csv", "\n" + csv_text(rows))
    assert_refused(f"row {row + 2}, column 5 holds '{cell}'", train_images="set.csv")


FAULTS = {
    "row 1 ends at column 700": [BODY[0][:700], *BODY],
    "row 41 ends at column 786": [*BODY, [*BODY[0], "1"]],
    "no labels": [row[1:] for row in ROWS],
    "not a label and a square": [row[:700] for row in ROWS],
    r"no class number \(row 2\)": [HEADER, ["1.5", *BODY[0][1:]]],
    "one column": [["l#abel"], ["5"]],
    "no rows of numbers": [HEADER],
    "past the limit": [["0"] * 2_000_001],
}


@pytest.mark.parametrize("cause", FAULTS)
def test_what_is_unclear_is_refused(cause):
    write("set.csv", csv_text(FAULTS[cause]))
    assert_refused(cause, train_images="set.csv")


def test_labels_in_a_file_of_their_own():
    write("x_train.csv", csv_text(row[1:] for row in ROWS))
    write("y_train.csv", csv_text(row[:1] for row in ROWS))
    assert_holds(load(test=False, data_dir=".")[0])


def test_fractions_that_start_late_scale_the_whole_file():
    images = np.concatenate([(DIGITS[:400] > 127) * np.uint8(255), IMAGES[:1]])
    rows = table(images[:400] // 255, ANSWERS[:400])
    write("set.csv", csv_text([*rows, FRACTIONS[1]]))
    assert_holds(load(test=False, train_images="set.csv")[0], images, np.append(ANSWERS[:400], LABELS[0]))


def test_a_file_sorted_by_its_last_column():
    order = np.argsort(ANSWERS, kind="stable")
    write("set.csv", csv_text([*row[1:], row[0]] for row in table(DIGITS[order], ANSWERS[order])[1:]))
    assert_holds(load(test=False, train_images="set.csv")[0], DIGITS[order], ANSWERS[order])


@pytest.mark.parametrize("form", ["first", "last", "named", "own file", "one-hot"])
def test_text_labels(form):
    names = [*"0123", "A", "a", "big, red", "é", "x", "z"]
    cells = [f'"{names[label]}"' for label in LABELS]
    rows = {
        "first": [[cell, *row[1:]] for cell, row in zip(cells, BODY, strict=True)],
        "own file": [row[1:] for row in ROWS],
        "one-hot": [[*HEADER[1:], *(f'"{name}"' for name in names)]]
        + [[*row[1:], *hot] for row, hot in zip(BODY, ONE_HOT, strict=True)],
    }.get(form, [[*row[1:], cell] for cell, row in zip(cells, BODY, strict=True)])
    write("x_train.csv", csv_text([[*HEADER[1:], "character"]] * (form == "named") + rows))
    if form == "own file":
        write("y_train.csv", "\n".join(["label", *cells]))
    training, _ = load(test=False, data_dir=".")
    assert [training.class_name(label) for label in training.labels] == [names[label] for label in LABELS]
    np.testing.assert_array_equal(training.images[:, 0], IMAGES)


@pytest.mark.parametrize("cell", ["", "n/a", "seven", "-1"])
def test_a_slip_among_numbered_labels_is_left_out(cell, caplog):
    write("set.csv", csv_text([HEADER, [cell, *BODY[0][1:]], *BODY]))
    training, _ = load(test=False, train_images="set.csv")
    assert_holds(training)
    assert "(row 2)" in caplog.text and training.origin(0) == ("set.csv", 2)


@pytest.mark.parametrize("last", [False, True])
def test_the_label_is_told_from_a_corner_of_a_grey_ground(last):
    images = np.maximum(
        DIGITS, np.random.default_rng(0).integers(5, 40, len(DIGITS), np.uint8)[:, None, None]
    )
    write("set.csv", csv_text([*row[1:], row[0]] if last else row for row in table(images, ANSWERS)[1:]))
    assert_holds(load(test=False, train_images="set.csv")[0], images, ANSWERS)


def test_two_ends_that_could_be_the_label_are_refused_until_one_is_named():
    images = IMAGES.copy()
    images[:, -1, -1] = LABELS[::-1]
    write("set.csv", csv_text(table(images)[1:]))
    assert_refused("--label_column=1 gives.*--label_column=785 gives", train_images="set.csv")
    assert_holds(load(test=False, train_images="set.csv", label_column="1")[0], images)
    assert_refused("no column for --label_column=786", train_images="set.csv", label_column="786")


@pytest.mark.parametrize("axis", [1, 3])
def test_colour_in_either_order(axis):
    colours = [IMAGES, IMAGES // 2, ~IMAGES]
    write("set.csv", csv_text(table(np.stack(colours, axis))))
    assert_holds(load(test=False, train_images="set.csv")[0], np.stack(colours, 1))


def test_a_column_gives_the_splits():
    usage = ["Training"] * 30 + ["PublicTest"] * 4 + ["PrivateTest"] * 6
    rows = [[row[0], " ".join(row[1:]), use] for row, use in zip(BODY, usage, strict=True)]
    write("set.csv", csv_text([["emotion", "pixels", "Usage"], *rows]))
    for dataset, part in zip(
        load_all(train_images="set.csv"), np.split(np.arange(40), [30, 34]), strict=True
    ):
        assert_holds(dataset, IMAGES[part], LABELS[part])


def test_a_list_of_records_is_not_taken_for_tiny_images():
    rows = [
        ["1", str(place), str(label + 1), str(label), "abcdefghij"[label]]
        for place, label in enumerate(LABELS)
    ]
    write("index.csv", csv_text([["suite_id", "sample_id", "code", "value", "character"], *rows]))
    assert_refused("is a list of pictures", train_images="index.csv")


def test_a_label_that_is_unclear_or_not_utf_8_is_refused():
    write("set.csv", csv_text([[*HEADER[1:], "kind", "writer"], *([*row, "a"] for row in LAST)]))
    assert_refused("--label_column=kind.*--label_column=writer", train_images="set.csv")
    assert_holds(load(test=False, train_images="set.csv", label_column="kind")[0])
    write(
        "set.csv", csv_text([HEADER, *(["éè"[int(row[0]) % 2], *row[1:]] for row in BODY)]).encode("cp1252")
    )
    assert_refused("not UTF-8.*--encoding", train_images="set.csv")
    assert load(test=False, train_images="set.csv", encoding="cp1252")[0].class_names == ("è", "é")


@pytest.mark.parametrize("label_is_first", [False, True])
def test_an_end_with_one_value_is_no_label_unless_the_table_is_sorted(label_is_first):
    noise = np.random.default_rng(0).poisson(1, (2500, 8)).repeat(2, axis=1)
    labels = np.arange(2500) // 1250
    noise[:, 0] = 0
    cells = np.c_[labels, noise] if label_is_first else np.c_[noise, labels]
    cells[:, 0 if label_is_first else -1] *= 9
    write("digits.data", csv_text(cells.astype(str)))
    training, _ = load(True, False, train_images="digits.data")
    np.testing.assert_array_equal(training.labels, 9 * labels)


def test_rows_of_pixels_may_not_have_been_labelled_yet(caplog):
    rows = table()
    for row in rows[1:33]:
        row[0] = ""
    write("train.csv", csv_text(rows))
    assert_holds(load(True, False, train_images="train.csv")[0], IMAGES[32:], LABELS[32:])
    assert "32 images with an empty label" in caplog.text


def test_too_many_rows_are_refused_before_they_are_parsed(monkeypatch):
    write("many.csv.gz", b"1,0,0,0,9\n2,0,0,0,9\n" * 5_000_001)
    parsed, parse = [], np.loadtxt
    monkeypatch.setattr(
        np, "loadtxt", lambda lines, *more, **named: parsed.append(len(lines)) or parse(lines, *more, **named)
    )
    assert_refused("past the limit of 10,000,000 rows", train_images="many.csv.gz")
    assert sum(parsed) < 100_000
