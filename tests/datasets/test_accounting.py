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
