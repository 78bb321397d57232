"""Hold our accumulate counts against NeuroBench's counter, which is given each convolution's input bit by bit.

    pip install --no-deps neurobench snntorch
    python benchmarks/neurobench_count.py IMAGE

The network is a seeded chain of dense, grouped and depthwise TE-LIF convolutions, on a 96×128 view of the image.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from neurobench.metrics.utils.layers import single_layer_MACs
from torch import nn

import spikedet
from spikedet.nn import TELIF, spike_train
from spikedet.spec.host import Preprocessing
from spikedet.sw.data import read_image
from spikedet.sw.sources.tiles import cut_tiles

SIZE = (96, 128)


def chain(padding):
    torch.manual_seed(0)
    shapes = [(3, 16, 3, 2, 1), (16, 32, 3, 1, 4), (32, 32, 3, 2, 32), (32, 24, 1, 1, 1)]
    network = nn.Sequential()
    for inputs, outputs, kernel, stride, groups in shapes:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding * (kernel // 2), groups=groups)
        # Weights that int8 holds exactly, so that the compiled network fires the very same spikes. None is zero,
        # since NeuroBench does not count those; the stem's are × 255 to meet pixels ÷ 255.
        steps = (2 * torch.randint(-4, 4, convolution.weight.shape) + 1) / 32
        convolution.weight.data = steps * (255 / 16 if inputs == 3 else 1)
        nn.init.constant_(convolution.bias, 1 + 1 / 1024)
        network.extend([convolution, TELIF(8)])
    return network.requires_grad_(False)


def neurobench_accumulates(network, frame):
    total = 0
    for index, layer in enumerate(network):
        if isinstance(layer, nn.Conv2d):
            for plane in spike_train((frame * 255).round() if index == 0 else frame, 8):
                total += single_layer_MACs(plane, layer)[0]
        frame = layer(frame)
    return total


def main(image):
    frame = next(cut_tiles(read_image(image), SIZE, Preprocessing())).frame
    for padding in (0, 1):
        network = chain(padding)
        with tempfile.TemporaryDirectory() as folder:
            model = spikedet.export(network, Path(folder) / "chain.onnx", size=SIZE)
            simulated = spikedet.run(spikedet.compile(model).program, image).frames[0].figures["ac_ops"]
            estimated = spikedet.energy(model, image).to_json()["ac_ops"]
        counted = neurobench_accumulates(network, torch.from_numpy(frame))
        print(f"Padding {padding}: NeuroBench {counted:,}, `run` {simulated:,}, `energy` {estimated:,.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("image")
    main(parser.parse_args().image)
