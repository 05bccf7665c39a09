"""From scores to logits, in torch. The NumPy form is in `core/logits.py`."""

from torch import Tensor

from lightning_ctx.core.logits import LOGIT_MARGIN


def logit(scores: Tensor, margin: float = LOGIT_MARGIN) -> Tensor:
    return ((scores + margin) / (1 - scores + margin)).log()
