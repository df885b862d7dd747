"""The compiled networks, against PyTorch's."""

from concurrent.futures import ThreadPoolExecutor

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import biatrial
from biatrial.networks import compiled
from biatrial.networks.unet import UNet, UNetSpec
from biatrial.segmentation import runtime
from biatrial.segmentation.model import Model
from biatrial.segmentation.pipeline import Segmenter
from tests.support import dices, same, scan, scan_file

CPU = torch.device("cpu")


@settings(max_examples=12)
@given(
    dimensions=st.sampled_from((2, 3)),
    fold=st.sampled_from((1, 2)),
    shape=st.tuples(st.integers(1, 9), st.integers(17, 40), st.integers(17, 40)),
)
def test_any_network_compiles_to_the_same_function_at_any_size(dimensions, fold, shape):
    torch.manual_seed(0)
    strides = (1, dimensions - 1)
    spec = UNetSpec(dimensions=dimensions, widths=(8, 16, 24), slice_strides=strides, fold=fold)
    network, image = UNet(spec, 5).requires_grad_(False), torch.randn(1, 1, *shape)
    for weight in network.parameters():
        weight += 0.1 * torch.randn_like(weight)
    result = compiled.Compiled(network, torch.float32)(image)
    torch.testing.assert_close(result, network(image)[0].softmax(0), atol=1e-3, rtol=0)


def test_the_starter_is_compiled():
    for network in Model.load().files.values():
        assert isinstance(runtime.runner(network, CPU), compiled.Compiled)


def test_a_network_that_compiles_wrongly_is_not_used(monkeypatch, caplog):
    expected = biatrial.segment(scan_file(), device="cpu")
    monkeypatch.setattr(
        compiled, "_per_feature", lambda v: compiled._constant(-v.view(1, -1, 1, 1, 1))
    )
    assert dices(Segmenter(Model.load(), CPU).segment(scan()), expected).min() > 0.97
    assert caplog.text.count("differs from PyTorch's") == 3


def test_threads_may_share_a_model():
    files = [scan_file(number) for number in (1, 3, 5, 1)]
    with ThreadPoolExecutor(4) as threads:
        labels = list(threads.map(biatrial.segment, files))
    assert all(map(same, labels, map(biatrial.segment, files)))


def test_running_out_of_memory_on_the_device_does_not_fail():
    network, errors = Model.load().localiser, [torch.OutOfMemoryError()]
    image = torch.randn(1, 1, 8, 40, 40)
    expected = runtime.in_pytorch(network, CPU, image)

    def fail(*_):
        if errors:
            raise errors.pop()

    network.stem.register_forward_pre_hook(fail)
    assert expected.shape == (3, 8, 40, 40)
    assert torch.equal(runtime.in_pytorch(network, CPU, image), expected)
    assert not errors
