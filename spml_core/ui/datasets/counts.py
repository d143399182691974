"""A dataset in a row of numbers."""

import streamlit as st

from spml_core.pipeline.datasets.summary import Summary


def show(summary: Summary) -> None:
    with st.container(horizontal=True, gap="medium"):
        st.metric("Images", f"{summary.images:,}", width="content")
        st.metric("Classes", f"{len(summary.classes):,}", width="content")
        if summary.boxes:
            st.metric("Boxes", f"{summary.boxes:,}", width="content")
        if summary.unknown_labels:
            st.metric(
                "Unknown labels",
                f"{summary.unknown_labels:,}",
                help="Pairs of an image and a class that are neither present nor absent.",
                width="content",
            )
        else:
            st.metric(
                "Classes in an average image",
                f"{summary.classes_per_image:.2f}",
                help="The mean over images that have a label. A single-positive label keeps one.",
                width="content",
            )
        st.metric(
            "Train / validation / test",
            " / ".join(f"{size:,}" for size in summary.splits.values()),
            help="Images in each split. Those without any label are in none.",
            width="content",
        )
