import functools
import gzip
import hashlib
import http.server
import io
import subprocess
import sys
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from ingest.imported import EDGES, text

from pbg_rs.errors import UserError
from pbg_rs.ingest.datasets import DATA_VARIABLE, DATASETS, Dataset, ensure_dataset
from pbg_rs.storage.files import read_manifest

FILES = {"train": text(EDGES[:2]), "valid": text(EDGES[2:3]), "test": text(EDGES[3:])}
COUNTS = {"train": 2, "valid": 1, "test": 1}
MD5S = tuple(hashlib.md5(content.encode()).hexdigest() for content in FILES.values())


@pytest.fixture
def publish(tmp_path, save, monkeypatch):
    """Serves an archive on loopback as the data set `toy`."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    monkeypatch.setattr("time.sleep", lambda _: None)  # between retries
    monkeypatch.delenv(DATA_VARIABLE, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()

        def publish(archive, **checksums):
            save(archive, "site/toy")
            url = f"http://127.0.0.1:{server.server_port}/toy"
            monkeypatch.setitem(DATASETS, "toy", Dataset(url, **checksums))

        yield publish
        server.shutdown()


def tar_of(prefix):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for split, content in FILES.items():
            member = tarfile.TarInfo(f"{prefix}{split}.txt")
            member.size = len(content.encode())
            tar.addfile(member, io.BytesIO(content.encode()))
    return archive.getvalue()


def zip_of(prefix):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for split, content in FILES.items():
            zipped.writestr(f"{prefix}{split}.txt", content)
    return archive.getvalue()


def test_ranks_import_a_local_copy_once(save, tmp_path, monkeypatch, caplog):
    for split, content in FILES.items():
        save(gzip.compress(content.encode()), f"data/umls/{split}.tsv.gz")
    monkeypatch.setenv(DATA_VARIABLE, str(tmp_path / "data"))
    caplog.set_level("INFO", "pbg_rs")
    with ThreadPoolExecutor() as ranks:
        list(ranks.map(lambda _: ensure_dataset("umls", tmp_path / "graph", 2), range(3)))
    assert read_manifest(tmp_path / "graph" / "graph.json")["edges"] == COUNTS
    assert caplog.text.count("Importing") == 1


@pytest.mark.parametrize("pack", [tar_of, zip_of])
def test_a_download_writes_nothing_where_its_archive_says(publish, tmp_path, pack):
    publish(pack(f"{tmp_path}/outside/"), file_md5s=MD5S)
    ensure_dataset("toy", tmp_path / "graph", 1)
    assert read_manifest(tmp_path / "graph" / "graph.json")["edges"] == COUNTS
    assert not list(tmp_path.rglob("train.txt"))


@pytest.mark.parametrize(
    ("archive", "checksums"),
    [
        (tar_of(""), {"archive_sha256": "0" * 64}),
        (tar_of(""), {"file_md5s": MD5S[::-1]}),
        (tar_of("other_"), {}),
        (b"<html>Sign in</html>", {}),
    ],
    ids=["archive checksum", "file checksum", "other files", "no archive"],
)
def test_a_failed_download_says_what_to_get(publish, tmp_path, archive, checksums):
    publish(archive, **checksums)
    with pytest.raises(UserError, match=f"Get train.txt.*DIR/toy/train.tsv.*{DATA_VARIABLE}"):
        ensure_dataset("toy", tmp_path / "graph", 1)
    assert not (tmp_path / "graph").exists()


def test_a_download_is_retried_and_its_status_is_told(publish, tmp_path, capsys):
    publish(b"")
    (tmp_path / "site" / "toy").unlink()
    with pytest.raises(UserError, match="404"):
        ensure_dataset("toy", tmp_path / "graph", 1)
    assert capsys.readouterr().err.count("GET /toy") == 3


def test_a_missing_local_copy_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv(DATA_VARIABLE, str(tmp_path))
    with pytest.raises(UserError, match=r"umls/train\.tsv is missing"):
        ensure_dataset("umls", tmp_path / "graph", 1)


def test_training_does_not_wait_for_the_importer():
    program = "import sys, pbg_rs.ingest.datasets; print({'duckdb', 'pooch'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"set()"
