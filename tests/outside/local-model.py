"""Turns the published weights of SmolLM3 into the 4-bit GGUF file that Ollama loads."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  # Importing it teaches NumPy bfloat16, which the weights use.
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors import safe_open

REPOSITORY = "HuggingFaceTB/SmolLM3-3B"


def write_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    setters = {
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "max_position_embeddings": writer.add_context_length,
        "num_attention_heads": writer.add_head_count,
        "num_hidden_layers": writer.add_block_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
        "vocab_size": writer.add_vocab_size,
    }
    for field, setter in setters.items():
        setter(config[field])


def write_vocabulary(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokens = list(gguf.BpeVocab(folder).all_tokens())
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    control = {token["content"] for token in added}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe")
    writer.add_token_list([text for text, _, _ in tokens])
    writer.add_token_types([gguf.TokenType.CONTROL if text in control else kind for text, _, kind in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    writer.add_add_bos_token(False)


def interleave(weights: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """Transformers rotates row i of a head with row i + half, and llama.cpp rotates neighbouring rows."""
    rows = np.arange(len(weights))
    place = rows % head_size
    return weights[rows - place + place // 2 + place % 2 * (head_size // 2)]


def read_tensors(folder: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    for shard in sorted(folder.glob("*.safetensors")):
        with safe_open(shard, "numpy") as tensors:
            for name in tensors.offset_keys():
                yield name, tensors.get_tensor(name).astype(np.float32)


def convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(target, "smollm3")
    write_shape(writer, config)
    write_vocabulary(writer, folder)
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.SMOLLM3, config["num_hidden_layers"])
    for source, weights in read_tensors(folder):
        name = f"{names[source.removesuffix('.weight')]}.weight"
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            weights = interleave(weights, config["hidden_size"] // config["num_attention_heads"])
        if weights.ndim == 2:
            # The embeddings also choose each token, so they keep more bits.
            kind = gguf.GGMLQuantizationType.Q8_0 if name == "token_embd.weight" else gguf.GGMLQuantizationType.Q4_0
            writer.add_tensor(name, gguf.quantize(weights, kind), raw_dtype=kind)
        else:
            writer.add_tensor(name, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    output = Path(sys.argv[1])
    wanted = ["config.json", "model-*.safetensors", "tokenizer*"]
    convert(Path(snapshot_download(REPOSITORY, local_dir=output.parent / "weights", allow_patterns=wanted)), output)
