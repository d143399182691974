"""The official COCO archives. Sizes and hashes are those that TensorFlow Datasets records."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

# The host's HTTPS certificate does not match its name, so the hashes vouch for the archives.
OFFICIAL_MIRROR = "http://images.cocodataset.org/"

PHOTO_NAME = re.compile(r"\w{1,100}\.jpg", re.ASCII)


@dataclass(frozen=True)
class Archive:
    path: str  # below the mirror's address
    size: int
    sha256: str

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def subset(self) -> str:
        """The one folder that an image archive holds, such as 'val2017'."""
        return PurePosixPath(self.path).stem

    @property
    def has_photographs(self) -> bool:
        return self.path.startswith("zips/")

    @property
    def proofs(self) -> list[str]:
        """The files that are there once it is unpacked."""
        if self.has_photographs:
            return [f"{self.subset}/.complete"]
        names = ("instances_train", "instances_val", "captions_train", "captions_val")
        return [f"annotations/{name}{self.subset[-4:]}.json" for name in names]

    def holds(self, member: str) -> bool:
        """Whether this member of the archive is one that we expect and need."""
        photograph = re.fullmatch(f"{self.subset}/{PHOTO_NAME.pattern}", member, re.ASCII)
        return bool(photograph) if self.has_photographs else member in self.proofs


@dataclass(frozen=True)
class Preset:
    name: str
    help: str
    annotations: Archive
    images: tuple[Archive, ...]  # one for each part of the dataset: training, then test

    def files(self, kind: str) -> list[str]:
        """The paths of each part's 'instances' or 'captions', in the archive and once unpacked."""
        return [f"annotations/{kind}_{archive.subset}.json" for archive in self.images]


_ANNOTATIONS_2014 = Archive(
    "annotations/annotations_trainval2014.zip",
    252_872_794,
    "031296bbc80c45a1d1f76bf9a90ead27e94e99ec629208449507a4917a3bf009",
)
_ANNOTATIONS_2017 = Archive(
    "annotations/annotations_trainval2017.zip",
    252_907_541,
    "113a836d90195ee1f884e704da6304dfaaecff1f023f49b6ca93c4aaae470268",
)
_TRAIN_2014 = Archive(
    "zips/train2014.zip",
    13_510_573_713,
    "ede4087e640bddba550e090eae701092534b554b42b05ac33f0300b984b31775",
)
_VAL_2014 = Archive(
    "zips/val2014.zip",
    6_645_013_297,
    "fe9be816052049c34717e077d9e34aa60814a55679f804cd043e3cbee3b9fde0",
)
_TRAIN_2017 = Archive(
    "zips/train2017.zip",
    19_336_861_798,
    "69a8bb58ea5f8f99d24875f21416de2e9ded3178e903f1f7603e283b9e06d929",
)
_VAL_2017 = Archive(
    "zips/val2017.zip",
    815_585_330,
    "4f7e2ccb2866ec5041993c9cf2a952bbed69647b115d0f74da7ce8f4bef82f05",
)

PRESETS = {
    "coco-val2017": Preset(
        "coco-val2017",
        "5,000 photographs: the quickest way to real COCO.",
        _ANNOTATIONS_2017,
        (_VAL_2017,),
    ),
    "coco2014": Preset(
        "coco2014",
        "The paper's data: about 83,000 photographs to train on and 41,000 to test on.",
        _ANNOTATIONS_2014,
        (_TRAIN_2014, _VAL_2014),
    ),
    "coco2017": Preset(
        "coco2017",
        "The same photographs split anew: about 118,000 to train on and 5,000 to test on.",
        _ANNOTATIONS_2017,
        (_TRAIN_2017, _VAL_2017),
    ),
}
