import re
import shutil

import pytest

from itrshift.report import render_report

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
STRAYS = """() => {
    const page = document.querySelector("main").getBoundingClientRect();
    return [...document.querySelectorAll("main :is(text, td, th, p, li, .arm, .question)")]
        .filter(each => {
            const box = each.getBoundingClientRect();
            return box.left < page.left || box.right > page.right;
        })
        .map(each => each.textContent);
}"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="module", params=["plain", "awkward"])
def opened(request, browser, tmp_path_factory):
    case, file = (
        request.getfixturevalue(request.param),
        tmp_path_factory.mktemp("r") / "report.html",
    )
    by = [case.X.columns[-1]]
    file.write_text(render_report(case.evaluation, case.rules, by=by), encoding="utf-8")
    page, events = browser.new_page(viewport={"width": 1000, "height": 800}, offline=True), []
    page.on("request", lambda sent: events.append(sent.url))
    page.on("console", lambda message: events.append(message.text))
    page.goto(file.as_uri())
    assert events == [file.as_uri()]
    return page, case


def test_the_page_opens_offline_with_its_five_parts_and_every_plot(opened):
    page, _ = opened
    ids = page.eval_on_selector_all("[id]", "all => all.map(each => each.id)")
    assert len(set(ids)) == len(ids)
    sections = page.eval_on_selector_all("main > section", "all => all.map(each => each.id)")
    assert sections == ["verdict", "rule", "gain", "trust", "done"]
    heights = [svg.bounding_box()["height"] for svg in page.locator("figure > svg").all()]
    assert len(heights) == 10
    assert min(heights) > 80


def test_names_are_shown_as_they_were_typed(opened):
    page, case = opened
    study, text = case.evaluation.study, page.inner_text("main")
    for name in [*study.schema.names, *study.arms, *case.rules]:
        assert name in text
    assert page.title() == f"Treatment rule for {study.outcome}"
    in_plots = page.locator("svg text").all_text_contents()
    assert all(f"Everyone: {arm}" in in_plots for arm in study.arms)


def test_nothing_runs_off_the_page(opened):
    assert opened[0].evaluate(STRAYS) == []


def test_it_prints_within_the_width_of_a4_on_a_few_pages(opened):
    page, _ = opened
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 672, "height": 1000})
    assert page.evaluate(STRAYS) == []
    assert 3 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 12
