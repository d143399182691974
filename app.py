"""SPML Bias Lab. Start it with `streamlit run app.py`."""

import streamlit as st
from starlette.middleware import Middleware

from spml_core.ui.access import Gate
from spml_core.ui.main import main

# Unlike a plain script beside pages/, st.App keeps deep links working on a fresh server.
app = st.App(main, middleware=[Middleware(Gate)])
