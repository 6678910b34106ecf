"""Markdown as HTML that is safe to put in a page: no raw HTML, and no image that loads."""

from collections.abc import Sequence
from html import escape

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict

#: Parsing costs seconds a megabyte on awkward input, so a longer text is shown as it is.
PARSED_CHARACTERS = 100_000

_SCHEMES = ("http://", "https://", "mailto:")
_OUTSIDE = 'target="_blank" rel="noopener noreferrer"'


class _Renderer(RendererHTML):
    def link_open(
        self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType
    ) -> str:
        env["in_link"] = True
        return f"<a{self.renderAttrs(tokens[idx])} {_OUTSIDE}>"

    def link_close(
        self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType
    ) -> str:
        env["in_link"] = False
        return "</a>"

    def image(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        """A link in its place: loading an image would tell its host what the agent wrote."""
        url = escape(str(tokens[idx].attrs["src"]))
        label = escape(self.renderInlineAsText(tokens[idx].children, options, env)) or url
        return label if env.get("in_link") else f'<a href="{url}" {_OUTSIDE}>{label}</a>'

    def th_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        """Alignment as a class, since a strict Content-Security-Policy refuses `style`."""
        cell = tokens[idx]
        align = str(cell.attrs.get("style", "")).removeprefix("text-align:")
        return f'<{cell.tag} class="align-{align}">' if align else f"<{cell.tag}>"

    td_open = th_open


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(_SCHEMES)


_PARSER = _Parser("js-default", {"html": False, "breaks": True}, renderer_cls=_Renderer)


def render(text: str) -> str:
    """The HTML of a Markdown text. Markup stays text, and a link is only to the web or to mail."""
    if len(text) > PARSED_CHARACTERS:
        return f'<p class="plain">{escape(text)}</p>\n'
    html: str = _PARSER.render(text)
    return html
