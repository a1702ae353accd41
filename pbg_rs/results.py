"""The types of what the verbs take and give. Results are plain dictionaries."""

import os
from collections.abc import Iterable
from typing import Any, NotRequired, Protocol, TypedDict


class Frame(Protocol):
    """A pandas or polars data frame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


type File = str | os.PathLike[str]
type Source = File | Frame
type Name = str | int  # an integer is its digits, as it is to an import


class ScoreOptions(TypedDict, total=False):
    mark_known: bool
    probabilities: bool
    base_rate: float | None
    skip_unknown: bool


class PredictOptions(ScoreOptions, total=False):
    k: int
    among: Source | Iterable[Name] | None
    exclude: str | None
    include_known: bool
    include_self: bool


class Answer(TypedDict):
    """An entity, or a relation if that was predicted."""

    entity: NotRequired[str]
    relation: NotRequired[str]
    score: float
    probability: NotRequired[float]
    known: NotRequired[bool]
    type: NotRequired[str]  # if the graph has several
    label: NotRequired[str]  # after `with_labels`


class QueryAnswers(TypedDict):
    """A query as it was given, with None for the part that was predicted."""

    head: str | None
    relation: str | None
    tail: str | None
    answers: list[Answer]


class EntityAnswers(TypedDict):
    entity: str
    answers: list[Answer]


class ScoredTriple(TypedDict):
    head: str
    relation: str
    tail: str
    score: float
    probability: NotRequired[float]
    known: NotRequired[bool]
    head_label: NotRequired[str]
    relation_label: NotRequired[str]
    tail_label: NotRequired[str]
    untrained: NotRequired[list[str]]  # the parts that are in no training edge


class Written(TypedDict):
    """What a verb returns in place of a table that it has written to `out`."""

    out: str
    rows: int
    skipped_rows: int
    unknown_names: list[str]


type Figures = dict[str, Any]  # by names such as "hits@10" and "mrr_interval"


class Evaluated(TypedDict):
    filtered: Figures
    raw: Figures
    by_side: dict[str, Figures]
    by_category: dict[str, Figures]
    by_relation: dict[str, Figures]
    protocol: dict[str, Any]
    baselines: NotRequired[dict[str, Figures]]
    checkpoints: NotRequired[list[Figures]]
    ranks: NotRequired[Any]  # an Arrow table, or `Written`


class Classified(TypedDict):
    accuracy: float
    auroc: float | None
    average_precision: float | None
    triples: int
    valid_accuracy: float
    by_relation: dict[str, Figures]
    protocol: dict[str, Any]
