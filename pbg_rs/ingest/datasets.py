"""The benchmark graphs that configs name, imported when training first needs them."""

import hashlib
import logging
import os
import shutil
import tarfile
import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from pbg_rs.errors import UserError, suggest
from pbg_rs.storage.graph import MANIFEST, count_file, seal_graph
from pbg_rs.storage.locking import sole_writer
from pbg_rs.storage.staging import entries, staged_folder

logger = logging.getLogger(__name__)

DATA_VARIABLE = "PBG_RS_DATA"

_SPLITS = ("train", "valid", "test")
_MAX_FILE_BYTES = 2**30
_TIMEOUT_SECONDS = 10
_RETRIES = 2
_WITH_DEV = ("train.txt", "dev.txt", "test.txt")


class Dataset(NamedTuple):
    """Where a graph is published, with a checksum of the archive or of the files in it."""

    url: str | None = None
    files: tuple[str, ...] = ("train.txt", "valid.txt", "test.txt")
    archive_sha256: str | None = None
    file_md5s: tuple[str, ...] = ()


DATASETS = {
    "fb15k": Dataset(
        "https://dl.fbaipublicfiles.com/starspace/fb15k.tgz",
        tuple(f"freebase_mtr100_mte100-{split}.txt" for split in _SPLITS),
        file_md5s=(
            "5a87195e68d7797af00e137a7f6929f2",
            "275835062bb86a86477a3c402d20b814",
            "71098693b0efcfb8ac6cd61cf3a3b505",
        ),
    ),
    "fb15k237": Dataset(
        "https://github.com/TimDettmers/ConvE/raw/master/FB15k-237.tar.gz",
        archive_sha256="311df7930f842a02979eaa7a802484a6afe62303c07f915f1e6edbc30cbe05e8",
    ),
    "wn18": Dataset(
        "https://ndownloader.figshare.com/files/66192227",
        file_md5s=(
            "7d68324d293837ac165c3441a6c8b0eb",
            "f4f66fec0ca83b5ebe7ad7003404e61d",
            "b035247a8916c7ec3443fa949e1ff02c",
        ),
    ),
    "wn18rr": Dataset(
        "https://github.com/TimDettmers/ConvE/raw/master/WN18RR.tar.gz",
        archive_sha256="1eb9152f804c140d163462c0d49f65e5a0b30ab5fbb375c5e3353c11a6249060",
    ),
    "wn11": Dataset(
        "https://ndownloader.figshare.com/files/66192215",
        _WITH_DEV,
        file_md5s=(
            "2429c672c89e33ad4fa8e1a3ade416e4",
            "87bf86e225e79294a2524089614b96aa",
            "24113b464f8042c339e3e6833c1cebdf",
        ),
    ),
    "fb13": Dataset(
        "https://ndownloader.figshare.com/files/66192218",
        _WITH_DEV,
        file_md5s=(
            "9099ebcd85ab3ce723cfaaf34f74dceb",
            "c4ef7b244baa436a97c2a5e57d4ba7ed",
            "f9af2eac7c5a86996c909bdffd295528",
        ),
    ),
    "umls": Dataset(),
    "codex_s": Dataset(),
    "human_genes": Dataset(),
    "human_genes_core5": Dataset(),
}


def ensure_dataset(name: str, folder: Path, partitions: int) -> None:
    """Import a benchmark graph at `folder` unless one is there. Ranks may call this at once."""
    if name not in DATASETS:
        raise UserError(
            f"There is no data set {name!r}.{suggest(name, DATASETS)} The known ones are: "
            f"{', '.join(DATASETS)}."
        )
    if count_file(folder, "all", 0).exists():
        return
    folder = folder.resolve()
    with sole_writer(folder.parent, wait=True, prefix=f".{folder.name}"):
        if not count_file(folder, "all", 0).exists():
            _import_dataset(name, folder, partitions)


def _import_dataset(name: str, folder: Path, partitions: int) -> None:
    from pbg_rs.ingest.build import Request, build_graph
    from pbg_rs.ingest.options import ReadOptions

    if entries(folder):
        raise UserError(
            f"{folder} holds other files, so {name} is not imported there. Change entity_path."
        )
    with staged_folder(folder, MANIFEST) as draft:
        with tempfile.TemporaryDirectory(dir=draft) as downloads:
            root = os.environ.get(DATA_VARIABLE)
            files = _local_files(name, Path(root)) if root else _download(name, Path(downloads))
            logger.info("Importing %s into %s", name, folder)
            inputs = dict(zip(_SPLITS, files, strict=True))
            manifest = build_graph(Request(inputs, ReadOptions(), lambda *_: partitions), draft)
        seal_graph(draft, {"dataset": name, **manifest})


def _local_files(name: str, root: Path) -> list[Path]:
    files = []
    for split in _SPLITS:
        choices = [root.expanduser() / name / f"{split}.tsv{suffix}" for suffix in ("", ".gz")]
        if not any(map(Path.exists, choices)):
            raise UserError(f"{DATA_VARIABLE} is set, but {choices[0]} is missing. {_advice(name)}")
        files.append(next(filter(Path.exists, choices)))
    return files


def _download(name: str, folder: Path) -> list[Path]:
    import pooch

    dataset = DATASETS[name]
    if dataset.url is None:
        raise UserError(f"{name} has no download address. {_advice(name)}")
    logger.info("Downloading %s from %s", name, dataset.url)
    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    registry, urls = {"archive": dataset.archive_sha256}, {"archive": dataset.url}
    source = pooch.Pooch(folder, "", registry, urls, retry_if_failed=_RETRIES)
    try:
        archive = source.fetch("archive", downloader=downloader)
        files = [_unpack(Path(archive), member, folder) for member in dataset.files]
        for file, expected in zip(files, dataset.file_md5s, strict=False):
            if hashlib.md5(file.read_bytes(), usedforsecurity=False).hexdigest() != expected:
                raise ValueError(f"{file.name} does not have its published checksum")
    except (OSError, ValueError, EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
        # The text of a failed connection is several nested exceptions long.
        is_wordy = getattr(error, "response", "") is None
        reason = type(error).__name__ if is_wordy else error
        raise UserError(f"{name} could not be downloaded ({reason}). {_advice(name)}") from None
    return files


def _unpack(archive: Path, name: str, folder: Path) -> Path:
    """Copy out one regular file, to a path of our own: none in the archive is ever followed."""
    with ExitStack() as stack:
        content: IO[bytes] | None = None
        if zipfile.is_zipfile(archive):
            zipped = stack.enter_context(zipfile.ZipFile(archive))
            for entry in zipped.infolist():
                if _is_wanted(entry.filename, entry.file_size, name):
                    content = zipped.open(entry)
        else:
            tar = stack.enter_context(tarfile.open(archive))
            for member in tar:
                if member.isfile() and _is_wanted(member.name, member.size, name):
                    content = tar.extractfile(member)
        if content is None:
            raise ValueError(f"the archive has no usable {name}")
        with (folder / name).open("wb") as file:
            shutil.copyfileobj(content, file)
    return folder / name


def _is_wanted(path: str, size: int, name: str) -> bool:
    return PurePosixPath(path).name == name and size <= _MAX_FILE_BYTES


def _advice(name: str) -> str:
    dataset = DATASETS[name]
    wanted = f"{', '.join(dataset.files)} from {dataset.url}" if dataset.url else "its three splits"
    return (
        f"Get {wanted}, save them as DIR/{name}/train.tsv, valid.tsv and test.tsv (or .tsv.gz), "
        f"and set {DATA_VARIABLE}=DIR."
    )
