import numpy as np
import pytest

from tests.datasets.samples import (
    ANSWERS,
    DIGITS,
    IMAGES,
    LABELS,
    assert_holds,
    assert_refused,
    csv_text,
    load,
    table,
    write,
)

ROWS = table()
HEADER, *BODY = ROWS
FRACTIONS = [HEADER, *([row[0], *(f"{int(cell) / 255:.4f}" for cell in row[1:])] for row in BODY)]
FORMS = {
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
    "last column": [[*row[1:], row[0]] for row in BODY],
    "no labels": [row[1:] for row in ROWS],
    "not a label and a square": [row[:700] for row in ROWS],
    r"row 2, column 1 \('label'\) holds '1.5'": [HEADER, ["1.5", *BODY[0][1:]]],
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
