"""The losses, by the name that a config gives as loss_fn."""

from pbg_rs.models.losses.base import Loss
from pbg_rs.models.losses.logistic import Logistic
from pbg_rs.models.losses.ranking import Ranking, RankingLimit
from pbg_rs.models.losses.softmax import Softmax

LOSSES: dict[str, type[Loss]] = {
    loss.name: loss for loss in (RankingLimit, Ranking, Softmax, Logistic)
}


def register[LossClass: type[Loss]](loss: LossClass) -> LossClass:
    """Make a loss that is defined outside this package usable as loss_fn."""
    LOSSES[loss.name] = loss
    return loss
