import numpy as np

from spml_core.pipeline.runs.planning import plan_training
from spml_core.pipeline.runs.settings import TrainingSettings
from spml_core.workspace.features import FeatureSet, put_features
from spml_core.workspace.runs import fully_labelled
from tests.budget.study import carry_out


def test_full_labels_alone_owe_nothing_to_the_other_images(workspace, store):
    """Centring on images that were not trained on once halved this side's mAP on COCO."""
    dataset = store.dataset
    noise = np.random.default_rng(0).normal(size=dataset.labels.present.shape)
    features = (dataset.labels.present + noise).astype(np.float32)
    unused = dataset.splits.train[~fully_labelled(192, 0.25, seed=0)]
    scores = []
    for name, shift in (("same", 0), ("shifted", 20)):
        features[unused] += shift
        put_features(store, FeatureSet(key=name, name=name, dimensions=noise.shape[1]), features)
        request = TrainingSettings(
            losses=["an"], biases=["none"], seeds=[0], full_fractions=[0.25], features=name
        )
        scores += [run.test_map for run in carry_out(workspace, plan_training(store, request))]
    assert scores[0] == scores[1]
