"""The findings as HTML. The template escapes all that it is given."""

import datetime
import json
import re
from collections.abc import Mapping
from typing import Any

import jinja2

from pbg_rs.inference.evaluation import Scope
from pbg_rs.inference.trained import Trained
from pbg_rs.report import charts
from pbg_rs.report.findings import Findings

_MOST_RELATIONS = 5000  # in a table; a browser labours over more
_MOST_ITEMS = 5  # of a setting that is a list
# Control codes, overrides of the text's direction, and halves of characters that UTF-8 refuses.
_UNSHOWABLE = re.compile("[\0-\b\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def render(trained: Trained, findings: Findings, scope: Scope) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pbg_rs.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "whole": "{:,.0f}".format,
        "fraction": "{:.3f}".format,
        "percent": "{:.1%}".format,
        "duration": lambda seconds: datetime.timedelta(seconds=round(seconds)),
        "setting": _setting,
        "largest": _largest,
    }
    graph, config = trained.graph, trained.config
    page = environment.get_template("page.html").render(
        **vars(findings),
        charts=charts,
        scope=scope,
        config=config,
        title="/".join(trained.checkpoint.folder.resolve().parts[-2:]),
        version=trained.checkpoint.version,
        operators=sorted({relation["operator"] for relation in config["relations"]}),
        entities=graph.entity_total,
        relations=len({relation.name for relation in graph.relations}),
        splits={name: graph.edge_count(folder) for name, folder in graph.splits.items()},
    )
    return _UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], page)


def _largest(by_relation: Mapping[str, Any], size: str) -> list[tuple[str, Any]]:
    return sorted(by_relation.items(), key=lambda row: (-row[1][size], row[0]))[:_MOST_RELATIONS]


def _setting(value: object) -> str:
    if isinstance(value, list):
        more = [f"and {len(value) - _MOST_ITEMS:,} more"] * (len(value) > _MOST_ITEMS)
        return "\n".join([*map(_setting, value[:_MOST_ITEMS]), *more])
    if isinstance(value, float):
        return f"{value:.6g}"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else str(value)
