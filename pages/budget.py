import streamlit as st

from spml_core.errors import UserError
from spml_core.studies.budget import pricing
from spml_core.text import escape_markdown
from spml_core.ui import context, url, widgets
from spml_core.ui.budget import controls, findings, review

EQUAL_COST, PLANS, REVIEW = "Or fewer, full images?", "Every plan", "Labels to check"

widgets.heading("Budget", "How much full annotation buys back the lost mAP, and at what cost?")
store = context.store()
try:
    pricing.check_measurable(store)
except UserError as reason:
    st.info(escape_markdown(reason.message))
    context.link("datasets", "Add a dataset")
    if not store.dataset.why_untrainable():
        st.subheader(REVIEW, anchor=False)
        review.from_any_study(store)
    st.stop()

with st.container(horizontal=True, vertical_alignment="bottom"):
    seconds = controls.choose_seconds()
    beside = st.container(horizontal=True, width="content")
    with st.popover("What to measure", icon=":material/tune:"), st.container(width=620):
        settings = controls.choose_runs(store, *seconds)
plan = context.lab().plan_budget(store.name, **settings)
runs = pricing.measured(plan)
controls.measure(plan, begun=pricing.has_curve(runs))

if not pricing.has_curve(runs):
    findings.quote(plan)
    if runs:
        st.subheader(REVIEW, anchor=False)
        review.from_runs(store, runs)
    st.stop()

budget = plan.result()
with beside:
    budget = budget.at(findings.choose_target(budget.plans))
findings.cards(budget.answers)
findings.curves(budget.plans, budget.answers, budget.study)
section = url.section("section", (EQUAL_COST, PLANS, REVIEW))
if section == EQUAL_COST:
    findings.equal_cost(budget.plans)
elif section == PLANS:
    findings.every_plan(budget.plans)
else:
    review.from_runs(store, runs)
