"""Small models of four architectures, with random weights, and inputs for which each gives a loss."""

from typing import Any

import torch
import transformers

VOCABULARY = 96
_LAYERS = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
_DECODER = _LAYERS | {"vocab_size": VOCABULARY, "num_key_value_heads": 2, "head_dim": 8, "use_cache": False}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16, "norm_topk_prob": True}
_GPT2 = {"vocab_size": VOCABULARY, "n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 32, "use_cache": False}
_NO_DROPOUT = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
# The name of each one's class in transformers, and its configuration.
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "Llama": ("LlamaForCausalLM", _DECODER),
    "Qwen3-MoE": ("Qwen3MoeForCausalLM", _DECODER | _EXPERTS),
    "GPT-2": ("GPT2LMHeadModel", _GPT2 | _NO_DROPOUT | {"bos_token_id": 0, "eos_token_id": 0}),
    "ViT": ("ViTForImageClassification", _LAYERS | {"image_size": 16, "patch_size": 8, "num_labels": 5}),
}


def make_model(name: str, attention: str = "eager") -> Any:
    kind, settings = getattr(transformers, MODELS[name][0]), MODELS[name][1]
    torch.manual_seed(0)
    model = kind(kind.config_class(**settings, attn_implementation=attention, initializer_range=0.2))
    if name == "GPT-2":
        model.loss_type = "ForCausalLM"  # or it logs a warning, which breaks the graph
    return model


def make_inputs(name: str, batch: int = 2, tokens: int = 8) -> dict[str, Any]:
    if name == "ViT":
        return {"pixel_values": torch.randn(batch, 3, 16, 16), "labels": torch.randint(5, (batch,))}
    return {key: torch.randint(VOCABULARY, (batch, tokens)) for key in ("input_ids", "labels")}
