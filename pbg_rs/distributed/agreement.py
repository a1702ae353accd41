"""Before the first epoch: do all ranks mean the same run?"""

import json
import time
import uuid
from typing import Any

import torch
import torch.distributed as td

from pbg_rs.distributed.rendezvous import exists_now
from pbg_rs.errors import UserError
from pbg_rs.storage.checkpoint import committed_version
from pbg_rs.training.run import Run

_VISIBLE_WITHIN_SECONDS = 3


def gather(value: Any, group: td.ProcessGroup) -> list[Any]:
    """Every rank's value. JSON, unlike torch's gather of objects, unpickles nothing."""
    payload = torch.frombuffer(bytearray(json.dumps(value).encode()), dtype=torch.uint8)
    length = torch.tensor([len(payload)])
    td.all_reduce(length, td.ReduceOp.MAX, group)
    padded = torch.nn.functional.pad(payload, (0, int(length) - len(payload)), value=ord(" "))
    payloads = [torch.empty_like(padded) for _ in range(group.size())]
    td.all_gather(payloads, padded, group)
    return [json.loads(payload.numpy().tobytes()) for payload in payloads]


def require_agreement(run: Run, group: td.ProcessGroup) -> None:
    _require_shared_folder(run, group)
    run.writer.id = gather(run.writer.id, group)[0]
    # Rank 0 has told the lock server its choice, and each rank checks that it has room for that.
    run.resources.dealt = gather(run.resources.dealt, group)[0]
    facts = run.shared_values
    facts |= {f"the graph's {key}": value for key, value in run.writer.graph_identity.items()}
    facts |= {
        f"whether {key} is set": bool(run.values[key]) for key in ("init_path", "init_vectors")
    }
    facts["the checkpoint version"] = committed_version(run.folder)
    first, *others = gather(facts, group)
    for rank, theirs in enumerate(others, 1):
        for key in (key for key in first if theirs.get(key) != first[key]):
            raise UserError(
                f"The ranks disagree on {key}: rank 0 has {first[key]!r:.200}, and rank {rank} has "
                f"{theirs.get(key)!r:.200}. Start every rank with the same config and data."
            )


def _require_shared_folder(run: Run, group: td.ProcessGroup) -> None:
    token = run.folder / f".shared-{uuid.uuid4().hex}"
    if run.rank == 0:
        run.folder.mkdir(parents=True, exist_ok=True)
        token.touch()
    try:
        wanted = run.folder / gather(token.name, group)[0]
        deadline = time.monotonic() + _VISIBLE_WITHIN_SECONDS
        while not exists_now(wanted) and time.monotonic() < deadline:
            time.sleep(0.1)
        sees_it = gather(wanted.exists(), group)
    finally:
        if run.rank == 0:
            token.unlink()
    if not all(sees_it):
        raise UserError(
            f"Rank {sees_it.index(False)} does not see the files that rank 0 writes to its "
            f"checkpoint_path (here {run.folder}). All ranks must share that folder."
        )
