"""Text with spans that point into it, made from Markdown and cut to a platform's size.

Unlike markup, this needs no escaping, and a cut can fall anywhere.
"""

import re
from dataclasses import dataclass, replace

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_DEPTH = 20
#: In one message. Telegram shows no more.
_MOST_SPANS = 100

_MARKDOWN = MarkdownIt("js-default")
_STYLES = {"strong": "bold", "em": "italic", "s": "strikethrough", "heading": "bold"}
_BREAKS = ("\n\n", "\n", ". ", "。", " ")


@dataclass(eq=False)
class Span:
    """From `start` up to `end`, in code points. Spans nest, and never cross.

    `type` is `bold`, `italic`, `strikethrough`, `code`, `pre`, `blockquote` or `text_link`.
    """

    type: str
    start: int = 0
    end: int = 0
    url: str | None = None
    language: str | None = None


@dataclass(frozen=True)
class Formatted:
    """A text and its spans, in the order in which they start."""

    text: str = ""
    spans: tuple[Span, ...] = ()

    @classmethod
    def from_markdown(cls, source: str) -> "Formatted":
        """A text that is nested too deeply, or would show nothing, stays as it was written."""
        tokens = _MARKDOWN.parse(source)
        if any(t.level > _DEPTH for token in tokens for t in (token, *(token.children or ()))):
            return cls(source)
        writer = _Writer(re.split(r"\r\n?|\n", source))
        writer.blocks(SyntaxTreeNode(tokens).children, (), "", "\n\n")
        text = "".join(writer.pieces)
        return cls(text, tuple(writer.spans)) if text.strip() else cls(source)

    def plain(self) -> "Formatted":
        """The same without formatting. A link's address is written out after its text."""
        text = self.text
        for span in reversed(self.spans):
            if span.url and span.url != text[span.start : span.end]:
                text = f"{text[: span.end]} ({span.url}){text[span.end :]}"
        return Formatted(text)

    def split(self, units: int) -> list["Formatted"]:
        """Parts of at most so many UTF-16 units, cut at paragraphs, lines, sentences or words."""
        parts, start = [], 0
        while start < len(self.text):
            spans = [span for span in self.spans if span.end > start]
            end = _cut(self.text, start, units, spans[_MOST_SPANS:])
            if self.text[start:end].strip():  # Platforms refuse a message of white space.
                kept = (
                    replace(span, start=max(span.start - start, 0), end=min(span.end, end) - start)
                    for span in spans
                    if span.start < end
                )
                parts.append(Formatted(self.text[start:end], tuple(kept)))
            start = end
        return parts


def _cut(text: str, start: int, units: int, too_many: list[Span]) -> int:
    fitting = text[start : start + units].encode("utf-16-le")[: 2 * units]
    end = start + len(fitting.decode("utf-16-le", errors="ignore"))
    if too_many:
        end = min(end, too_many[0].start)
    if end < len(text):
        for mark in _BREAKS:
            if (found := text.rfind(mark, (start + end) // 2, end)) >= 0:
                return found + len(mark)
    return end


Styles = tuple[Span, ...]


class _Writer:
    def __init__(self, source_lines: list[str]) -> None:
        self.pieces: list[str] = []
        self.spans: list[Span] = []
        self._source_lines = source_lines
        self._length = 0
        self._open: list[tuple[Span, Span]] = []

    def write(self, text: str, styles: Styles) -> None:
        """Add text. A style's span goes on only while those around it do, so all spans nest."""
        if not text:
            return
        for depth, style in enumerate(styles):
            if depth == len(self._open) or self._open[depth][0] is not style:
                self.spans.append(replace(style, start=self._length))
                self._open[depth:] = [(style, self.spans[-1])]
        del self._open[len(styles) :]
        self.pieces.append(text)
        self._length += len(text)
        for _, span in self._open:
            span.end = self._length

    def blocks(self, nodes: list[SyntaxTreeNode], styles: Styles, indent: str, gap: str) -> None:
        for index, node in enumerate(nodes):
            self.write(gap if index else "", styles)
            if node.type in ("bullet_list", "ordered_list"):
                self._list(node, styles, indent)
            elif node.type == "blockquote":
                self.blocks(node.children, _with(styles, Span("blockquote")), indent, gap)
            elif node.type in ("fence", "code_block"):
                language = next(iter(node.info.split()), None)
                self.write(node.content.rstrip("\n"), (*styles, Span("pre", language=language)))
            elif node.type == "table" and node.map:
                self.write("\n".join(self._source_lines[slice(*node.map)]), (*styles, Span("pre")))
            elif node.type == "hr":
                self.write("———", styles)
            else:
                self._inline(node, styles)

    def _list(self, node: SyntaxTreeNode, styles: Styles, indent: str) -> None:
        for index, item in enumerate(node.children):
            number = int(node.attrs.get("start", 1)) + index
            marker = f"{number}{item.markup}" if node.type == "ordered_list" else "•"
            self.write("\n" if index else "", styles)
            self.write(f"{indent}{marker} ", styles)
            self.blocks(item.children, styles, indent + "    ", "\n")

    def _inline(self, node: SyntaxTreeNode, styles: Styles) -> None:
        if node.type in ("link", "image"):
            self._link(node, styles)
        elif node.type == "code_inline":
            self._inline_code(node.content, styles)
        elif node.type in ("softbreak", "hardbreak"):
            self.write("\n", styles)
        elif node.type == "text":
            self.write(node.content, styles)
        else:
            inner = _with(styles, Span(_STYLES[node.type])) if node.type in _STYLES else styles
            for child in node.children:
                self._inline(child, inner)

    def _inline_code(self, text: str, styles: Styles) -> None:
        # Code may not lie inside another inline span. A link matters more; emphasis, less.
        quoted = tuple(style for style in styles if style.type == "blockquote")
        linked = any(style.url for style in styles)
        self.write(text, styles if linked else (*quoted, Span("code")))

    def _link(self, node: SyntaxTreeNode, styles: Styles) -> None:
        url, start = str(node.attrs.get("href") or node.attrs.get("src") or ""), self._length
        # Any other kind of address, such as a file's path, is one that a platform would refuse.
        web = url.startswith(("https://", "http://"))
        inner = _with(styles, Span("text_link", url=url)) if web else styles
        for child in node.children:
            self._inline(child, inner)
        if self._length == start:
            self.write(url, styles)
        elif url and not web and node.markup != "autolink":
            self.write(f" ({url})", styles)


def _with(styles: Styles, style: Span) -> Styles:
    """No span may lie inside another of its kind."""
    return styles if any(other.type == style.type for other in styles) else (*styles, style)
