import streamlit as st

from spml_core.errors import UserError
from spml_core.studies.budget import curve
from spml_core.tagging.review import reviewable
from spml_core.text import counted, escape_markdown
from spml_core.ui import context, url, widgets
from spml_core.ui.answers import listing, model
from spml_core.ui.budget import controls, findings

EQUAL_COST, PLANS, REVIEW = "Or fewer, full images?", "Every plan", "Labels to check"

widgets.heading("Budget", "How many images should be labelled fully, and what will that cost?")
store = context.store()
try:
    curve.check_measurable(store)
except UserError as reason:
    st.info(escape_markdown(reason.message))
    context.link("datasets", "Add a dataset")
    if run := model.chosen_run(store):
        st.subheader(REVIEW, anchor=False)
        listing.labels_to_check(store, run)
    st.stop()

with st.container(horizontal=True, vertical_alignment="bottom"):
    prices = controls.choose_prices()
    beside = st.container(horizontal=True, width="content")
    with st.popover("What to measure", icon=":material/tune:"), st.container(width=620):
        settings = controls.choose_runs(store, prices)
runs, validation = [], "full"
with widgets.messages():  # the cost can be quoted even where nothing can be trained
    plan = context.lab().plan_budget(store.name, **settings)
    runs, validation = plan.finished(), plan.request.validation
    controls.measure(plan, begun=curve.has_curve(runs))

if not curve.has_curve(runs):
    findings.quote(store, settings["full_fractions"] or (), prices, validation)
    if reviewable(runs):
        st.subheader(REVIEW, anchor=False)
        findings.lists(store, runs)
    st.stop()

budget = plan.result()
with beside:
    budget = budget.at(findings.choose_target(budget.plans))
findings.cards(budget.answers)
if waiting := len(plan.todo()):
    st.caption(f"With {counted(waiting, 'run')} still to measure, the cheapest plan may change.")
findings.curves(budget)
section = url.section("section", (EQUAL_COST, PLANS, REVIEW), {EQUAL_COST: "At equal cost"})
if section == EQUAL_COST:
    findings.equal_cost(budget.plans)
elif section == PLANS:
    findings.every_plan(budget.plans)
else:
    findings.lists(store, runs, budget.answers)
