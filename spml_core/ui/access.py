"""What changes when other computers can reach the dashboard."""

import streamlit as st
from streamlit import config

from spml_core.serving import Access, allowed_hosts


def current() -> Access:
    return Access.on(st.get_option("server.address"))


def admit_address() -> None:
    """The bundled settings admit only localhost, which would lock out any other address."""
    hosts = allowed_hosts(st.get_option("server.address"), st.get_option("server.allowedHosts"))
    config.set_option("server.allowedHosts", hosts)


def warn() -> None:
    if current().public:
        st.space("xxsmall")  # or the toolbar covers its top
        st.warning(
            "This dashboard has no login. Anyone who can reach it can see and remove its datasets "
            "and results, and start jobs.",
            icon=":material/lock_open:",
        )
