import pytest
import torch

from skmipl.nn._devices import CPU, allocate


@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (5, 1, 9, 9), (2000, 1024)])
def test_host_tensors_are_laid_out_as_torch_would(shape):
    tensors = [allocate(shape, CPU) for _ in range(8)]
    for tensor in tensors:
        assert tensor.shape == shape
        assert tensor.dtype == torch.float32
        assert tensor.is_contiguous()
        assert tensor.data_ptr() % 64 == 0
