from spml_core.ui import url, widgets
from spml_core.ui.datasets import adding, downloads, features, stored

SECTIONS = {
    stored.SECTION: stored.show,
    "Add your own": adding.show,
    "Get COCO": downloads.show,
    "Features": features.show,
}

widgets.heading("Datasets", "How do I get COCO, or my own data, in?")
downloads.open_when_added()
SECTIONS[url.section("section", list(SECTIONS))]()
