"""ggml's list of devices, which llama-cpp-python does not wrap."""

import ctypes

import llama_cpp
import psutil

_GPU, _INTEGRATED_GPU = 1, 2


def free_bytes_by_gpu() -> list[int]:
    """Of those that llama.cpp uses: an integrated one only when there is no other."""
    devices = free_bytes_by_device()
    if dedicated := [free for kind, free in devices if kind == _GPU]:
        return dedicated
    # Its memory is the machine's, and its driver may call free what other programs hold.
    available = psutil.virtual_memory().available
    return [min(free, available) for kind, free in devices if kind == _INTEGRATED_GPU][:1]


def free_bytes_by_device() -> list[tuple[int, int]]:
    """The type and free memory of each device that this build can use."""
    # The llama library links ggml, so ggml's functions are found through it.
    ggml = llama_cpp.llama_cpp._lib
    ggml.ggml_backend_dev_get.restype = ctypes.c_void_p
    devices = []
    for index in range(ggml.ggml_backend_dev_count()):
        device = ctypes.c_void_p(ggml.ggml_backend_dev_get(ctypes.c_size_t(index)))
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        ggml.ggml_backend_dev_memory(device, ctypes.byref(free), ctypes.byref(total))
        devices.append((ggml.ggml_backend_dev_type(device), free.value))
    return devices
