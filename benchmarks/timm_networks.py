"""Two of timm's classifiers, written out so that only their weights are needed, for conversion.py."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn import functional


def export(name, path):
    """Download the weights of timm's model `name`, and write the network as ONNX."""
    forward, weights = FORWARDS[name], load_file(hf_hub_download(f"timm/{name}", "model.safetensors"))

    def unit(x, conv, norm=None, stride=1):
        kernel = weights[f"{conv}.weight"]
        padding, groups = kernel.shape[-1] // 2, x.shape[1] // kernel.shape[1]
        x = functional.conv2d(x, kernel, weights.get(f"{conv}.bias"), stride, padding, groups=groups)
        moments = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{key}"] for key in moments)) if norm else x

    class Network(torch.nn.Module):
        def forward(self, x):
            return forward(x, unit, weights)

    torch.onnx.export(Network().eval(), (torch.zeros(1, 3, 224, 224),), path, output_names=["logits"], verbose=False)
    return path


def resnet18(x, unit, weights):
    x = functional.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        branch = unit(unit(x, f"{block}.conv1", f"{block}.bn1", stride).relu(), f"{block}.conv2", f"{block}.bn2")
        x = (branch + (unit(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if stride == 2 else x)).relu()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def mobilenet_v3_small(x, unit, weights):
    def excited(x, block):
        if f"{block}.se.conv_reduce.weight" not in weights:
            return x
        squeezed = unit(x.mean((2, 3), keepdim=True), f"{block}.se.conv_reduce").relu()
        return x * functional.hardsigmoid(unit(squeezed, f"{block}.se.conv_expand"))

    x, block = functional.hardswish(unit(x, "conv_stem", "bn1", 2)), "blocks.0.0"
    x = unit(excited(unit(x, f"{block}.conv_dw", f"{block}.bn1", 2).relu(), block), f"{block}.conv_pw", f"{block}.bn2")
    for stage, depth in enumerate((2, 3, 2, 3), 1):
        activate = functional.relu if stage == 1 else functional.hardswish
        for index in range(depth):
            block, stride = f"blocks.{stage}.{index}", 2 if index == 0 and stage != 3 else 1
            y = activate(unit(x, f"{block}.conv_pw", f"{block}.bn1"))
            y = excited(activate(unit(y, f"{block}.conv_dw", f"{block}.bn2", stride)), block)
            y = unit(y, f"{block}.conv_pwl", f"{block}.bn3")
            x = x + y if index else y
    x = functional.hardswish(unit(x, "blocks.5.0.conv", "blocks.5.0.bn1")).mean((2, 3), keepdim=True)
    x = functional.hardswish(unit(x, "conv_head")).flatten(1)
    return functional.linear(x, weights["classifier.weight"], weights["classifier.bias"])


FORWARDS = {"resnet18.a1_in1k": resnet18, "mobilenetv3_small_100.lamb_in1k": mobilenet_v3_small}
