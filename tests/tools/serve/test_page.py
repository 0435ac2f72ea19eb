"""The server's page in headless Chromium, and the view of the cache that it draws.

With REPRISE_SCREENSHOTS=FOLDER the screenshots are kept there.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import Locator, Page, expect, sync_playwright

from tests.support.pictures import png
from tests.support.puppet import save_puppet
from tests.support.server import CHAT, TRAINED, Server, user

FACTS = "The code of Ada is 4711. " + "The keeper counted the ships at dawn. " * 12
HOSTILE = (
    "<script>window.broken = 1</script><img src=x onerror='window.broken = 1'>\n"
    "[a](javascript:window.broken=1) ![b](http://127.0.0.1/b.png) `<i>` **<u>c</u>**"
)
MARKDOWN = (
    "## Plan\nSome **bold**, *slanted* and `code`, in snake_case_names.\n\n"
    "1. One\n   - inner\n2. Two\n\n| A | B |\n|---|---|\n| 3 | 4 |\n\n> Quoted\n\n"
    "```py\nif a < b:\n    **c\n```"
)
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser() -> Iterator:
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    # It may resolve no name, so its own services stay unreached.
    alone = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=alone)


@pytest.fixture
def visit(browser, request):
    @contextmanager
    def visiting(server: Server, **options) -> Iterator[Page]:
        with browser.new_context(**{"viewport": {"width": 1200, "height": 720}} | options) as tabs:
            page, faults, addresses = tabs.new_page(), [], []
            page.on("pageerror", faults.append)
            page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
            page.on("request", lambda sent: addresses.append(sent.url))
            page.goto(server.url)
            yield page
            if folder := os.environ.get("REPRISE_SCREENSHOTS"):
                page.screenshot(path=Path(folder) / f"{request.node.name}.png")
        assert not faults
        assert all(address.startswith((server.url + "/", "data:")) for address in addresses)

    return visiting


def last_answer(page: Page) -> Locator:
    expect(page.get_by_role("button", name="Send")).to_be_visible()
    return page.locator(".turn.assistant").last


def say(page: Page, words: str) -> Locator:
    page.get_by_label("Message", exact=True).fill(words)
    page.keyboard.press("Enter")
    return last_answer(page)


def reused(answer: Locator) -> int:
    return int(re.match(r"Reused (\d+) of", answer.locator(".reuse").inner_text())[1])


def set_up(page: Page, label: str, value: str) -> None:
    page.get_by_label(label).fill(value)
    page.get_by_role("button", name="Done").click()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_chat_with_an_edit_that_shows_its_hit_and_a_fork(visit, server, salt, scheme):
    with visit(server, color_scheme=scheme) as page:
        page.get_by_role("button", name="Settings").click()
        set_up(page, "Cache salt", salt["cache_salt"])
        first = say(page, FACTS)
        assert reused(first) == 0
        expect(first).to_contain_text("No cached prompt starts like this one.")
        expect(first.locator(".thinking div")).to_have_text("There is nothing to do.")
        expect(say(page, "Repeat: green apples").locator(".words")).to_have_text("green apples")

        page.locator(".turn.user").last.get_by_role("button", name="Edit").click()
        page.get_by_label("The turn's text").fill("What is the code of Ada?")
        page.get_by_role("button", name="Save").click()
        expect(last_answer(page).locator(".words")).to_have_text("The code of Ada is 4711.")
        assert reused(last_answer(page)) > server.answer("/tokenize", {"prompt": FACTS})["count"]
        expect(last_answer(page)).to_contain_text("They came from the device.")
        page.get_by_label("Earlier version").click()
        expect(last_answer(page).locator(".words")).to_have_text("green apples")

        page.locator(".turn.assistant").first.get_by_role("button", name="Fork").click()
        assert reused(say(page, "Repeat: pears")) > 100
        page.reload()
        expect(page.locator(".turn.user").last).to_contain_text("3/3")
        expect(page.locator("#cache-summary")).to_contain_text("4 sequences")
        assert page.locator("#tree .point.used").count() > 0
        paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(re.search(r"\d+", paper)[0]) > 128) == (scheme == "light")


def test_stop_ends_the_work_and_keeps_the_words(visit, reprise):
    with Server(reprise, TRAINED) as server, visit(server) as page:
        # The model never ends this one.
        page.get_by_label("Message", exact=True).fill("Repeat: ha ha ha ha ha ha")
        page.keyboard.press("Enter")
        page.wait_for_function(
            "() => document.querySelector('.assistant .words').innerText.length > 40"
        )
        page.evaluate("document.getElementById('stop').click()")
        expect(last_answer(page)).to_contain_text("Stopped.")
        expect(last_answer(page)).to_contain_text("ha " * 8)
        assert "/v1/chat/completions 499" in server.await_log("/v1/chat/completions")


def test_a_key_is_asked_for_in_a_narrow_window(visit, reprise):
    narrow = {"viewport": {"width": 360, "height": 640}}
    with Server(reprise, TRAINED, "--api-key", "sésame") as server, visit(server, **narrow) as page:
        assert server.refusal("/cache", {}, status=401)
        expect(page.get_by_text("This server needs its API key.")).to_be_visible()
        set_up(page, "API key", "wrong")
        expect(page.get_by_text("The server has refused this key.")).to_be_visible()
        set_up(page, "API key", "sésame")
        expect(page.get_by_label("Model")).to_have_value("model")
        expect(say(page, "Repeat: pears").locator(".words")).to_have_text("pears")
        page.get_by_role("button", name="Cache").click()
        expect(page.locator("#cache-summary")).to_contain_text("1 sequence")
        page.get_by_role("button", name="Chat", exact=True).click()
        say(page, "x" * 100)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_markdown_is_drawn_and_html_stays_text(visit, reprise, tmp_path):
    save_puppet(tmp_path, [HOSTILE, MARKDOWN], "json")
    with Server(reprise, tmp_path) as server, visit(server) as page:
        words = say(page, "0").locator(".words")
        expect(words).to_contain_text(HOSTILE.partition("\n")[0])
        tags = words.locator("*").evaluate_all("all => all.map(each => each.localName)")
        assert tags == ["p", "a", "code", "strong"]
        expect(words.locator("a")).to_have_attribute("href", "http://127.0.0.1/b.png")
        assert page.evaluate("window.broken") is None

        page.get_by_role("button", name="New chat").click()
        words = say(page, "1").locator(".words")
        expected = {"h2": "Plan", "strong": "bold", "em": "slanted", "ol ul": "inner"}
        expected |= {"td + td": "4", "blockquote": "Quoted", "pre": "if a < b:\n    **c"}
        assert {tag: words.locator(tag).text_content() for tag in expected} == expected
        drawn = "words => markdown(words).map(node => node.outerHTML).join('')"
        assert page.evaluate(drawn, r"\(x\) \*") == r"<p>\(x\) *</p>"
        assert page.evaluate(drawn, "```\n```py\n```") == "<pre><code>```py</code></pre>"
        for link in ("[a](http://127.0.0.1/a_(b))", "(see http://127.0.0.1/a_(b))"):
            assert 'href="http://127.0.0.1/a_(b)"' in page.evaluate(drawn, link)
        for length in range(len(MARKDOWN)):
            page.evaluate("words => markdown(words).length", MARKDOWN[:length])
        assert page.evaluate("markdown('>'.repeat(1e5) + '**a ['.repeat(1e4)).length") == 1


def test_a_picture_is_sent_and_a_refusal_is_shown(visit, reprise, seeing):
    with Server(reprise, seeing, "--max-tokens", 4) as server, visit(server) as page:
        for contents, outcome in [(b"\x89PNG broken", "[role=alert]"), (png(0), ".reuse")]:
            file = {"name": "a.png", "mimeType": "image/png", "buffer": contents}
            page.locator("#files").set_input_files(file)
            expect(page.locator("#attached img")).to_have_count(1)
            expect(say(page, "What is this?").locator(outcome)).to_be_visible()
        assert server.metric("encoded_images_total") == 1
        expect(page.locator(".turn.user img")).to_have_count(1)


def test_the_view_has_one_salts_lengths_and_no_text(server, cold, salt):
    answers = [
        server.answer(CHAT, salt | {"messages": [user(FACTS + ending)]})
        for ending in ("Repeat: pears", "What is the code of Ada?")
    ]
    view = server.answer("/cache", salt)
    trunk, latest, earlier = view["branches"]
    assert (trunk["parent"], latest["parent"], earlier["parent"]) == (-1, 0, 0)
    assert trunk["end"] == latest["start"] == answers[1]["choices"][0]["cache"]["matched_tokens"]
    assert [earlier["end"], latest["end"]] == [
        each["usage"]["total_tokens"] - 1 for each in answers
    ]
    assert trunk["spans"] == [{"end": trunk["end"], "tier": "device"}]
    (mounted,) = [point["position"] for point in trunk["checkpoints"] if point["mounts"]]
    assert mounted == answers[1]["choices"][0]["cache"]["mount_position"]
    assert set(trunk) == {"parent", "start", "end", "lasting", "spans", "checkpoints"}
    assert server.answer("/cache", {"cache_salt": salt["cache_salt"] + "x"})["branches"] == []
    assert cold.answer("/cache", {}) == {"enabled": False, "partial": False, "branches": []}


def test_the_page_works_under_the_servers_own_address_and_no_other_name(reprise):
    with Server(reprise, TRAINED, "--allow-host", "*") as server:
        for host, origin, status in [
            ("192.0.2.7:8000", "192.0.2.7:8000", 200),
            ("192.0.2.7:8000", "192.0.2.8:8000", 403),
            ("rebound.example:8000", "rebound.example:8000", 403),
        ]:
            headers = {"Host": host, "Origin": f"http://{origin}"}
            assert server.call("/cache", {}, headers)[0] == status
