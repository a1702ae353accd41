import itertools

import h5py
import numpy as np

from pbg_rs.storage.checksums import StoredFile
from pbg_rs.storage.edges import BucketReader, Edges


def test_files_of_one_length_are_each_read_by_their_own_layout(tmp_path):
    rng, seen = np.random.default_rng(0), {}
    orders = [order for order in itertools.permutations(Edges._fields) for _ in range(2)]
    for number, (kind, order) in enumerate(itertools.product(["<i8", ">i8"], orders)):
        columns = {name: rng.integers(1000, size=7).astype(kind) for name in order}
        with h5py.File(path := tmp_path / f"{number}.h5", "w") as file:
            file.attrs["format_version"] = 1
            file.update(columns)
        np.testing.assert_equal(BucketReader(StoredFile(path), seen).edges()._asdict(), columns)
    assert len(seen) == 1
