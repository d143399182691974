"""No file is passed over without a word."""

import os

import pytest

from spml_core.readers.parsing.loader import Loader
from spml_core.readers.reading import read_dataset
from tests.datasets.exports import filed, tally, write, zipped

PETS = filed("cat/1", "cat/2", "dog/3", "trash/4", "Recycled/5")


@pytest.mark.parametrize(
    "folder",
    [
        *("@eaDir", "#recycle", "#snapshot", "@Recycle", "@__thumb", ".@__thumb", ".thumbnails"),
        *("$RECYCLE.BIN", "$Recycle.Bin", "System Volume Information", "Pets Previews.lrdata"),
    ],
)
def test_thumbnails_and_recycle_bins_are_skipped_and_counted(folder, tmp_path):
    files = PETS | filed(f"{folder}/6", f"cat/{folder}/1.jpg/7", f"cat/{folder}/2.jpg/8")
    for path in (write(tmp_path / "pets", files), zipped(tmp_path / "pets.zip", files)):
        dataset = read_dataset(path, unpack_to=tmp_path / "unpacked")
        assert (len(dataset), dataset.classes) == (5, ("Recycled", "cat", "dog", "trash"))
        assert tally(dataset, folder) == 3


def test_dead_links_deep_folders_and_broken_names_are_counted(tmp_path):
    write(tmp_path, PETS | filed("cat/" + "deeper/" * 12 + "6", os.fsdecode(b"dog/\xe9 7")))
    (tmp_path / "cat/gone.jpg").symlink_to(tmp_path / "nowhere.jpg")
    dataset = read_dataset(tmp_path)
    assert len(dataset) == 5
    assert [tally(dataset, name) for name in ("gone.jpg", "folders deep", "7.jpg")] == [1, 1, 1]


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        *[(names, "cp1252") for names in ("zèbre", "zèbre,chèvre", "lièvre,crème", "niño", "Bär")],
        *[(names, "cp1250") for names in ("kočka", "kočka,kůň,čáp", "żółw,koń")],
    ],
)
def test_a_few_accented_words_are_decoded(names, encoding, tmp_path):
    text = f"file;labels\n1.jpg;{names}\n2.jpg;lion\n"
    write(tmp_path, {"a.csv": text.encode(encoding)})
    assert Loader().read_text(tmp_path / "a.csv") == text


def test_every_file_of_a_folder_is_an_image_or_is_counted_once(tmp_path):
    others = ["cat/a.mov", "cat/b.CR2", "dog/c.cr2", "notes.txt", "dog/Thumbs.db", "x.unheard"]
    files = PETS | filed("6", "unlabelled/7") | dict.fromkeys(others, "content")
    dataset = read_dataset(write(tmp_path, files))
    counted = [int(n.text.split()[0]) for n in dataset.notes if n.kind in ("unread", "skipped")]
    assert (len(dataset), sum(counted), tally(dataset, "RAW")) == (5, len(files) - 5, 2)


@pytest.mark.parametrize("named", [False, True])
def test_photographs_that_a_table_does_not_mention_are_counted(named, tmp_path):
    table = {"a.csv": "file,labels\n1.jpg,cat;dog\n2.jpg,dog\n", "unrelated.csv": "x"}
    write(tmp_path, table | filed(*(f"images/{n}" for n in range(5))))
    dataset = read_dataset(tmp_path / "a.csv", images=tmp_path / "images" if named else None)
    assert [int(note.text.split()[0]) for note in dataset.notes if note.kind == "unread"] == [3]
