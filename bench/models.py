"""Two layers of each of four architectures, with random weights, and inputs for which each gives a loss.

A narrow model is small enough for the simulator. A wide one has work enough to time on a GPU.
"""

from typing import Any

import torch
import transformers

MODELS = {
    "Llama": "LlamaForCausalLM",
    "Qwen3-MoE": "Qwen3MoeForCausalLM",
    "GPT-2": "GPT2LMHeadModel",
    "ViT": "ViTForImageClassification",
}


def _settings(name: str, wide: bool) -> dict[str, Any]:
    width, heads, vocabulary = (1024, 16, 32000) if wide else (32, 4, 96)
    layers = {"hidden_size": width, "num_hidden_layers": 2, "num_attention_heads": heads}
    tokens = {"vocab_size": vocabulary, "use_cache": False, "max_position_embeddings": 512 if wide else 32}
    mlp = {"intermediate_size": 4096 if wide else 48}
    grouped = {"num_key_value_heads": heads // 2, "head_dim": width // heads}
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": width // 2, "norm_topk_prob": True}
    gpt2 = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0, "bos_token_id": 0, "eos_token_id": 0}
    images = {"image_size": 224 if wide else 16, "patch_size": 16 if wide else 8, "num_labels": 5}
    own: dict[str, dict[str, Any]] = {
        "Llama": tokens | mlp | grouped,
        "Qwen3-MoE": tokens | mlp | grouped | experts,
        "GPT-2": tokens | gpt2,
        "ViT": mlp | images,
    }
    return own[name] | layers | {"initializer_range": 0.02 if wide else 0.2}


def make_model(name: str, attention: str = "eager", wide: bool = False) -> Any:
    kind = getattr(transformers, MODELS[name])
    torch.manual_seed(0)
    model = kind(kind.config_class(**_settings(name, wide), attn_implementation=attention))
    if name == "GPT-2":
        model.loss_type = "ForCausalLM"  # or it logs a warning, which breaks the graph
    return model.bfloat16() if wide else model


def make_inputs(model: Any, batch: int, tokens: int) -> dict[str, Any]:
    config, device = model.config, model.device
    if model.main_input_name == "pixel_values":
        images = torch.randn(batch, 3, config.image_size, config.image_size, dtype=model.dtype, device=device)
        return {"pixel_values": images, "labels": torch.randint(config.num_labels, (batch,), device=device)}
    return {key: torch.randint(config.vocab_size, (batch, tokens), device=device) for key in ("input_ids", "labels")}
