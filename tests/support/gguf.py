"""A tiny GGUF model that llama.cpp loads. Its weights are zero, so a request's `logit_bias` decides what it says."""

import math
import struct

TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
TEMPLATE = "{% for each in messages %}{{ each.role }}: {{ each.content }}\n{% endfor %}assistant: "
_WIDTH = 32


def saying(letter, times):
    """The `intelligence.params` for a reply of that letter, cut short."""
    return {"logit_bias": [[TOKENS.index(f"<0x{ord(letter):02X}>"), 100]], "max_tokens": times}


def write_model(path, window=4096):
    sizes = {"context_length": window, "embedding_length": _WIDTH, "feed_forward_length": _WIDTH, "block_count": 1}
    sizes |= {"attention.head_count": 1, "attention.layer_norm_rms_epsilon": 1e-5}
    facts = {"general.architecture": "llama", **{f"llama.{name}": size for name, size in sizes.items()}}
    facts |= {"tokenizer.ggml.model": "llama", "tokenizer.chat_template": TEMPLATE, "tokenizer.ggml.tokens": TOKENS}
    facts |= {"tokenizer.ggml.token_type": [2, 3, 3, *[6] * 256]}
    shapes = {"token_embd": (_WIDTH, len(TOKENS)), "output_norm": (_WIDTH,)}
    shapes |= {f"blk.0.{name}_norm": (_WIDTH,) for name in ("attn", "ffn")}
    squares = "attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_down", "ffn_up"
    shapes |= {f"blk.0.{name}": (_WIDTH, _WIDTH) for name in squares}

    head, offset = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(facts)), 0
    for name, value in facts.items():
        head += _bare(name) + struct.pack("<I", {int: 4, float: 6, str: 8, list: 9}[type(value)]) + _bare(value)
    for name, shape in shapes.items():
        head += _bare(f"{name}.weight") + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, offset)
        offset += 4 * math.prod(shape)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(head + bytes(-len(head) % 32 + offset))
    return path


def _bare(value):
    match value:
        case str():
            return struct.pack("<Q", len(value.encode())) + value.encode()
        case list():
            return struct.pack("<IQ", 8 if isinstance(value[0], str) else 5, len(value)) + b"".join(map(_bare, value))
    return struct.pack("<I" if isinstance(value, int) else "<f", value)
