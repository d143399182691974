"""Every way of saving a picture gives that picture back, or a message that says what it is."""

import io
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from spml_core.datasets.rendering import Rendering, shared_scale
from spml_core.errors import UserError
from spml_core.readers import file_kinds
from spml_core.readers.photos import read_photo, upright_size
from tests.support import FIXTURES

CASES = FIXTURES / "photo-files"
RGB = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
INFRARED = np.random.default_rng(1).integers(20, 200, (24, 40), np.uint8)
PLANES = np.moveaxis(RGB, 2, 0)


def tiff(*pages, **options):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for page in pages:
            writer.write(page, **options)
    return file.getvalue()


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def read(content, name="a.jpg", size=(0, 0), **settings):
    photo = read_photo(content, size, name, Rendering.of(**settings))
    return np.asarray(photo.image, int), photo.warnings


WAYS = {
    "16-bit PNG": imagecodecs.png_encode(RGB.astype(np.uint16) * 257),
    "12 bits in a 16-bit PNG": imagecodecs.png_encode(RGB.astype(np.uint16) * 16),
    "16-bit LZW": tiff(RGB.astype(np.uint16) * 257, compression="lzw", predictor=True),
    "float": tiff(RGB / np.float32(255), photometric="rgb", compression="zlib", predictor=True),
    "double, big-endian": tiff((RGB / 255).astype(">f8"), photometric="rgb"),
    "three grey bands": tiff(RGB, photometric="minisblack", planarconfig="contig"),
    "planes": tiff(PLANES, photometric="rgb", planarconfig="separate", tile=(16, 16)),
    "three pages": tiff(*PLANES),
    "ImageJ channels": tiff(PLANES, photometric="minisblack", metadata={"axes": "CYX"}),
    "infrared": tiff(np.dstack([RGB, INFRARED]), photometric="rgb", extrasamples=["unspecified"]),
    "infrared called alpha": tiff(np.dstack([RGB, INFRARED]), photometric="rgb"),
    "infrared in a PNG": saved(Image.fromarray(np.dstack([RGB, INFRARED])), "PNG"),
    "opaque": tiff(np.dstack([RGB, np.full_like(INFRARED, 255)]), photometric="rgb"),
    "CMYK": saved(Image.fromarray(RGB).convert("CMYK"), "TIFF"),
    "JPEG 2000": saved(Image.fromarray(RGB), "JPEG2000"),
    "12-bit JPEG 2000": imagecodecs.jpeg2k_encode(RGB.astype(np.uint16) * 16, bitspersample=12),
    "PPM": saved(Image.fromarray(RGB), "PPM"),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_picture_is_the_same_however_it_was_saved(way, tmp_path):
    assert np.abs(read(WAYS[way])[0] - RGB).max() <= 1
    (file := tmp_path / "no suffix").write_bytes(WAYS[way])
    assert file_kinds.is_picture(file)
    assert upright_size(str(file)) == (40, 24)
    assert any("4 bands" in note for note in read(WAYS[way])[1]) == ("infrared" in way)


@pytest.mark.parametrize(
    "name", ["gray10.png", "gray12.png", "gray14.png", "gray12_hot.png", "gray_f32_over1.tif"]
)
def test_without_a_scale_neither_the_bit_depth_nor_a_hot_pixel_darkens_a_picture(name):
    folder = CASES / "high-bit-depth-dark/new"
    (pixels, notes), (clean, _) = read(folder / name), read(folder / "01_gray_clean.png")
    assert (pixels != clean).any(axis=2).sum() <= 1
    assert len(notes) == 1


def test_negative_values_and_missing_pixels():
    decibels = (RGB[..., 0] / 10 - 30).astype(np.float32)
    decibels[:4], decibels[4] = -9999, np.nan
    for settings in ({}, {"scale": "-30,-4.5"}):
        pixels, _ = read(tiff(decibels), **settings)
        assert np.abs(pixels[5:, :, 1] - RGB[5:, :, 0]).max() <= 2
        assert not pixels[:5].any()


def test_a_given_scale_keeps_dim_pictures_dim_and_says_when_nothing_is_left():
    dim = tiff(RGB.astype(np.uint16) * 4)
    pixels, notes = read(dim, scale=4080)
    assert np.abs(pixels - RGB / 4).max() <= 0.5
    assert not notes
    assert len(read(dim, scale=65535)[1]) == len(read(dim, scale=100)[1]) == 1


@pytest.mark.parametrize(
    ("levels", "scale"),
    [
        ([(10, 4000), (0, 900), (50, 3500)], (0, 4095)),
        ([(10, 4000)] * 20 + [(60000, 65535)], (0, 4095)),
        ([(29000, 30500), (29000, 31000), (29200, 31000)], (29000, 31000)),
        ([(-25.0, -3.0)] * 2, (-25, -3)),
        ([(0.01, 1.02)] * 2, (0, 1)),
    ],
)
def test_a_shared_scale_follows_most_of_the_pictures(levels, scale):
    assert shared_scale(np.array(levels, float)) == scale


def test_bands_are_chosen_by_number():
    stack = np.dstack([INFRARED, RGB[..., ::-1], INFRARED])
    by_sample = tiff(stack, photometric="minisblack", planarconfig="contig")
    for content in (by_sample, tiff(*np.moveaxis(stack, 2, 0))):
        assert (read(content, bands="4,3,2")[0] == RGB).all()
        assert (read(content, bands=5)[0] == INFRARED[..., None]).all()
        with pytest.raises(UserError, match="5 bands, although band 8"):
            read(content, bands="8,4,3")
    assert (read(tiff(RGB), bands="8,4,3")[0] == RGB).all()


@pytest.mark.parametrize("settings", [{"bands": "0"}, {"bands": "red"}, {"scale": "9,1"}])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(UserError, match=next(iter(settings))):
        Rendering.of(**settings)


def test_real_transparency_becomes_white():
    alpha = np.where(INFRARED > 100, 255, 0).astype(np.uint8)
    pixels, notes = read(tiff(np.dstack([RGB, alpha]), photometric="rgb"))
    assert (pixels == np.where(alpha[..., None], RGB, 255)).all()
    assert not notes


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_a_rotated_tiff_is_turned_once(orientation, mode, tmp_path):
    stored = Image.fromarray(RGB).convert(mode)
    stored.save(file := tmp_path / "a.tif", tiffinfo={274: orientation})
    stored.getexif()[274] = orientation
    upright = ImageOps.exif_transpose(stored).convert("RGB")
    assert upright_size(str(file)) == upright.size
    assert np.array_equal(read(file)[0], upright)
    assert np.array_equal(read(file, size=upright.size)[0], upright)
    if orientation > 4:
        assert np.array_equal(read(file, size=stored.size)[0], stored.convert("RGB"))


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        ("1", "group4"),
        ("1", "raw"),
        ("P", "tiff_lzw"),
        ("LAB", "raw"),
        ("YCbCr", "jpeg"),
        ("YCbCr", "raw"),
        ("RGB", "jpeg"),
        ("L", "packbits"),
        ("LA", "raw"),
        ("CMYK", "jpeg"),
    ],
)
def test_other_kinds_of_tiff_are_read_as_pillow_reads_them(mode, compression):
    source = Image.fromarray(RGB[:3, :5]).resize((40, 24), Image.Resampling.BICUBIC).convert(mode)
    content = saved(source, "TIFF", compression=compression)
    expected = source if compression == "raw" else Image.open(io.BytesIO(content))
    assert np.abs(read(content)[0] - np.asarray(expected.convert("RGB"))).mean() < 1


def test_heic_is_read_under_any_name():
    named_jpg = CASES.glob("one-unreadable-stops-training/*/*/IMG_9000.jpg")
    for file in (CASES / "heic/new/IMG_7000.HEIC", next(named_jpg)):
        assert file.read_bytes()[4:12] == b"ftypheic"
        pixels, notes = read(file)
        assert pixels.std() > 10
        assert not notes


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_truncated_file_keeps_its_top(format):
    whole = saved(
        Image.fromarray(np.tile(RGB, (4, 1, 1)) // 2 + np.arange(96, dtype="u1")[:, None, None]),
        format,
    )
    pixels, notes = read(whole[: len(whole) * 3 // 4])
    assert (pixels[:8] == read(whole)[0][:8]).all()
    assert "truncated" in notes[0]


def test_only_the_first_of_several_colour_pages_is_used_and_that_is_said():
    pixels, notes = read(tiff(RGB, RGB[::-1]))
    assert (pixels == RGB).all()
    assert "several pages" in notes[0]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jpg", b"", "0 bytes"),
        ("a.jpg", b"<!DOCTYPE html><title>404</title>", "text"),
        ("a.nef", tiff(RGB), "RAW"),
        ("a.tif", tiff(RGB, extratags=[(50706, "B", 4, (1, 4, 0, 0))]), "RAW"),
        ("a.png", bytes(128) + b"DICM", "DICOM"),
        ("a.jpg", b"\0\0\0\x14ftypqt  ", "video"),
        ("a.jpg", b"%!PS-Adobe-3.0 EPSF-3.0", "format that is not read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_read_is_called_what_it_is(name, content, cause):
    with pytest.raises(UserError, match=cause):
        read(content, name)


def test_files_are_sorted_by_suffix_and_otherwise_by_content(tmp_path):
    contents = {"scan": WAYS["PPM"], "a.dat": WAYS["float"], "notes": b"BMW", "a.CR2": b""}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    paths = {name: str(tmp_path / name) for name in [*contents, "never opened.HEIC"]}
    pictures, others = file_kinds.sort_files(paths.values())
    assert pictures == [paths["scan"], paths["a.dat"], paths["never opened.HEIC"]]
    assert others == {file_kinds.OTHER: [paths["notes"]], file_kinds.RAW: [paths["a.CR2"]]}


def test_damage_anywhere_gives_a_picture_or_a_message_and_nothing_on_stderr(tmp_path):
    rng, heic = np.random.default_rng(0), (CASES / "heic/new/IMG_7000.HEIC").read_bytes()
    palette = saved(Image.fromarray(RGB).convert("P"), "TIFF", compression="tiff_lzw")
    for kind, content in enumerate([*WAYS.values(), heic, palette]):
        (tmp_path / f"{kind}-cut").write_bytes(content[: len(content) // 2])
        for number in range(5):
            damaged = np.frombuffer(content, np.uint8).copy()
            damaged[rng.integers(0, len(content) if number else 200, 8)] = rng.integers(0, 256, 8)
            (tmp_path / f"{kind}-{number}").write_bytes(damaged.tobytes())
    program = """
import pathlib
from spml_core.errors import UserError
from spml_core.readers.photos import read_photo
for file in pathlib.Path(r"%s").iterdir():
    try:
        print(read_photo(file, (0, 0), "a").image.mode)
    except UserError:
        print("refused")
"""
    done = subprocess.run([sys.executable, "-c", program % tmp_path], capture_output=True)
    assert done.stderr == b""
    assert set(done.stdout.split()) == {b"RGB", b"refused"}
