"""The compiled networks, against PyTorch's."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from nibabel import affines, eulerangles

import biatrial
from biatrial.networks import compiled
from biatrial.networks.unet import UNet, UNetSpec
from biatrial.segmentation import runtime
from biatrial.segmentation.devices import CPU
from biatrial.segmentation.model import Model
from biatrial.segmentation.pipeline import Segmenter, network_input
from biatrial.volumes.volume import Scan
from tests.support import same, scan, scan_file

# It holds no values, but like a GPU it refuses to mix its tensors with the CPU's.
ELSEWHERE = torch.device("meta")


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
    result = compiled.Compiled(network, image.shape, torch.float32)(image)
    torch.testing.assert_close(result, network(image)[0].softmax(0), atol=1e-3, rtol=0)


def test_the_starter_is_compiled_once_for_scans_of_one_size(monkeypatch):
    segmenter = Segmenter(Model.load(), CPU)
    monkeypatch.delattr(runtime, "in_pytorch")
    expected = segmenter.segment(scan())
    monkeypatch.delattr(compiled, "Compiled")
    assert same(segmenter.segment(scan()), expected)


def test_working_memory_is_kept_for_one_model_only():
    segmenters = [Segmenter(Model.load(), CPU) for _ in range(2)]
    for segmenter in segmenters:
        segmenter.segment(scan())
    gc.collect()
    assert sum(type(thing) is compiled.Compiled for thing in gc.get_objects()) == 3


def test_a_network_that_compiles_wrongly_is_not_used(monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(runtime.Runner, "_compiles", False)
        expected = Segmenter(Model.load(), CPU).segment(scan())
    monkeypatch.setattr(
        compiled, "_per_feature", lambda v: compiled._constant(-v.view(1, -1, 1, 1, 1))
    )
    assert same(Segmenter(Model.load(), CPU).segment(scan()), expected)
    assert caplog.text.count("differs from PyTorch's") == 3


def test_threads_may_share_a_model():
    files = [scan_file(number) for number in (1, 3, 5, 1)]
    with ThreadPoolExecutor(4) as threads:
        labels = list(threads.map(biatrial.segment, files))
    assert all(map(same, labels, map(biatrial.segment, files), strict=True))


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB."),
        torch.AcceleratorError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_a_device_that_runs_out_of_memory_leaves_the_draft_to_the_cpu(monkeypatch, error):
    devices = []

    def full(network, image):
        devices.append(image.device)
        raise error

    monkeypatch.setattr(runtime, "in_pytorch", full)
    label = Segmenter(Model.load(), ELSEWHERE).segment(scan())
    assert devices == [ELSEWHERE]
    assert same(label, biatrial.segment(scan_file(), device="cpu"))


def test_a_devices_other_failures_are_not_hidden(monkeypatch):
    def broken(network, image):
        raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered")

    monkeypatch.setattr(runtime, "in_pytorch", broken)
    with pytest.raises(torch.AcceleratorError):
        Segmenter(Model.load(), ELSEWHERE).segment(scan())


@pytest.mark.parametrize("tilt", [0, 0.5])
def test_a_scan_is_resampled_on_the_device(tilt):
    turn = affines.from_matvec(eulerangles.euler2mat(x=tilt))
    grid = Scan(scan().voxels, turn @ scan().affine).grid.axial((0.9, 0.9, 6))
    image = network_input(scan(), grid, ELSEWHERE)
    assert image.device == ELSEWHERE
    assert image.shape[2:] == grid.shape[::-1]
