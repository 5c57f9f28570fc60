"""What llama-cpp-python does not wrap: ggml's devices, and the arrays in a file's metadata."""

import ctypes
from pathlib import Path

import llama_cpp
import psutil

_GPU, _INTEGRATED_GPU = 1, 2


def free_bytes_by_gpu() -> list[int]:
    """For each GPU that llama.cpp uses. It takes an integrated one only when there is no other."""
    devices = free_bytes_by_device()
    if dedicated := [free for device_type, free in devices if device_type == _GPU]:
        return dedicated
    integrated = [free for device_type, free in devices if device_type == _INTEGRATED_GPU]
    # Its memory is the machine's, and its driver may call free what other programs hold.
    return [min(free, psutil.virtual_memory().available) for free in integrated[:1]]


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


_ARRAY, _INTEGERS = 9, (4, 5)  # GGUF's types; both kinds of integer have 32 bits


class _Options(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("tensors", ctypes.c_void_p))


def integer_arrays(path: Path, *keys: str) -> list[list[int]]:
    """An empty list for a key that holds none. The file is one that llama.cpp has loaded."""
    ggml = llama_cpp.llama_cpp._lib  # The llama library links ggml.
    ggml.gguf_init_from_file.restype = ctypes.c_void_p
    ggml.gguf_get_arr_data.restype = ctypes.POINTER(ctypes.c_int32)
    ggml.gguf_find_key.restype = ggml.gguf_get_arr_n.restype = ctypes.c_int64
    file = ctypes.c_void_p(ggml.gguf_init_from_file(bytes(path), _Options(no_alloc=True)))

    def read(key: str) -> list[int]:
        index = ctypes.c_int64(ggml.gguf_find_key(file, key.encode()))
        is_array = index.value >= 0 and ggml.gguf_get_kv_type(file, index) == _ARRAY
        if not is_array or ggml.gguf_get_arr_type(file, index) not in _INTEGERS:
            return []
        return list(ggml.gguf_get_arr_data(file, index)[: ggml.gguf_get_arr_n(file, index)])

    arrays = [read(key) if file else [] for key in keys]
    ggml.gguf_free(file)
    return arrays
