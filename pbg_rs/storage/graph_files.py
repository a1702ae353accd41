"""The files that a graph reads, each with the checksum that is expected of it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pbg_rs.storage.checksums import StoredFile

REPAIR = "Run the same `pbg-rs import` again: it repairs the graph, and keeps the model."

_PUT_BACK = "If a model was trained with it, put back the file that it was trained with."


class GraphFiles:
    """One `StoredFile` for each file, by whichever path it is reached."""

    def __init__(self, folder: Path, manifest: Mapping[str, Any], splits: Iterable[Path]) -> None:
        self._resolved: dict[Path, Path] = {}
        self._files: dict[Path, dict[str, StoredFile]] = {}
        self._checksums = manifest.get("checksums", {})
        # For each folder that the manifest covers, how its files' names there begin.
        self._prefixes = {self.resolve(split): f"{split.name}/" for split in splits}
        if manifest:
            self._prefixes[self.resolve(folder)] = ""

    def __getitem__(self, path: Path) -> StoredFile:
        folder = self.resolve(path.parent)
        files = self._files.setdefault(folder, {})
        if path.name not in files:
            file = StoredFile(path.absolute(), _PUT_BACK)
            if (prefix := self._prefixes.get(folder)) is not None:
                file = StoredFile(file.path, REPAIR, self._checksums.get(prefix + path.name))
            files.setdefault(path.name, file)  # another thread may have come first
        return files[path.name]

    def resolve(self, folder: Path) -> Path:
        """As it was resolved first, whatever has happened to its links since."""
        if folder not in self._resolved:
            self._resolved[folder] = folder.resolve()
        return self._resolved[folder]

    def expect(self, folder: Path, checksums: Mapping[str, str]) -> None:
        """Refuse to read these files of a folder if they have other checksums."""
        for name, checksum in checksums.items():
            self[folder / name].expect(checksum)

    def keeps_any_in(self, folder: Path) -> bool:
        return any(file.is_kept for file in self._files.get(self.resolve(folder), {}).values())
