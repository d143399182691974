"""The same labels in many shapes. Each is read rightly, or asked about with an answer that is."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spml_core.errors import UserError
from spml_core.readers.parts.choices import Ambiguous, Choices
from spml_core.readers.reading import read_dataset
from tests.datasets.exports import labels_of, refusal, report, states_of, write

CLASSES = ["fox", "owl", "yak"]
TRUTH = {
    f"p{number}.jpg": [name for bit, name in enumerate(CLASSES) if (number % 7 + 1) >> bit & 1]
    for number in range(14)
}
TESTED = list(TRUTH)[10:]


def rows(header, line):
    """A line for each image, from its name, its classes and whether it is a test image."""
    lines = [line(name, labels, name in TESTED) for name, labels in TRUTH.items()]
    return "\n".join([header] * bool(header) + lines)


def marks(labels, yes="1", no="0", between=","):
    return between.join(yes if name in labels else no for name in CLASSES)


def pairs(header, yes, no):
    def line(name, labels, _):
        return "\n".join(f"{name},{each},{yes if each in labels else no}" for each in CLASSES)

    return rows(header, line)


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", **options):
        return read_dataset(write(tmp_path, {name: content}) / name, **options)

    return read


def assert_true(dataset, split=False):
    found = {name: states_of(dataset, dataset.find(name)) for name in TRUTH}
    assert found == {name: (set(labels), set()) for name, labels in TRUTH.items()}
    assert len(dataset) == len(TRUTH)
    assert (sorted(dataset.splits.test) == sorted(map(dataset.find, TESTED))) == split


def task(name, *annotations):
    results = [[{"type": "choices", "value": {"choices": each}}] for each in annotations]
    return {"data": {"image": f"/up/{name}"}, "annotations": [{"result": r} for r in results]}


SURE = {
    "foreign headings": rows("Datei;Tiere;Jahr", lambda n, c, _: f"{n};{'|'.join(c)};2024"),
    "the image last": rows("what,where", lambda n, c, _: f"{';'.join(c)},{n}"),
    "no header": rows("", lambda n, c, _: f"{n},{';'.join(c)}"),
    "words after the name": rows("", lambda n, c, _: f"{n} {' '.join(c)}"),
    "cells after the name": rows("", lambda n, c, _: f"{n},{','.join(c)}"),
    "cells beyond the header": rows("file,labels", lambda n, c, _: f"{n},{','.join(c)}"),
    "a space, then commas": rows("", lambda n, c, _: f"{n} {','.join(c)}"),
    "a comment for a header": rows("# image tags", lambda n, c, _: f"{n} {' '.join(c)}"),
    "first, second, third": rows(
        "f,main,also,third", lambda n, c, _: ",".join([n, *c, "", ""][:4])
    ),
    "tuples": rows("f,animals", lambda n, c, _: f'{n},"{tuple(c)}"'),
    "NumPy's lists": rows("f,animals", lambda n, c, _: f"{n},{str(c).replace(',', '')}"),
    "bare lists": rows("f,animals", lambda n, c, _: f'{n},"[{", ".join(c)}]"'),
    "a dictionary": rows("f,y", lambda n, c, _: f'{n},"{ {e: e in c for e in CLASSES} }"'),
    "a vector under its names": rows(
        'f,"fox owl yak"', lambda n, c, _: f"{n},{marks(c, between=' ')}"
    ),
    "names with values": rows(
        "f,y", lambda n, c, _: f"{n},{';'.join(f'{e}={e in c}' for e in CLASSES)}"
    ),
    "no first heading": rows("fox,owl,yak", lambda n, c, _: f"{n},{marks(c)}"),
    "yes and no": rows("f,fox,owl,yak", lambda n, c, _: f"{n},{marks(c, 'Yes', 'no')}"),
    "ticks": rows("f,fox,owl,yak", lambda n, c, _: f"{n},{marks(c, '✔', '')}"),
    "marks among facts": rows(
        "n,f,site,fox,owl,yak", lambda n, c, t: f"{n[1:-4]},{n},{'AB'[t]},{marks(c)}"
    ),
    "a list and its columns": rows(
        "f,tags,fox,owl,yak", lambda n, c, _: f"{n},{' '.join(c)},{marks(c)}"
    ),
    "a row for each label": rows("f,animal", lambda n, c, _: "\n".join(f"{n},{e}" for e in c)),
    "answers": pairs("f,animal,present", "yes", "no"),
    "answers under `label`": pairs("f,class,label", 1, 0),
    "records": [{"img": n, "seen": c} for n, c in TRUTH.items()],
    "names to lists": TRUTH,
    "Label Studio's tasks": [task(n, c) for n, c in TRUTH.items()] + [task("later.jpg")],
    "Label Studio's JSON-MIN": [
        {"image": n, "id": i, "pets": {"choices": c} if len(c) > 1 else c[0], "annotator": 1}
        | {"annotation_id": i, "created_at": f"2025-01-0{i % 3 + 1}", "lead_time": i / 3}
        for i, (n, c) in enumerate(TRUTH.items())
    ],
    "FiftyOne's samples": {
        "samples": [
            {"filepath": n, "tags": [], "truth": {"classifications": [{"label": e} for e in c]}}
            for n, c in TRUTH.items()
        ]
    },
    "FiftyOne's labels": {
        "classes": None,
        "labels": {n: [{"label": e} for e in c] for n, c in TRUTH.items()},
    },
}


@pytest.mark.parametrize("shape", SURE)
def test_a_sure_shape_is_read_unasked(shape, read):
    content = SURE[shape]
    assert_true(read(content, "a.csv" if isinstance(content, str) else "a.json"))


def listing(header, test, train):
    return rows(header, lambda n, c, t: f"{n},{';'.join(c)},{test if t else train}")


SPLITS = {
    "any heading": listing("f,y,stage", "Testing", "Training"),
    "dev": listing("f,y,part", "dev", "train"),
    "no header": listing("", "test", "train"),
    "folders": rows("f,y", lambda n, c, t: f"{'test' if t else 'train'}/{n},{';'.join(c)}"),
    "beside marks": rows(
        "f,fox,owl,yak,use", lambda n, c, t: f"{n},{marks(c)},{'val' if t else 'train'}"
    ),
}


@pytest.mark.parametrize("shape", SPLITS)
def test_a_split_that_names_itself_is_kept(shape, read):
    assert_true(read(SPLITS[shape]), split=True)
    assert_true(
        read(
            SPLITS[shape],
            split_column="none",
            **{"label_column": 2} if shape != "beside marks" else {},
        )
    )


def wide(header, test, train):
    return rows(header, lambda n, c, t: f"{n},{marks(c)},{test if t else train}")


# Each with the answer that gives the truth.
DOUBTFUL = {
    "a flag": (listing("f,y,keep_out", 1, 0), {"split_column": "keep_out", "test_value": "1"}),
    "is_train": (
        listing("f,y,is_train", "no", "yes"),
        {"split_column": "is_train", "test_value": "no"},
    ),
    "folds": (listing("f,y,fold", 4, 2), {"split_column": "fold", "test_value": "4"}),
    "odd names": (listing("f,y,split", "B", "A"), {"split_column": "split", "test_value": "B"}),
    "a flag among marks": (
        wide("f,fox,owl,yak,is_test", 1, 0),
        {"split_column": "is_test", "test_value": "1"},
    ),
    "words among marks": (
        wide("f,fox,owl,yak,z", True, False),
        {"split_column": "z", "test_value": "True"},
    ),
    "an answer": (pairs("f,class,seen", "Y", "N"), {"value_column": "seen"}),
    "an answer, unheaded": (pairs("f,animal,ok", 1, 0), {"label_column": "animal"}),
    "a verdict": (pairs("f,class,verdict", "kept", "gone"), {"value_column": "verdict"}),
    "spaces": (rows("f,y", lambda n, c, _: f"{n},{' '.join(c)}"), {"separator": " "}),
    "slashes": (rows("f,label", lambda n, c, _: f"{n},{'/'.join(c)}"), {"separator": "/"}),
    "underscores": (rows("f,label", lambda n, c, _: f"{n},{'_'.join(c)}"), {"separator": "_"}),
    "and": (rows("f,label", lambda n, c, _: f"{n},{' and '.join(c)}"), {"separator": [" and "]}),
    "two separators": (
        rows("f,labels", lambda n, c, t: f"{n},{';+'[t].join(c)}"),
        {"separator": [";", "+"]},
    ),
    "blanks beside 0": (
        rows("f,fox,owl,yak", lambda n, c, t: f"{n},{marks(c, no='' if t else '0')}"),
        {"absent": "empty"},
    ),
    "t and f": (
        rows("g,fox,owl,yak", lambda n, c, _: f"{n},{marks(c, 't', 'f')}"),
        {"label_column": "none", "absent": "f"},
    ),
    "sí and no": (
        rows("f,fox,owl,yak", lambda n, c, _: f"{n},{marks(c, 'sí', 'no')}"),
        {"absent": "no"},
    ),
    "counts": (rows("f,fox,owl,yak", lambda n, c, t: f"{n},{marks(c, '12'[t])}"), {"absent": "0"}),
    "two lists": (
        rows("f,a,b", lambda n, c, t: f"{n},{';'.join(c)},{'x;w' if t else 'w;v'}"),
        {"label_column": "a"},
    ),
    "further labels": (
        rows("f,label,rest", lambda n, c, _: f"{n},{c[0]},{';'.join(c[1:])}"),
        {"label_column": "label,rest"},
    ),
}


@pytest.mark.parametrize("shape", DOUBTFUL)
def test_a_doubt_is_asked_and_one_of_its_answers_gives_the_truth(shape, read):
    content, answer = DOUBTFUL[shape]
    with pytest.raises(Ambiguous) as caught:
        read(content)
    assert Choices.of(**answer) in caught.value.proposal.doubts[0].readings.values()
    more = {"a verdict": {"absent": "gone"}, "an answer, unheaded": {"value_column": "ok"}}
    assert_true(read(content, **answer, **more.get(shape, {})), split="test_value" in answer)


@pytest.mark.parametrize("shape", DOUBTFUL)
def test_every_answer_settles_its_question(shape, read):
    waiting = [(Choices(), set())]
    while waiting:
        said, asked = waiting.pop()
        try:
            read(DOUBTFUL[shape][0], **said.given())
        except Ambiguous as refused:
            doubt = refused.proposal.doubts[0]
            assert doubt.question not in asked
            answers = doubt.readings.values()
            waiting += [(said.joined(each), asked | {doubt.question}) for each in answers]
        except UserError:
            assert said.ignore or said.absent or said.unknown  # which left no label


def test_a_workbook_with_a_title_and_a_sheet_for_each_subset(tmp_path):
    table = pd.DataFrame(
        [[n, *(e in c for e in CLASSES)] for n, c in TRUTH.items()], columns=["Bild", *CLASSES]
    )
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame([["Read me", "first"]]).to_excel(book, sheet_name="Notes", index=False)
        for sheet, part in (("train", table[:10]), ("test", table[10:])):
            part.to_excel(book, sheet_name=sheet, index=False, startrow=2)
            book.sheets[sheet]["A1"] = "Animals"
    assert_true(read_dataset(tmp_path / "a.xlsx"), split=True)
    assert_true(read_dataset(tmp_path), split=True)
    assert "b.xlsx is damaged" in refusal(write(tmp_path, {"b.xlsx": "f,y"}) / "b.xlsx")


@pytest.mark.parametrize(("name", "between"), [("a.txt", " "), ("a.csv", ",")])
def test_marks_without_a_header_take_their_names_from_a_list(name, between, read, tmp_path):
    content = rows("", lambda n, c, _: n + between + marks(c, between=between))
    assert read(content, name).classes == ("class 0", "class 1", "class 2")
    write(tmp_path, {"classes.txt": "\n".join(CLASSES)})
    assert_true(read_dataset(tmp_path))
    write(tmp_path, {"classes.txt": "fox\nowl"})
    assert "3 values" in refusal(tmp_path / name)


SINGLE = rows("f,y", lambda n, c, _: f"{n},{c[0]}")


@pytest.mark.parametrize(
    "content", [SINGLE, rows("f,fox,owl,yak", lambda n, c, _: f"{n},{marks(c[:1])}")]
)
def test_one_label_each_is_single_positives_unless_declared_complete(content, read):
    dataset = read(content)
    assert (dataset.labels.present.sum(), dataset.labels.absent.sum()) == (14, 0)
    assert len(dataset.splits.rows) == 14
    assert "--complete" in report(dataset)
    assert read(content, complete=True).labels.absent.sum() == 28


def test_single_positives_beside_a_fully_labelled_test_file(read, tmp_path):
    write(tmp_path, {"full.csv": SURE["no header"].replace("p", "q").replace("jqg", "jpg")})
    dataset = read(SINGLE, test=tmp_path / "full.csv")
    assert dataset.labels.fully_labelled.tolist() == [False] * 14 + [True] * 14


def test_lists_can_be_declared_incomplete_and_an_empty_cell_unknown(read):
    content = SURE["the image last"] + "\n,blank.jpg"
    assert not read(content, complete=False).labels.absent.any()
    assert states_of(read(content), 14) == (set(), set())
    dataset = read(content, unknown="empty")
    assert states_of(dataset, 14) == (set(), set(CLASSES))
    assert dataset.labels.unknown.sum() == 3


@pytest.mark.parametrize(
    "content",
    [
        "f,labels\na.jpg,fox;owl\nb.jpg,yak\na.jpg,fox\nb.jpg,yak",
        "f,class,annotator\na.jpg,fox,A\na.jpg,owl,A\nb.jpg,yak,A\na.jpg,fox,B\nb.jpg,yak,B",
        "f,fox,owl,yak\na.jpg,1,1,0\nb.jpg,0,0,1\na.jpg,1,0,0\nb.jpg,0,0,1",
        "f,class,present\na.jpg,fox,1\na.jpg,owl,1\na.jpg,owl,0\nb.jpg,yak,1\nb.jpg,yak,1",
        json.dumps([task("a.jpg", ["fox", "owl"], ["fox"]), task("b.jpg", ["yak"], ["yak"])]),
    ],
)
def test_two_annotators_give_one_image_and_their_disagreement_is_reported(content, read):
    dataset = read(content)
    assert [states_of(dataset, row)[0] for row in range(len(dataset))] == [{"fox", "owl"}, {"yak"}]
    (line,) = [line for line in dataset.warnings if "disagree" in line]
    assert "a.jpg" in line and "b.jpg" not in line


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"image_column": "photo"}, "--image-column"),
        ({"label_column": "9"}, "'9'"),
        ({"ignore": "fix"}, "'fox'"),
        ({"split_column": "stage", "test_value": "Q"}, "'Q'"),
        ({"absent": "0", "unknown": "0.0"}, "--absent"),
        ({"format": "coco"}, "COCO"),
        ({"format": "nope"}, "yolo"),
    ],
)
def test_a_mistaken_choice_is_named(options, cause, tmp_path):
    assert cause in refusal(write(tmp_path, {"a.csv": SPLITS["any heading"]}) / "a.csv", **options)


@settings(max_examples=60)
@given(
    states=st.lists(st.lists(st.integers(0, 2), min_size=3, max_size=3), max_size=8),
    spelling=st.sampled_from(
        [("1", "0", "-1"), ("1.0", "-1", "0"), ("yes", "no", ""), ("x", "o", "?")]
    ),
    delimiter=st.sampled_from(",;\t"),
    is_long=st.booleans(),
)
def test_any_states_come_back_as_they_were_written(
    tmp_path_factory, states, spelling, delimiter, is_long
):
    states = [[0, 0, 0], *states]
    names = [f"{row}.png" for row in range(len(states))]
    table = pd.DataFrame(states, names, CLASSES).map(spelling.__getitem__).reset_index(names="f")
    table = table.melt("f", var_name="k", value_name="v") if is_long else table
    folder = write(
        tmp_path_factory.getbasetemp() / "states",
        {"a.csv": table.to_csv(sep=delimiter, index=False)},
    )
    options = {"label_column": "k", "value_column": "v"} if is_long else {}
    labels = read_dataset(
        folder / "a.csv", absent=spelling[1], unknown=[spelling[2]], **options
    ).labels
    assert (labels.absent + 2 * labels.unknown).tolist() == states


def test_classes_that_sound_like_a_split_stay_classes(read):
    names = ("train", "sausage", "scaffold", "banana split")
    assert read(f"f,{','.join(names)}\na.jpg,1,1,0,1\nb.jpg,0,0,1,0").classes == names


def test_labels_that_run_on_are_never_dropped(read):
    options = {"image_column": 1, "label_column": 2, "separator": " "}
    assert_true(read(SURE["words after the name"], **options))
    with pytest.raises(Ambiguous):
        read("f,labels\na.jpg,haze,river\nb.jpg,clear,road\nc.jpg,haze")


@pytest.mark.parametrize(("images", "is_complete"), [(2, True), (14, False)])
def test_a_test_file_of_single_labels_is_complete_only_if_that_may_be_chance(
    images, is_complete, read, tmp_path
):
    lines = SINGLE.replace("\np", "\nq").splitlines()[: images + 1]
    write(tmp_path, {"t.csv": "\n".join(lines)})
    dataset = read(SURE["no header"], test=tmp_path / "t.csv")
    assert dataset.labels.fully_labelled.tolist() == [True] * 14 + [is_complete] * images


@pytest.mark.parametrize("slip", ["Fox", "fox.", "\uff46\uff4f\uff58"])
def test_a_slip_in_a_name_is_no_class(slip, read):
    assert_true(read(SURE["no header"].replace("fox", slip, 1)))


def test_one_compound_name_among_its_parts_is_a_class(read):
    dataset = read("f,labels\na.jpg,baseball_bat;bat\nb.jpg,baseball")
    assert dataset.classes == ("baseball", "baseball_bat", "bat")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("f,z\na.jpg,0.25\nb.jpg,0.75", "f, z"),
        ("k,f\nfox,a.jpg b.jpg", "a.jpg b.jpg"),
    ],
)
def test_what_is_no_table_of_labels_is_refused(content, cause, tmp_path):
    assert cause in refusal(write(tmp_path, {"a.csv": content}) / "a.csv")


@pytest.mark.parametrize("marks", [("0", "1"), ("", "x"), ("False", "True")])
@pytest.mark.parametrize(
    "names",
    [
        *("box label", "bbox class", "x y", "left top", "x1 y1 x2 y2", "cx tag", "width height"),
        *("caption text", "id index", "file image", "photo path", "labels tags", "name value"),
        *("class1 class2", "worker annotator", "train total", "score present", "category sheet"),
    ],
)
def test_a_column_of_marks_may_have_any_name(names, marks, tmp_path):
    classes = [*names.split(), "dog"]
    truth = np.array([[n >> bit & 1 for bit in range(len(classes))] for n in range(1, 32)], bool)
    rows = [
        ",".join([f"{n}.jpg", *(marks[int(each)] for each in row)]) for n, row in enumerate(truth)
    ]
    write(tmp_path, {"a/a.csv": "\n".join([",".join(["filename", *classes]), *rows])})
    for path in (tmp_path / "a", tmp_path / "a/a.csv"):
        dataset = read_dataset(path)
        assert list(dataset.classes) == classes
        assert (dataset.labels.present == truth).all() and dataset.labels.fully_labelled.all()


@pytest.mark.parametrize("joiner", ["#", " # ", "~", "::", "^", "\\", "、", "·", "__", " - ", "*"])
def test_an_unusual_separator_is_asked_about(joiner, tmp_path):
    lists = [["cat", "dog"], ["dog", "sea bird"], ["cat"], ["dog"], ["sea bird"]]
    rows = [f"{n}.jpg,{joiner.join(names)}" for n, names in enumerate(lists)]
    path = write(tmp_path, {"a.csv": "\n".join(["filename,label", *rows])}) / "a.csv"
    with pytest.raises(Ambiguous) as asked:
        read_dataset(path)
    several, one = asked.value.proposal.doubts[0].readings.values()
    assert labels_of(read_dataset(path, **several.given())) == lists
    assert len(read_dataset(path, **one.given()).classes) == 5


def test_punctuation_inside_names_is_not_asked_about(tmp_path):
    names = ["C#", "C", "R&D", "apple (red)", "apple (green)", "apple", "50%", "e@mail", "बिल्ली"]
    rows = [f"{n}.jpg,{name}" for n, name in enumerate(names * 2)]
    path = write(tmp_path, {"a.csv": "\n".join(["filename,label", *rows])}) / "a.csv"
    assert set(read_dataset(path).classes) == set(names)


def test_a_total_under_a_class_called_box_does_not_make_it_a_table_of_boxes(tmp_path):
    table = "file,box,dog\n1.jpg,1,1\n2.jpg,1,0\n3.jpg,0,1\nTotal,2,2\n"
    dataset = read_dataset(write(tmp_path, {"a.csv": table}))
    assert labels_of(dataset) == [["box", "dog"], ["box"], ["dog"]]


@pytest.mark.parametrize("slip", ["dog.", "\uff44\uff4f\uff47"])
def test_a_slip_does_not_become_a_class(slip, tmp_path):
    files = {"a.csv": f"file,labels\n1.jpg,cat;dog\n2.jpg,{slip}\n"}
    write(tmp_path, files | {"b.csv": f"file,class\n3.jpg,{slip}\n4.jpg,cat\n"})
    dataset = read_dataset(tmp_path / "a.csv", single_positives=tmp_path / "b.csv")
    assert dataset.classes == ("cat", "dog")


def test_answers_without_their_classes_are_refused(tmp_path):
    table = "file,confidence\n1.jpg,1\n1.jpg,0\n2.jpg,1\n"
    assert "no column of classes" in refusal(write(tmp_path, {"a.csv": table}))
