"""Writes tiny F32 GGUF files with random weights: real llama.cpp, no download, exact repeats."""

from itertools import pairwise

import gguf
import numpy as np

CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}<|im_start|>assistant\n"
)
# The prompt opens the thought.
OPENING_TEMPLATE = CHATML + (
    "{% if enable_thinking %}{{ '<think>\\n' }}"
    "{% else %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}"
)
# The model is left to open it.
SILENT_TEMPLATE = (
    CHATML + "{% if not enable_thinking %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}"
)

WIDTH, HEADS, HEAD_WIDTH, HIDDEN, LAYERS = 64, 2, 32, 96, 4
STATE, GROUPS, VALUE_HEADS, KERNEL = 16, 2, 4, 4


def byte_symbols():
    """The printable character that a byte-level vocabulary uses for each byte."""
    kept = [*range(33, 127), *range(161, 173), *range(174, 256)]
    moved = [byte for byte in range(256) if byte not in kept]
    return [chr(byte if byte in kept else 256 + moved.index(byte)) for byte in range(256)]


def write_model(
    path,
    architecture="llama",
    *,
    template=OPENING_TEMPLATE,
    markers=("<think>", "</think>"),
    context=2048,
    seed=0,
    vocabulary_size=None,
    sampling=None,
    chain=(),
    tensors_per_shard=0,
):
    """Token n is byte n. The closer and the end of turn are likely enough for short replies.

    After a token of `chain` the model is sure to write the next one.
    """
    out = gguf.GGUFWriter(path, architecture, split_max_tensors=tensors_per_shard)
    is_nemotron = architecture == "nemotron_h"
    for name, value in (sampling or {}).items():
        getattr(out, f"add_sampling_{name}")(value)
    out.add_block_count(LAYERS)
    out.add_context_length(context)
    out.add_embedding_length(WIDTH)
    out.add_feed_forward_length([0, HIDDEN, 0, 0] if is_nemotron else HIDDEN)
    out.add_head_count(HEADS)
    out.add_head_count_kv([0, 0, 1, 0] if is_nemotron else HEADS)
    out.add_key_length(HEAD_WIDTH)
    out.add_value_length(HEAD_WIDTH)
    out.add_layer_norm_rms_eps(1e-5)
    out.add_layer_norm_eps(1e-5)
    tokens = add_vocabulary(out, markers, vocabulary_size)
    if template:
        out.add_chat_template(template)

    random = np.random.default_rng(seed)

    def add(name, *shape, scale=None):
        weights = random.normal(size=shape) * (scale or shape[-1] ** -0.5)
        out.add_tensor(name, weights.astype(np.float32))

    def add_ones(name, size, value=1.0):
        out.add_tensor(name, np.full(size, value, np.float32))

    embedding = random.normal(size=(len(tokens), WIDTH))
    # Large enough, for a chain, to drown what the layers add.
    out.add_tensor("token_embd.weight", embedding.astype(np.float32) * (100 if chain else 1))
    add_ones("output_norm.weight", WIDTH)
    output = random.normal(size=(len(tokens), WIDTH))
    output[tokens.index("<|im_start|>")] = 0
    output[tokens.index("<|im_end|>")] *= 1.2
    if markers:
        output[tokens.index(markers[0])] = 0
        output[tokens.index(markers[1])] *= 1.6
    output[[tokens.index(token) for token in chain[1:]]] = 0
    for token, following in pairwise(chain):
        output[tokens.index(following)] += 3 * embedding[tokens.index(token)]
    out.add_tensor("output.weight", output.astype(np.float32))
    if is_nemotron:
        add_nemotron_layers(add, add_ones)
    else:
        add_layers(add, add_ones, hybrid=architecture == "qwen35")
    if architecture != "llama":
        add_hybrid_metadata(out)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    return path


def add_layers(add, add_ones, *, hybrid):
    for layer in range(LAYERS):
        block = f"blk.{layer}."
        add_ones(block + "attn_norm.weight", WIDTH)
        add(block + "ffn_gate.weight", HIDDEN, WIDTH)
        add(block + "ffn_up.weight", HIDDEN, WIDTH)
        add(block + "ffn_down.weight", WIDTH, HIDDEN)
        add_ones(block + ("post_attention_norm.weight" if hybrid else "ffn_norm.weight"), WIDTH)
        if hybrid and layer < LAYERS - 1:
            add_recurrent_layer(block, add, add_ones)
            continue
        add(block + "attn_q.weight", WIDTH * (2 if hybrid else 1), WIDTH)
        for name in ("attn_k", "attn_v", "attn_output"):
            add(f"{block}{name}.weight", WIDTH, WIDTH)
        if hybrid:
            add_ones(block + "attn_q_norm.weight", HEAD_WIDTH)
            add_ones(block + "attn_k_norm.weight", HEAD_WIDTH)


def add_nemotron_layers(add, add_ones):
    """Each does one thing: Mamba, feed forward, attention with one KV head, and Mamba again."""
    inner = STATE * VALUE_HEADS
    convolved = 2 * STATE * GROUPS + inner
    for layer in range(LAYERS):
        add_ones(f"blk.{layer}.attn_norm.weight", WIDTH)
    for block in ("blk.0.", "blk.3."):
        add(block + "ssm_in.weight", inner + convolved + VALUE_HEADS, WIDTH)
        add(block + "ssm_conv1d.weight", convolved, KERNEL)
        add(block + "ssm_conv1d.bias", convolved)
        add(block + "ssm_dt.bias", VALUE_HEADS)
        add_ones(block + "ssm_a", (VALUE_HEADS, 1), -0.05)
        add_ones(block + "ssm_d", (VALUE_HEADS, 1))
        add_ones(block + "ssm_norm.weight", (GROUPS, inner // GROUPS))
        add(block + "ssm_out.weight", WIDTH, inner)
    add("blk.1.ffn_up.weight", HIDDEN, WIDTH)
    add("blk.1.ffn_down.weight", WIDTH, HIDDEN)
    for name, rows in {"q": WIDTH, "k": HEAD_WIDTH, "v": HEAD_WIDTH, "output": WIDTH}.items():
        add(f"blk.2.attn_{name}.weight", rows, WIDTH)


def add_vocabulary(out, markers, size):
    kinds = gguf.TokenType
    typed = [(symbol, kinds.NORMAL) for symbol in [*byte_symbols(), "ab"]]
    typed += [(name, kinds.CONTROL) for name in ("<|im_start|>", "<|im_end|>")]
    # As in Qwen's files, the markers are recognized even where control tokens are not.
    typed += [(name, kinds.USER_DEFINED) for name in markers]
    typed += [(f"w{number}", kinds.NORMAL) for number in range(len(typed), size or 0)]
    tokens = [token for token, _ in typed]
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("qwen2")
    out.add_token_list(tokens)
    out.add_token_types([kind for _, kind in typed])
    out.add_token_merges(["a b"])
    out.add_bos_token_id(tokens.index("<|im_start|>"))
    out.add_eos_token_id(tokens.index("<|im_end|>"))
    out.add_add_bos_token(False)
    return tokens


def add_hybrid_metadata(out):
    out.add_rope_dimension_count(HEAD_WIDTH)
    out.add_rope_dimension_sections([6, 5, 5, 0])
    out.add_ssm_conv_kernel(KERNEL)
    out.add_ssm_inner_size(STATE * VALUE_HEADS)
    out.add_ssm_state_size(STATE)
    out.add_ssm_time_step_rank(VALUE_HEADS)
    out.add_ssm_group_count(GROUPS)
    if out.arch == "qwen35":
        out.add_uint32("qwen35.full_attention_interval", LAYERS)


def add_recurrent_layer(block, add, add_ones):
    values = STATE * VALUE_HEADS
    convolved = 2 * STATE * GROUPS + values
    add(block + "attn_qkv.weight", convolved, WIDTH)
    add(block + "attn_gate.weight", values, WIDTH)
    add(block + "ssm_conv1d.weight", convolved, KERNEL)
    add(block + "ssm_dt.bias", VALUE_HEADS)
    add_ones(block + "ssm_a", VALUE_HEADS, -0.05)  # a long memory, so that a wrong state shows
    add(block + "ssm_beta.weight", VALUE_HEADS, WIDTH)
    add(block + "ssm_alpha.weight", VALUE_HEADS, WIDTH)
    add_ones(block + "ssm_norm.weight", STATE)
    add(block + "ssm_out.weight", WIDTH, values)
