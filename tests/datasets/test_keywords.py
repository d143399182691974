"""Keywords as exiftool writes them, sidecars as photo managers write them, and tag files."""

import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from spml_core.readers.parts.choices import Ambiguous
from spml_core.readers.reading import read_dataset
from tests.datasets.exports import filed, refusal, report, states_of, tally, write
from tests.support import FIXTURES, need

FILES = FIXTURES / "photo-files"


def tags_of(dataset):
    return {name: states_of(dataset, row)[0] for row, name in enumerate(dataset.file_names)}


def xmp(**properties):
    """Each property is a list of keywords. `dc_subject` is written as dc:subject."""
    lists = "".join(
        f"<{tag}><rdf:Bag><rdf:li>{'</rdf:li><rdf:li>'.join(keywords)}</rdf:li></rdf:Bag></{tag}>"
        for tag, keywords in ((name.replace("_", ":"), each) for name, each in properties.items())
    )
    spaces = " ".join(f'xmlns:{name}="urn:{name}"' for name in ("x", "rdf", "dc", "lr", "digiKam"))
    return (
        f"<x:xmpmeta {spaces}><rdf:RDF><rdf:Description>{lists}</rdf:Description></rdf:RDF>"
        "</x:xmpmeta>"
    )


@pytest.mark.parametrize("folder", ["xmp-keywords/by-year", "txt-tag-sidecars/in-folders"])
def test_keywords_win_over_folders_that_are_no_classes(folder):
    dataset = read_dataset(FILES / folder)
    assert (len(dataset), dataset.classes) == (15, ("bird", "blue sky", "cat", "dog", "long_hair"))
    assert states_of(dataset, dataset.file_names.index(sorted(dataset.file_names)[2])) == (
        {"dog", "long_hair"},
        {"bird", "blue sky", "cat"},
    )
    assert len(read_dataset(FILES / folder, format="folders").classes) == 2


def test_what_exiftool_writes_is_read(tmp_path):
    need(shutil.which("exiftool"), "exiftool on PATH")
    both = {"Käfer", "blue sky"}
    subject, iptc = ([f"-{tag}={each}" for each in both] for tag in ("Subject", "IPTC:Keywords"))
    cases = {f"xmp.{suffix}": (subject, both) for suffix in ("jpg", "png", "tif", "webp", "avif")}
    cases |= {
        "latin.jpg": (iptc, both),
        "latin.tif": (iptc, both),
        "unicode.jpg": (["-CodedCharacterSet=utf8", "-charset", "iptc=utf8", *iptc], both),
        "one.jpg": (["-IPTC:Keywords=cat"], {"cat"}),
        "lossy.jpg": (["-Subject=猫", "-IPTC:Keywords=猫", "-IPTC:Keywords=cat"], {"猫", "cat"}),
        "tree.jpg": (["-HierarchicalSubject=Animals|cat"], {"cat"}),
        "digikam.jpg": (["-TagsList=Animals/cat"], {"cat"}),
        "titled.jpg": (["-Title=A cat", "-XMP-pdf:Subject=Pets"], set()),
        "long.jpg": (["-o", "long.jpg.xmp", *subject], both),
        "short.jpg": (["-o", "short.xmp", *subject], both),
    }
    random, arguments = np.random.default_rng(0), []
    for name, (flags, _) in cases.items():
        Image.fromarray(random.integers(0, 255, (16, 16, 3), np.uint8)).save(tmp_path / name)
        arguments += [*flags, *["-overwrite_original"] * ("-o" not in flags), name, "-execute"]
    subprocess.run(["exiftool", *arguments[:-1]], cwd=tmp_path, check=True, capture_output=True)
    assert tags_of(read_dataset(tmp_path)) == {name: tags for name, (_, tags) in cases.items()}


MANAGERS = filed(*"123456") | {
    "1.xmp": xmp(
        dc_subject=["Animals", "Cats", "Jaguar"], lr_hierarchicalSubject=["Animals|Cats|Jaguar"]
    ),
    "2.jpg.xmp": xmp(dc_subject=["Jaguar", "red"], digiKam_TagsList=["Cars/Jaguar", "red"]),
    "3.CR2.XMP": xmp(
        dc_subject=["darktable", "format", "cr2", "Animals", "Cats"],
        lr_hierarchicalSubject=["darktable|format|cr2", "Animals|Cats"],
    ),
    "4.jpg.xmp": xmp(dc_subject=["red, sun", "Smith, John"]),
    "5.xmp": xmp(dc_subject=["sun"]),
    "6.xmp": xmp(dc_subject=["sun"])[:-20],
    "7.xmp": xmp(dc_subject=["orphan"]),
}  # fmt: skip


def test_hierarchies_of_lightroom_digikam_and_darktable(tmp_path):
    dataset = read_dataset(write(tmp_path, MANAGERS))
    assert list(tags_of(dataset).values()) == [
        {"Jaguar (Cats)", "Cats"},
        {"Jaguar (Cars)", "red"},
        {"Cats"},
        {"red", "sun", "Smith, John"},
        {"sun"},
        set(),
    ]
    assert [tally(dataset, name) for name in ("6.xmp", "7.xmp", "darktable|")] == [1, 1, 1]
    assert dataset.split_names[5] == "none" and not dataset.labels.absent.any()
    top = tags_of(read_dataset(tmp_path, class_level=1))
    assert [top[f"{n}.jpg"] for n in "123"] == [{"Animals"}, {"Cars", "red"}, {"Animals"}]


@pytest.mark.parametrize("between", [",", ", ", ";", "\n", "\r\n", "\t", " ", "|"])
def test_tag_files(between, tmp_path):
    lists = [["cat", "dog"], ["dog", "long_hair"], ["cat"], ["long_hair", "cat", "dog"], []]
    files = {f"{n}{'.jpg' * (n % 2)}.txt": between.join(tags) for n, tags in enumerate(lists)}
    dataset = read_dataset(write(tmp_path, files | filed(*"01234")))
    assert list(tags_of(dataset).values()) == list(map(set, lists))


def test_captions_are_not_tags(tmp_path):
    captions = {"cat/1.txt": "A cat sits on the mat.", "dog/2.txt": "a photo of a small dog"}
    dataset = read_dataset(write(tmp_path, filed("cat/1", "dog/2") | captions))
    assert dataset.classes == ("cat", "dog") and tally(dataset, "1.txt") == 2
    assert "keywords" in refusal(tmp_path, format="keywords")


def with_embedded(folder, keywords):
    for number, (name, words) in enumerate(keywords.items()):
        (folder / name).parent.mkdir(exist_ok=True)
        packet = xmp(dc_subject=words).encode()
        Image.new("L", (8, 8), 20 * number).save(folder / f"{name}.jpg", xmp=packet)
    return folder


@pytest.mark.parametrize(
    "keywords",
    [
        {"cat/1": ["cat", "stock"], "cat/2": ["Cats"], "dog/3": ["dog", "sale"]},
        {"cat/1": ["stock"], "cat/2": [], "dog/3": []},
    ],
)
def test_stock_keywords_leave_class_folders_as_they_are(keywords, tmp_path):
    dataset = read_dataset(with_embedded(tmp_path, keywords))
    assert dataset.classes == ("cat", "dog") and "--format keywords" in report(dataset)


def test_albums_with_keywords_are_asked_about(tmp_path):
    with_embedded(tmp_path, {"Rome/1": ["cat"], "Rome/2": ["dog"], "Oslo/3": ["cat"]})
    with pytest.raises(Ambiguous) as asked:
        read_dataset(tmp_path)
    readings = asked.value.proposal.doubts[0].readings.values()
    classes = [read_dataset(tmp_path, **said.given()).classes for said in readings]
    assert classes == [("cat", "dog"), ("Oslo", "Rome")]
