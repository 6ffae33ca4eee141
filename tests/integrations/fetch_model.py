"""Downloads a SmolLM2 chat model and writes it as 8-bit GGUF for llama.cpp.

Usage: fetch_model.py HuggingFaceTB/SmolLM2-360M-Instruct OUT.gguf
"""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download


def tensors(path):
    """Each bfloat16 tensor of a safetensors file, as float32."""
    with open(path, "rb") as file:
        (header_bytes,) = struct.unpack("<Q", file.read(8))
        entries = json.loads(file.read(header_bytes))
        for name, entry in entries.items():
            if name != "__metadata__":
                first, last = entry["data_offsets"]
                file.seek(8 + header_bytes + first)
                halves = np.frombuffer(file.read(last - first), dtype=np.uint16)
                yield name, np.left_shift(halves, 16, dtype=np.uint32).view(np.float32).reshape(entry["shape"])


def interleave(weights, head_size):
    """Hugging Face keeps the halves of each rotary pair apart, and llama.cpp side by side."""
    within_head = np.arange(head_size).reshape(2, -1).T.ravel()
    return weights.reshape(-1, head_size, weights.shape[-1])[:, within_head].reshape(weights.shape)


def main(repository, out):
    def document(name):
        return json.loads(Path(hf_hub_download(repository, name)).read_text(encoding="utf-8"))

    config, tokenizer = document("config.json"), document("tokenizer.json")
    partial = f"{out}.partial"
    writer = gguf.GGUFWriter(partial, "llama")
    settings = {
        "block_count": "num_hidden_layers",
        "bos_token_id": "bos_token_id",
        "context_length": "max_position_embeddings",
        "embedding_length": "hidden_size",
        "eos_token_id": "eos_token_id",
        "feed_forward_length": "intermediate_size",
        "head_count": "num_attention_heads",
        "head_count_kv": "num_key_value_heads",
        "layer_norm_rms_eps": "rms_norm_eps",
        "rope_freq_base": "rope_theta",
    }
    for ours, theirs in settings.items():
        getattr(writer, f"add_{ours}")(config[theirs])

    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    control = {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_add_bos_token(False)
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(
        [gguf.TokenType.CONTROL if n in control else gguf.TokenType.NORMAL for n in range(len(by_id))]
    )
    writer.add_token_merges(
        [" ".join(pair) if isinstance(pair, list) else pair for pair in tokenizer["model"]["merges"]]
    )

    renamed = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    eight_bits = gguf.GGMLQuantizationType.Q8_0
    for name, weights in tensors(hf_hub_download(repository, "model.safetensors")):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = interleave(weights, config["hidden_size"] // config["num_attention_heads"])
        target = renamed.get_name(name.removesuffix(".weight")) + ".weight"
        if weights.ndim > 1:
            writer.add_tensor(target, gguf.quantize(weights, eight_bits), raw_dtype=eight_bits)
        else:
            writer.add_tensor(target, weights)
    for step in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file, writer.close):
        step()
    Path(partial).rename(out)


main(*sys.argv[1:])
