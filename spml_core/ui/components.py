"""Parts of a page that are drawn in the browser, by code in assets/."""

from functools import cache
from typing import Any

import streamlit as st

from spml_core.serving import DASHBOARD


def draw(*names: str, key: str, data: object, **settings: Any) -> Any:
    """Mount the NAME.html, NAME.css and NAME.js in assets/, joined in the order given.

    One script exports a default function, which is called anew whenever `data` changes. It answers
    with `setTriggerValue("x", ..)`, which calls `on_x_change` and is `st.session_state[key].x`.
    """
    html, css, js = (_joined(names, kind) for kind in ("html", "css", "js"))
    mount = st.components.v2.component("-".join(names).replace("/", "-"), html=html, css=css, js=js)
    return mount(key=key, data=data, **settings)


@cache
def _joined(names: tuple[str, ...], kind: str) -> str | None:
    files = (DASHBOARD / "assets" / f"{name}.{kind}" for name in names)
    return "\n".join(file.read_text("utf-8") for file in files if file.exists()) or None
