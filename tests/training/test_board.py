import pytest
from support import epoch_records, settings, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_tensorboard_reads_each_epoch_once_after_a_resume(graph, tmp_path):
    train(settings(graph, tmp_path, num_epochs=2))
    for epochs in (4, 6):
        train(settings(graph, tmp_path, num_epochs=epochs, tensorboard=True, validate_every=2))
    board, records = (
        EventAccumulator(str(tmp_path / "tensorboard")).Reload(),
        epoch_records(tmp_path),
    )
    assert [(event.step, event.value) for event in board.Scalars("train/loss")] == [
        (epoch + 1, pytest.approx(records[epoch]["loss"])) for epoch in range(6)
    ]
    assert [(event.step, event.value) for event in board.Scalars("valid/mrr")] == [
        (epoch, pytest.approx(records[epoch - 1]["valid"]["mrr"])) for epoch in (4, 6)
    ]
