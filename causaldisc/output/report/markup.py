"""HTML in which all text is escaped unless it is marked as markup already."""

import base64
import html
from collections.abc import Iterable, Sequence
from importlib.resources import files

# The browser itself then refuses any script or request.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Html(str):
    """Text that is markup."""


def join(parts: Iterable[str | None]) -> Html:
    return Html("".join(part if isinstance(part, Html) else html.escape(part) for part in parts if part))


def tag(name: str, *children: str | None, **attributes: str) -> Html:
    """Write `class_` for class, and `aria_label` for aria-label."""
    pairs = (f' {key.rstrip("_").replace("_", "-")}="{html.escape(value)}"' for key, value in attributes.items())
    end = "" if name in ("img", "meta") else f"</{name}>"
    return Html(f"<{name}{''.join(pairs)}>{join(children)}{end}")


def note(*text: str | None) -> Html:
    return tag("p", *text, class_="note")


def numbered(number: int, label: str) -> Html:
    """The number is set off, as a label may begin with one of its own."""
    return join([tag("span", f"{number}.", class_="number"), " ", label])


def section(key: str, title: str, *children: str | None) -> Html:
    return tag("section", tag("h2", title), *children, id=key)


def bullets(items: Iterable[str]) -> Html:
    return tag("ul", *(tag("li", item) for item in items))


def table(header: Sequence[str], rows: Iterable[Sequence[str]], texts: int = 1) -> Html:
    """The first `texts` columns hold words, and the others figures."""

    def line(kind: str, cells: Sequence[str]) -> Html:
        return tag("tr", *(tag(kind, cell, class_="words" if k < texts else "figure") for k, cell in enumerate(cells)))

    body = tag("tbody", *(line("td", row) for row in rows))
    return tag("div", tag("table", tag("thead", line("th", header)), body), class_="scroll")


def chart(svg: bytes, description: str) -> Html:
    """One of the report's own drawings, inline so that its text can be searched."""
    return tag("figure", Html(svg[svg.index(b"<svg") :].decode()), role="img", aria_label=description)


def picture(svg: bytes, description: str) -> Html:
    """A drawing from a file. As an image it can neither run a script nor restyle the page."""
    source = "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
    return tag("figure", tag("img", src=source, alt=description))


def whole_page(title: str, header: Html, main: Html, more_styles: Sequence[str] = ()) -> str:
    """more_styles: the names of style sheets in this package, beside the one that every page has."""
    styles = (
        files("causaldisc.output.report").joinpath(name).read_text("utf-8") for name in ("style.css", *more_styles)
    )
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        Html('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", title),
        tag("style", Html("".join(styles))),
    )
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', header, main), lang='en')}\n"
