from torch import nn

from spikedet.nn import DetectionHead, SpikingConv


class Small(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.body = nn.Sequential(*(SpikingConv(n, m, 3, 2, window=4) for n, m in [(1, 8), (8, 16), (16, 32)]))
        self.head = DetectionHead([32], [8], classes, bins=6, light=True, window=4)

    def forward(self, pixels):
        return self.head([self.body(pixels)])
