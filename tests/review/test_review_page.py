"""The page's main paths, in a real browser and by keyboard."""

import csv
import shutil
from contextlib import ExitStack

import pytest
from invented_class import held_up, invented_rows, scored, true_score, write_class
from playwright.sync_api import expect, sync_playwright

import grader
from grader.review.page import Page
from grader.review.server import serving

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="no Chromium on PATH")

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture
def open_page(browser):
    """Serve a file and open it. No test may meet a script error, or a request to any other address."""
    with ExitStack() as stack:
        faults = []

        def open_page(export, **options):
            page = Page(stack.enter_context(grader.Review(export, seed=0, **options)))
            address = stack.enter_context(serving(page))
            tab = stack.enter_context(browser.new_context()).new_page()
            tab.on("pageerror", faults.append)
            tab.on("console", lambda message: "Content Security" in message.text and faults.append(message))
            tab.on("request", lambda request: request.url.startswith(address) or faults.append(request))
            tab.goto(address)
            expect(tab.get_by_text("Reading the answers")).to_be_visible()
            page.prepare()
            expect(tab.locator("#tabs")).to_be_visible()
            return tab, page.review

        yield open_page
        assert faults == []


def press(tab, *keys):
    """Press keys, each when the page has done with the one before."""
    for key in keys:
        expect(tab.locator("main")).to_have_attribute("aria-busy", "false")
        tab.keyboard.press(key)
    expect(tab.locator("main")).to_have_attribute("aria-busy", "false")


def answer(tab):
    return tab.locator("#response").text_content()


def test_from_a_raw_export_to_the_gradebook(tmp_path, open_page):
    header = ["Name", "Why is the seedling in the cupboard doing badly?"]
    rows = [["Ann", "It needs light to make food."], ["Bob", "it is too cold"], ["Cat", "It is too cold"]]
    rows += [["Dan", "The cupboard is dark"], ["Eve", "A mouse ate it"]]
    tab, _ = open_page(write_class(tmp_path, rows, questions=None, header=header))
    expect(tab.locator("#scale")).to_be_focused()
    tab.locator("#scale").fill("0-10")
    press(tab, "Enter", "Enter")
    tab.keyboard.type("It needs light to make food.")
    press(tab, "Enter", "Enter", "Enter")

    keys = {"it is too cold": ["1", "Enter"], "The cupboard is dark": ["1", "0"], "A mouse ate it": ["0"]}
    while keys:
        assert "Bob" not in tab.locator("main").inner_text()
        if "cold" in answer(tab):
            press(tab, "c")
            tab.keyboard.type("Use 2 ideas.")
            press(tab, "Enter")
        press(tab, *keys.pop(answer(tab)))
    press(tab, "Enter")
    expect(tab.locator("#verdict")).to_contain_text("Every answer has a score")

    def download(name):
        with tab.expect_download() as waiting:
            tab.get_by_role("button", name=name).click()
        return waiting.value.path()

    tab.get_by_label("Platform").select_option("csv")
    with download("Download the gradebook").open(encoding="utf-8-sig") as file:
        totals = {row[0]: row[-1] for row in list(csv.reader(file))[1:]}
    assert totals == {"Ann": "10", "Bob": "1", "Cat": "1", "Dan": "10", "Eve": "0"}
    assert "Use 2 ideas." in download("Download the feedback").read_text()
    assert "Class report" in download("Download the class report").read_text()
    tab.get_by_role("button", name="Save and close").click()
    expect(tab.get_by_role("heading", name="All saved")).to_be_focused()


def test_a_gradebook_that_would_be_empty_says_whom_it_waits_for(tmp_path, open_page):
    tab, _ = open_page(write_class(tmp_path, invented_rows(2)))
    tab.locator("#tabs").get_by_role("link", name="Finish").click()
    expect(tab.locator("#verdict")).to_be_focused()
    tab.get_by_role("button", name="Download the gradebook").click()
    expect(tab.locator("#left-out")).to_contain_text("Nothing to download yet")
    expect(tab.locator("#left-out")).to_contain_text("s0-001: 2 to review")
    expect(tab.locator("#problem")).to_be_empty()


def test_keys_grade_undo_skip_and_reuse_a_comment(tmp_path, open_page):
    tab, review = open_page(write_class(tmp_path, invented_rows(15)))
    tab.get_by_role("button", name="heart").click()
    expect(tab.locator("#prompt")).to_contain_text("heart beat")
    press(tab, "Enter", "7")
    assert review.progress().read == 0
    first = answer(tab)
    press(tab, "s")
    assert (second := answer(tab)) != first
    press(tab, "c", "H", "m", "Escape", "0", ".", "5", "u")
    assert (answer(tab), review.progress().read) == (second, 0)
    press(tab, ".", "5", "c", "ArrowDown", "Enter", "r", "1")
    assert [(one.score, one.feedback) for one in review.find(graded_by="person")[0]] == [
        (1, "Hm"),
        (0.5, "Hm"),
    ]
    expect(tab.locator("#references li")).to_have_count(2)

    press(tab, "0", "Enter")
    suggested, text = float(tab.locator("#scores .suggested").text_content()), answer(tab)
    tab.keyboard.down("Enter")
    press(tab)
    tab.keyboard.down("Enter")  # Held down, it must not accept the next answer too.
    tab.keyboard.up("Enter")
    press(tab)
    latest = review.find(graded_by="person")
    assert (latest[0][0].item.response, latest[0][0].score, latest[1]) == (text, suggested, 4)
    expect(tab.locator("#spoken")).to_contain_text(answer(tab))

    shown = answer(tab)
    tab.reload()
    expect(tab.locator("#response")).to_have_text(shown)


def test_the_page_proposes_other_questions_until_the_audit_takes_the_rest(tmp_path, open_page):
    tab, review = open_page(write_class(tmp_path, invented_rows(150)), agreement=0.6)
    questions, audited = set(), 0
    while not tab.locator("#verdict").is_visible():
        if not tab.locator("#answer").is_visible():
            press(tab, "Enter")
            continue
        questions.add(question := tab.locator("#prompt .id").text_content())
        if "Spot check" in tab.locator("#about").text_content():
            audited += 1
            assert tab.locator("#scores .suggested").count() == 0
        score = true_score(question, answer(tab))
        press(tab, *str(score), *["Enter"] * (question == "heart" and score == 0))
    assert audited and len(questions) == 2 and review.progress().settled > review.progress().read
    expect(tab.locator("#verdict")).to_contain_text("agree with yours at least")


def test_like_answers_are_graded_at_one_stroke_but_for_the_unticked(tmp_path, open_page):
    endings = ["", " I guess", " I believe", " of course", " not"]
    rows = [[f"s{at}", "plant", f"the cupboard is dark{ending}"] for at, ending in enumerate(endings)]
    tab, review = open_page(write_class(tmp_path, rows))
    while "not" in answer(tab):
        press(tab, "s")
    press(tab, "l")
    ticked = tab.locator("#like-list label:has(:checked) .text").all_text_contents()
    assert len(ticked) == 3 and not any("not" in text for text in ticked)
    tab.locator("#like-list :checked").first.focus()
    shown = answer(tab)
    press(tab, "Space", "1")
    assert {one.item.response for one in review.find(graded_by="person")[0]} == {shown, *ticked[1:]}
    press(tab, "u")
    assert review.progress().read == 0


def test_finish_learns_when_the_model_has_read_the_class(tmp_path, browser):
    with grader.Review(write_class(tmp_path, invented_rows(20))) as review, browser.new_context() as context:
        page, tab = Page(review, patience=0), context.new_page()
        with serving(page) as address:
            with held_up(page.prepare):
                tab.goto(f"{address}#finish")
                expect(tab.locator("#verdict")).to_contain_text("still reading")
            expect(tab.locator("#verdict")).not_to_contain_text("still reading")


def test_a_grade_is_found_by_student_and_changed_and_markup_stays_text(tmp_path, open_page):
    markup = '<script>fetch("/")</script><b>the cupboard is dark</b> {{7*7}}'
    rows = [
        ["<i>ann</i>", "plant", markup],
        ["bob", "plant", markup],
        ["cat", "plant", "the soil was too dry"],
    ]
    tab, review = open_page(write_class(tmp_path, rows))
    tab.get_by_label("Show names").check()
    press(tab)
    for _ in range(2):
        if answer(tab) == markup:
            expect(tab.locator("#about")).to_contain_text("<i>ann</i>, bob")
        press(tab, str(true_score("plant", answer(tab))))
    press(tab, "/")
    expect(tab.locator("#found")).to_contain_text(markup)
    assert tab.locator("main script, main i, #found p b").count() == 0
    tab.keyboard.type("bob")
    expect(tab.locator("#found > li")).to_have_count(1)
    press(tab, "Enter", "Enter")
    tab.locator("#found select").select_option("2")
    tab.get_by_role("button", name="Save for this student").click()
    expect(tab.locator("#found .score")).to_have_text("2")
    review.write()
    assert [row["score"] for row in scored(tmp_path).values()] == ["1", "2", "0"]


def test_a_changed_scale_carries_the_grades_and_a_narrow_window_holds_every_screen(tmp_path, open_page):
    tab, review = open_page(write_class(tmp_path, [*invented_rows(3), ["long", "plant", "x" * 3000]]))
    tab.set_viewport_size({"width": 340, "height": 700})
    tab.get_by_role("button", name="plant").click()
    press(tab)
    while "xxx" not in answer(tab):
        press(tab, "s")
    expect(tab.locator("#about")).to_contain_text("There is more")
    review.unskip()
    review.grade(review.find("xxx")[0][0].item, 1)
    for screen in ("Find", "Finish", "Grade", "Questions"):
        tab.get_by_role("navigation", name="Screens").get_by_text(screen).click()
        press(tab)
        assert tab.evaluate("() => document.documentElement.scrollWidth <= innerWidth"), screen
    tab.get_by_role("button", name="plant").click()
    press(tab)
    tab.locator("#scale").fill("0 2 4")
    expect(tab.get_by_label("1 becomes")).to_have_value("2")
    tab.get_by_role("button", name="Save and grade").click()
    expect(tab.locator("#scores button")).to_have_text(["0", "2", "4"])
    assert review.find("xxx")[0][0].score == 2
    assert [reference.score for reference in review.questions["plant"].references] == [4, 0]
