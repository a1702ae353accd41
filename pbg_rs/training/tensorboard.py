"""The epochs' figures, for TensorBoard."""

from pathlib import Path
from typing import Any

from pbg_rs.errors import import_extra
from pbg_rs.training.callbacks import Callback, Pass


class TensorBoard(Callback):
    def __init__(self, checkpoint: Path) -> None:
        import_extra("tensorboard", "tensorboard")
        self._folder, self._shown = checkpoint / "tensorboard", 0
        self._writer: Any = None

    def after_pass(self, done: Pass) -> None:
        if not done.is_saved:
            return
        self._writer = self._writer or self._open()
        for record in done.epochs[self._shown :]:
            self._writer.add_scalar("train/loss", record["loss"], record["epoch"])
            for name, value in record.get("valid", {}).items():
                self._writer.add_scalar(f"valid/{name}", value, record["epoch"])
        self._shown = len(done.epochs)
        self._writer.flush()

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _open(self) -> Any:
        """Starts afresh, since a resumed run may train some epochs again."""
        from torch.utils.tensorboard import SummaryWriter

        for events in self._folder.glob("events.out.tfevents.*"):
            events.unlink()
        return SummaryWriter(str(self._folder), purge_step=0)
