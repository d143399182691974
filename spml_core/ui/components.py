"""Parts of a page that are drawn in the browser, by code in assets/."""

from functools import cache
from typing import Any

import streamlit as st

from spml_core.serving import DASHBOARD


def draw(*names: str, key: str, data: object, **settings: Any) -> Any:
    """Mount a component made of the files NAME.html, NAME.css and NAME.js in assets/.

    Parameters
    ----------
    names
        The files' names, without their suffixes. Files of one kind are joined in this order. One
        script exports a default function, which the browser calls whenever `data` changes.
    key
        The component's key. The script answers with `setTriggerValue("x", value)`, which calls
        `on_x_change` and sets `st.session_state[key].x`.
    data
        What the script is given.
    **settings
        Passed on to Streamlit, such as `on_x_change`.
    """
    html, css, js = (_joined(names, kind) for kind in ("html", "css", "js"))
    mount = st.components.v2.component("-".join(names).replace("/", "-"), html=html, css=css, js=js)
    return mount(key=key, data=data, **settings)


@cache
def _joined(names: tuple[str, ...], kind: str) -> str | None:
    files = (DASHBOARD / "assets" / f"{name}.{kind}" for name in names)
    return "\n".join(file.read_text("utf-8") for file in files if file.exists()) or None
