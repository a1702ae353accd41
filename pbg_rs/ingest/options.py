"""What a user can say about their files."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field

from pbg_rs.errors import UserError
from pbg_rs.ingest.columns import NO_COLUMN

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_COLUMN_FLAGS = {
    "head_type": "--type-columns",
    "tail_type": "--type-columns",
    "label": "--label-column",
    "weight": "--weight-column",
}


@dataclass
class ReadOptions:
    """Each field is a flag of `pbg-rs import`. None means: tell from the file."""

    columns: Mapping[str, str] = field(default_factory=dict)  # role -> name, or position from 1
    separator: str | None = None
    header: bool | None = None
    quotes: bool | None = None
    trim: bool | None = None
    comments: bool | None = None
    skip: int = 0
    encoding: str = "utf-8"
    type_prefix: str | None = None
    head_type: str | None = None
    tail_type: str | None = None
    relation: str | None = None
    skip_bad_rows: bool = False

    @property
    def flags(self) -> list[str]:
        """Those that were given, of the flags that only some formats can use."""
        roles = [role for role, column in self.columns.items() if column != NO_COLUMN]
        return [_COLUMN_FLAGS.get(role, "--columns") for role in roles] + [
            f"--no-{name}" if value is False else f"--{name}"
            for name in ("separator", "header", "quotes", "trim", "comments", "skip", "encoding")
            if (value := getattr(self, name)) != getattr(ReadOptions, name)
        ]

    def __post_init__(self) -> None:
        if self.separator is not None:
            self.separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if not self.separator or {*self.separator} & {*'"\r\n'}:
                raise UserError(
                    "--separator takes the text between fields, or tab, space or comma."
                )
        if self.skip < 0:
            raise UserError("--skip takes a number of lines, 0 or more.")
        if self.type_prefix == "":
            raise UserError("--type-prefix takes the text that ends a name's type, such as '::'.")
        if "" in (self.head_type, self.tail_type, self.relation):
            raise UserError("--head-type, --tail-type and --relation each take a name.")
        if self.type_prefix and "--type-columns" in self.flags:
            raise UserError("--type-prefix and --type-columns both give types. Leave one out.")
        has_other_types = self.type_prefix or "head_type" in self.columns
        if (self.head_type or self.tail_type) and (
            has_other_types or None in (self.head_type, self.tail_type)
        ):
            raise UserError(
                "--head-type and --tail-type go together, in place of --type-prefix and "
                "--type-columns."
            )
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise UserError(
                f"--encoding {self.encoding} is not known. Usual ones are cp1252 and utf-16."
            ) from None
