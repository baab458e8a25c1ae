"""Matplotlib figures as stable SVG in which users' text stays text."""

import io
import warnings
from collections.abc import Callable

import matplotlib as mpl
from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#1f5fa8", "#d1600f", "#6b7280"


def svg_bytes(draw: Callable[[Figure], None], size: tuple[float, float], is_laid_out: bool = True) -> bytes:
    """Call `draw` on a new figure of `size` inches. The same drawing gives the same bytes.

    is_laid_out: false where `draw` places its own axes, as working out a layout takes longer than the drawing.
    """
    style = {
        "svg.hashsalt": "causaldisc",
        "svg.fonttype": "none",
        "text.parse_math": False,
        "font.size": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    buffer = io.BytesIO()
    with mpl.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type, unused-ignore]
        # The viewer draws the text with its own fonts, so a glyph that ours lack does no harm.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=size, layout="constrained" if is_laid_out else None)
        draw(figure)
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()
