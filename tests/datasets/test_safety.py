import gzip
import os
import stat
import zipfile

import pytest

from spml_core.readers import limits
from spml_core.readers.reading import read_dataset
from spml_core.text import byte_size
from tests.datasets.exports import (
    coco,
    jpeg,
    names_folder,
    offers_every_format,
    photos,
    refusal,
    tally,
    voc,
    write,
    zip_of,
    zipped,
)

XML = voc("a.xml", [0])


@pytest.mark.parametrize(
    "name", ["../out.txt", "a/../../out.txt", "..\\out.txt", "C:/out.txt", None]
)
def test_a_member_that_leaves_its_folder_is_refused(name, tmp_path):
    member = name or str(tmp_path / "out.txt")
    archive = zipped(tmp_path / "a.zip", XML | {member: "x"})
    assert f"({zipfile.ZipInfo(member).filename})" in refusal(
        archive, unpack_to=tmp_path / "unpacked"
    )
    assert list(tmp_path.iterdir()) == [archive]


def test_a_link_in_a_zip_is_not_unpacked(tmp_path):
    link = zipfile.ZipInfo("img0.jpg")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    write(tmp_path, {"private.jpg": jpeg()})
    archive = zipped(tmp_path / "a.zip", XML | {link: str(tmp_path / "private.jpg")})
    dataset = read_dataset(archive, unpack_to=tmp_path / "unpacked")
    assert dataset.photos == ("",)
    assert tally(dataset, "a.zip", "img0.jpg") == 1


def test_a_failure_leaves_nothing_and_keeps_what_an_earlier_import_unpacked(tmp_path):
    unpacked, good = (
        tmp_path / "unpacked",
        zipped(tmp_path / "good.zip", XML | photos("img{}.jpg", [0])),
    )
    data = good.read_bytes()
    write(tmp_path, {"cut.zip": data[:-40], "flipped.zip": data[:60] + b"\xff" * 9 + data[69:]})
    assert "truncated or damaged" in refusal(tmp_path / "cut.zip", unpack_to=unpacked)
    assert "truncated or damaged" in refusal(tmp_path / "flipped.zip", unpack_to=unpacked)
    assert "no.json" in refusal(good, captions=tmp_path / "no.json", unpack_to=unpacked)
    assert not list(unpacked.iterdir())
    read_dataset(good, unpack_to=unpacked)
    refusal(good, captions=tmp_path / "no.json", unpack_to=unpacked)
    assert len(list(unpacked.rglob("img0.jpg"))) == 1


def test_archives_that_swell_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED", 1000)
    blanks = b"{" + b" " * 2_000_000
    write(tmp_path, {"a.json.gz": gzip.compress(blanks)})
    most = limits.most_unpacked((tmp_path / "a.json.gz").stat().st_size)
    assert byte_size(most) in refusal(tmp_path / "a.json.gz")
    archive = zipped(tmp_path / "a.zip", {"a.json": blanks})
    most = limits.most_unpacked(archive.stat().st_size)
    assert byte_size(most) in refusal(archive, unpack_to=tmp_path / "unpacked")
    assert not (tmp_path / "unpacked").exists()


def test_a_huge_file_is_refused_unread(tmp_path):
    path = write(tmp_path, {"a.json": "{"}) / "a.json"
    os.truncate(path, limits.FILE_BYTES + 1)  # sparse
    assert byte_size(limits.FILE_BYTES) in refusal(path)


def test_too_many_classes(tmp_path):
    rows = "".join(f"a.jpg,c{number}\n" for number in range(limits.CLASSES + 1))
    assert "5,001 classes" in refusal(write(tmp_path, {"a.csv": "file,class\n" + rows}) / "a.csv")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY e "cat">]><annotation>&e;</annotation>', "entities"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "private.txt">]><annotation>&e;</annotation>', "entities"),
        ("<annotation>" + "<a>" * 10**5 + "</a>" * 10**5 + "</annotation>", "100 levels"),
    ],
    ids=["entity", "external", "deep"],
)
def test_xml_is_not_expanded(text, cause, tmp_path):
    assert cause in refusal(write(tmp_path, {"a.xml": text, "private.txt": "cat"}))


@pytest.mark.parametrize("link", ["link.jpg", "link"])
def test_a_file_name_opens_only_images_in_the_datasets_own_folders(tmp_path, link):
    document = coco(range(5))
    names = ["../private/a.jpg", str(tmp_path / "private/a.jpg"), link, "notes.txt", "b.jpg"]
    for image, name in zip(document["images"], names, strict=True):
        image["file_name"] = name
    write(
        tmp_path,
        {"private/a.jpg": jpeg(), "set/a.json": document, "set/notes.txt": "", "set/b.jpg": jpeg()},
    )
    (tmp_path / "set" / link).symlink_to(tmp_path / "private/a.jpg")
    for path in (tmp_path / "set", tmp_path / "set/a.json"):
        assert read_dataset(path).photos == ("", "", "", "", str(tmp_path / "set/b.jpg"))


def test_within_holds_for_every_path_and_through_links(tmp_path):
    served, outside = tmp_path / "served", tmp_path / "served-not"
    write(served, {"set/a.json": coco()})
    write(outside, {"a.json": coco(), "f.csv": "class,weight\ncat,1"} | photos("all/img{}.jpg"))
    (served / "link.json").symlink_to(outside / "a.json")
    (served / "set/images").symlink_to(outside / "all")
    path = served / "set/a.json"

    for refused in (
        outside / "a.json",
        outside / "absent",
        served / "link.json",
        served / "../served-not",
    ):
        assert names_folder(refusal(refused, within=served), served)
    for option in ("test", "images", "captions", "spotting", "frequencies", "single_positives"):
        assert names_folder(refusal(path, within=served, **{option: outside / "f.csv"}), served)
    for allowed in (path, path.parent):
        assert all(read_dataset(allowed).photos)
        assert not any(read_dataset(allowed, within=served).photos)


def test_within_still_reads_what_it_unpacks(tmp_path):
    archive = zip_of(write(tmp_path / "served/set", {"a.json": coco()} | photos("img{}.jpg")))
    assert all(read_dataset(archive, within=archive.parent, unpack_to=tmp_path / "unpacked").photos)


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.json")
    assert "not a file" in refusal(tmp_path / "a.json")


def test_linked_annotations_are_read_except_from_outside_within(tmp_path):
    write(tmp_path, {"disk/a.json": coco(), "set/notes.md": ""})
    (tmp_path / "set/a.json").symlink_to(tmp_path / "disk/a.json")
    assert len(read_dataset(tmp_path / "set")) == 11
    assert offers_every_format(refusal(tmp_path / "set", within=tmp_path / "set"))
