import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from PIL import Image
from sklearn.linear_model import Ridge
from sklearn.metrics import average_precision_score

from spml_core.datasets.demo import draw_scene, make_demo
from spml_core.errors import UserError
from spml_core.features.backbones import BACKBONES
from spml_core.features.extract import extract, load_extractor


@pytest.fixture
def builtin():
    return load_extractor(BACKBONES["builtin"])


def test_a_linear_probe_recognises_the_demos_classes(builtin):
    demo = make_demo(images=700)
    features = extract(builtin, (partial(draw_scene, demo, row) for row in range(len(demo))))
    scores = Ridge(3).fit(features[:500], demo.labels.present[:500]).predict(features[500:])
    assert average_precision_score(demo.labels.present[500:], scores) > 0.7  # chance is under 0.2

    backwards = extract(builtin, [partial(draw_scene, demo, row) for row in range(10, -1, -1)])
    assert np.array_equal(backwards[::-1], features[:11])


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGBA", "CMYK"])
@pytest.mark.parametrize("size", [(1, 1), (900, 3)])
def test_any_image_gives_features(builtin, mode, size):
    white = Image.new("RGB", size, "white")
    features = extract(builtin, [lambda: white.convert(mode), lambda: white.resize((50, 50))])
    assert (features.shape, features.dtype) == ((2, builtin.dimensions), np.float32)
    assert np.array_equal(*features)


def test_no_photographs_give_no_rows(builtin):
    assert extract(builtin, []).shape == (0, builtin.dimensions)


def test_an_unreadable_photograph_raises_its_own_error(builtin):
    def unreadable():
        raise UserError("damaged")

    with pytest.raises(UserError, match="damaged"):
        extract(builtin, [unreadable])


def test_only_pretrained_models_import_torch():
    code = (
        "import sys; from spml_core.features import backbones, extract, imported; "
        "extract.load_extractor(backbones.find_backbone('builtin')); "
        "backbones.backbone_identity(backbones.find_backbone('resnet50')); "
        "sys.exit('torch' in sys.modules or 'transformers' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
