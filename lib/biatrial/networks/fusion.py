"""Learned fusion: a weight for each class and member."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

# Probabilities need a gain to serve as logits. At this one, an untrained fusion acts as the mean.
_FIRST_GAIN = 8


class Fusion(nn.Module):
    """One 1 x 1 convolution per class, over the members' probabilities of that class."""

    def __init__(self, members: int, classes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.full((members, classes), _FIRST_GAIN / members))
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, predictions: Iterable[Tensor]) -> Tensor:
        """Logits, from each member's probabilities in turn, all of shape (..., class, k, j, i)."""
        logits = self.bias[:, None, None, None]
        for weight, prediction in zip(self.weight, predictions, strict=True):
            logits = logits + weight[:, None, None, None] * prediction
        return logits


class Fused(nn.Module):
    """A fusion as a network that the trainer can teach. Its members stay as they are."""

    def __init__(self, fusion: Fusion, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.fusion = fusion
        self._members = tuple(members)  # a tuple's modules are not registered, and so not trained

    def forward(self, image: Tensor) -> Tensor:
        """Logits of shape (batch, classes, k, j, i)."""
        with torch.no_grad():
            predictions = [
                m.to(image.device).eval()(image).float().softmax(1) for m in self._members
            ]
        return self.fusion(predictions)
