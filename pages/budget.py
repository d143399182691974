import streamlit as st

from spml_core.errors import UserError
from spml_core.studies.budget import cheapest, pricing
from spml_core.studies.budget.costs import Prices
from spml_core.studies.runs.naming import study_title
from spml_core.ui import context, url, widgets
from spml_core.ui.budget import controls, findings, review

EQUAL_COST, PLANS, REVIEW = "Or fewer, full images?", "Every plan", "Labels to check"

widgets.heading("Budget", "How much full annotation buys back the lost mAP, and at what cost?")
store = context.store()
try:
    pricing.check_measurable(store)
except UserError as reason:
    st.info(widgets.advice(str(reason)))
    context.link("datasets", "Add a dataset")
    if not store.dataset.why_untrainable():
        st.subheader(REVIEW, anchor=False)
        review.from_any_study(store)
    st.stop()

with st.container(horizontal=True, vertical_alignment="bottom"):
    seconds = controls.choose_seconds()
    beside = st.container(horizontal=True, width="content")
    with st.popover("What to measure", icon=":material/tune:"), st.container(width=620):
        request, study = controls.choose_runs(store)
prices, runs = Prices(*seconds), []
with widgets.messages():
    plan = pricing.plan_budget(store, request, prices, study)
    runs = pricing.measured(plan)
    controls.measure(plan, begun=pricing.has_curve(runs))

if not pricing.has_curve(runs):
    findings.quote(store, request.full_fractions, prices, (study or request).validation)
    if runs:
        st.subheader(REVIEW, anchor=False)
        review.from_runs(store, runs)
    st.stop()

plans = cheapest.with_margins(
    pricing.plan_table(store, runs, prices), cheapest.validation_error(store, runs)
)
with beside:
    answers = cheapest.answers(plans, findings.choose_target(plans))
findings.cards(answers)
findings.curves(plans, answers, study_title(store, runs[0].spec.study))
section = url.section("section", (EQUAL_COST, PLANS, REVIEW))
if section == EQUAL_COST:
    findings.equal_cost(plans)
elif section == PLANS:
    findings.every_plan(plans)
else:
    review.from_runs(store, runs)
