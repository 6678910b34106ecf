from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnlane.doors.http.markdown import PARSED_CHARACTERS, render

OUTSIDE = 'target="_blank" rel="noopener noreferrer"'
PIECES = [*"<>[]()!\"'`*|\\\n -", "https://a.test", "javascript:x", "<img src=x>", "|-:|\n", "```"]


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("**a**\r\n~~b~~", "<strong>a</strong><br>\n<s>b</s>"),
        ("<b onclick=x>a</b>", "&lt;b onclick=x&gt;a&lt;/b&gt;"),
        ("[a](https://a.test)", f'<a href="https://a.test" {OUTSIDE}>a</a>'),
        ("![a](https://a.test/i)", f'<a href="https://a.test/i" {OUTSIDE}>a</a>'),
        ("[![a](https://a.test/i)](https://b.test)", f'<a href="https://b.test" {OUTSIDE}>a</a>'),
        ("[a](JavaScript:x)", "[a](JavaScript:x)"),
        ("![a](data:image/png;base64,AA)", "![a](data:image/png;base64,AA)"),
        ("[a](/v1/conversations)", "[a](/v1/conversations)"),
    ],
)
def test_a_paragraph(text, html):
    assert render(text) == f"<p>{html}</p>\n"


def test_a_table_is_aligned_by_class():
    assert '<td class="align-right">1</td>' in render("|a|\n|-:|\n|1|")


def test_a_very_long_text_is_escaped_and_not_parsed():
    assert (
        render("*<" * PARSED_CHARACTERS) == f'<p class="plain">{"*&lt;" * PARSED_CHARACTERS}</p>\n'
    )


class Inert(HTMLParser):
    def handle_starttag(self, tag, attrs):
        assert tag not in ("img", "script", "style", "iframe")
        assert dict(attrs).keys() <= {"href", "title", "target", "rel", "class", "start"}
        assert dict(attrs).get("href", "https://").startswith("https://")


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_no_text_becomes_markup_that_acts(text):
    Inert().feed(render(text))
