"""The control for a comparison of attentions: `--set attention=examples/no_attention.py:NoAttention`."""

from torch import nn


class NoAttention(nn.Identity):
    """It passes its spikes on, so that only the block's MLP is left."""
