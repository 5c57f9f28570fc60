"""Arrays in a GGUF file's metadata, which llama.cpp's own interface leaves out."""

import ctypes
from pathlib import Path

import llama_cpp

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
