"""Label bias in one scene to play with, and in one measurement."""

import streamlit as st

from spml_core.bias.rules import BIASES, PAPER_BIASES
from spml_core.studies.images import finding
from spml_core.studies.images.scene import EXPONENTS, FREQUENCIES, scene
from spml_core.ui import url, widgets
from spml_core.ui.images import choosing, pictures
from spml_core.ui.images.viewer import card


@st.fragment
def playground() -> None:
    shot = vars(scene()) | {
        "present": list(FREQUENCIES),
        "cues": {"f_i (semantic)": FREQUENCIES},
        "measured": True,
    }
    data = {
        "shot": shot,
        "biases": [card(b, BIASES[b].help) | {"exponents": EXPONENTS[b]} for b in PAPER_BIASES],
        "bias": choosing.bias(PAPER_BIASES),
        "hint": "A drawn scene. Drag an object, pull its corner, and try each bias.",
    }
    pictures.draw(
        "frame",
        "viewer",
        "playground",
        key="playground",
        data=data,
        on_bias_change=lambda: url.put("bias", st.session_state["playground"].bias),
    )


def measured() -> None:
    st.markdown(
        "**Measured on a sample of COCO:** one random label an image costs "
        f"{finding.cost('uniform', 'full'):.1f} mAP. Size bias costs "
        f"{finding.cost('size', 'uniform'):.1f} more, and the bias of people's captions "
        f"{finding.cost('fitted', 'uniform'):.1f} more."
    )
    widgets.chart(finding.figure(), "finding")
    st.caption(
        "mAP (mean average precision) scores from 0 to 100 how well a model finds each class. "
        f"{finding.IMAGES:,} photographs, a linear layer on ResNet-50 features, three seeds."
    )
