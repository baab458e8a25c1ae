"""What every page says of how far its findings can be trusted."""

from causaldisc.output.report.markup import Html, section, tag

_MEANING = (
    "Here an event counts as a cause if it came before the target, nothing else on record accounts for the link, and "
    "the events that travel with it do not foretell the target just as well. If they do, it is listed as a marker of "
    "whatever lies behind them all. If the other causes foretell it as they foretell the target, it is an early sign."
)
_CAUTION = (
    "That is not proof. Something that leaves no other trace may lie behind both a cause and the target, and a sign "
    "passes for a cause if its own causes are unrecorded. Three checks help: set a margin, so that the last stretch "
    "before the target is left out; hide a cause with --ignore, to see what stands behind it; and validate the model "
    "on data from another period or site."
)
_UNORDERED = " This study has no index time, so what is listed as a cause may also have followed the target."


def meaning_section(is_timed: bool) -> Html:
    caution = _CAUTION if is_timed else _CAUTION + _UNORDERED
    return section("meaning", "What a result means", tag("p", _MEANING), tag("p", caution))
