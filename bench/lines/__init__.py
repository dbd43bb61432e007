"""Every line of the benchmark, by group."""

from runner.model import Line

from . import lists, mixed, resp, rows, wide, writes

GROUPS: dict[str, list[Line]] = {
    "rows": rows.LINES,
    "lists": lists.LINES,
    "writes": writes.LINES,
    "resp": resp.LINES,
    "wide": wide.LINES + mixed.LINES,
}
