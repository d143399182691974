import streamlit as st

from spml_core.errors import UserError
from spml_core.studies.budget import curve
from spml_core.tagging.review import reviewable
from spml_core.text import counted, escape_markdown
from spml_core.ui import budget, context, url, widgets
from spml_core.ui.check_labels import listing, model

EQUAL_COST, PLANS, REVIEW = "At equal cost", "Every plan", "Labels to check"

widgets.heading("Budget", "How many images should be labelled fully, and what will that cost?")
store = context.store()
try:
    curve.check_measurable(store)
except UserError as reason:
    st.info(escape_markdown(reason.message))
    context.link("datasets", "Add a dataset")
    if asking := model.chosen(store):
        st.subheader(REVIEW, anchor=False)
        listing.labels_to_check(asking.origin, asking.run)
    st.stop()

with st.container(horizontal=True, vertical_alignment="bottom"):
    prices = budget.choose_prices()
    beside = st.container(horizontal=True, width="content")
    with st.popover("What to measure", icon=":material/tune:"), st.container(width=620):
        settings = budget.choose_runs(store, prices)
runs, validation = [], "full"
with widgets.messages():  # the cost can be quoted even where nothing can be trained
    plan = curve.plan_budget(store, settings)
    runs, validation = plan.finished(), plan.settings.validation
    budget.measure(plan, begun=curve.has_curve(runs))

if not curve.has_curve(runs):
    budget.quote(store, settings.training.full_fractions, prices, validation)
    if reviewable(runs):
        st.subheader(REVIEW, anchor=False)
        budget.lists(store, runs)
    st.stop()

found = plan.result()
with beside:
    found = found.at(budget.choose_target(found.plans))
budget.cards(found.answers)
if waiting := len(plan.todo()):
    st.caption(f"With {counted(waiting, 'run')} still to measure, the cheapest plan may change.")
budget.curves(found)
section = url.section("section", (EQUAL_COST, PLANS, REVIEW))
if section == EQUAL_COST:
    budget.equal_cost(found.plans)
elif section == PLANS:
    budget.every_plan(found.plans)
else:
    budget.lists(store, runs, found.answers)
