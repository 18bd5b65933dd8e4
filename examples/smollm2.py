#!/usr/bin/env python3
"""Decodes with SmolLM2-135M-Instruct, every operation done by frit, and compares with transformers.

It decodes greedily, or with --temperature samples on the device. A seed always gives the same tokens.
On a GPU it also times a token beside eager PyTorch. Without one it makes a few tokens on the simulator.
Needs: pip install torch transformers. The first run downloads the model, about 270 MB.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TopKLogitsWarper, TopPLogitsWarper

import frit

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# Weights stay in bf16, as they were published, and activations are f32. The sizes in capitals are set before this text.
LIBRARY = """
# Each row of the weights normalises x for itself. That costs little beside reading the row, and saves a launch.
def normed_linear(x, gain, weights):
    return sum(f32(weights) * rms_norm(broadcast_to(x, weights.shape), gain, EPS), -1)
"""

ROTARY_TABLES = """
angles = f32(arange(CONTEXT))[:, None] / THETA ** (arange(0, HEAD, 2) / HEAD)
cosines[...] = cos(angles)
sines[...] = sin(angles)
"""

EMBED = "x = f32(embeddings[tokens[position]])"

# The programs of a layer. Each needs the whole of the last one's result, so each is a launch of its own.
PROJECT = """
def rotated(weights):
    heads = weights.reshape(weights.shape[0] // HEAD, HEAD, HIDDEN)
    a, b = normed_linear(x, gain, heads[:, : HEAD // 2]), normed_linear(x, gain, heads[:, HEAD // 2 :])
    c, s = cosines[position], sines[position]
    return concatenate([a * c - b * s, b * c + a * s], -1)

keys[:, position] = rotated(k_weights.reshape(GROUPS * HEAD, HIDDEN))
values[:, position] = normed_linear(x, gain, v_weights.reshape(GROUPS, HEAD, HIDDEN))
queries = rotated(q_weights.reshape(HEADS * HEAD, HIDDEN))
"""

ATTEND = """
cached_keys, cached_values = keys.reshape(GROUPS, 1, CONTEXT, HEAD), values.reshape(GROUPS, 1, CONTEXT, HEAD)
scores = sum(queries.reshape(GROUPS, HEADS // GROUPS, 1, HEAD) * cached_keys, -1, keepdims=True) / sqrt(HEAD)
attention = softmax(where(arange(CONTEXT)[:, None] <= position, scores, -inf), 2)
attended = sum(attention * cached_values, 2).reshape(HEADS * HEAD)
"""

ADD_LINEAR = "x += weights @ v"

GATE = """
gate, up = gate_weights.reshape(INTERMEDIATE, HIDDEN), up_weights.reshape(INTERMEDIATE, HIDDEN)
gated = silu(normed_linear(x, gain, gate)) * normed_linear(x, gain, up)
"""

SCORE = "logits = normed_linear(x, gain, weights.reshape(1, VOCABULARY, HIDDEN))"

# Each position has a random number of its own.
DRAW = "uniform(1, seed, position)"
CHOOSE = f"tokens[position + 1] = sample(logits, {DRAW}, temperature, top_k, top_p)[0]"


class Sampling(NamedTuple):
    temperature: float
    top_k: int
    top_p: float
    seed: int


class Decoder:
    """A Llama model that takes one token at a time. PyTorch only holds its tensors."""

    def __init__(self, model: Any, context: int, device: str) -> None:
        config = model.config
        sizes = {
            "HIDDEN": config.hidden_size,
            "INTERMEDIATE": config.intermediate_size,
            "HEADS": config.num_attention_heads,
            "GROUPS": config.num_key_value_heads,
            "HEAD": config.head_dim,
            "VOCABULARY": config.vocab_size,
            "EPS": config.rms_norm_eps,
            "THETA": float(config.rope_parameters["rope_theta"]),
            "CONTEXT": context,
        }
        self.prelude = "".join(f"{name} = {value}\n" for name, value in sizes.items()) + LIBRARY
        texts = ROTARY_TABLES, EMBED, PROJECT, ATTEND, ADD_LINEAR, GATE, SCORE, CHOOSE
        self.programs = {text: frit.compile(self.prelude + text, device=device) for text in texts}

        self.place = model.device
        self.embeddings = model.model.embed_tokens.weight
        self.head = {"gain": model.model.norm.weight, "weights": model.lm_head.weight}
        self.layers = [dict(layer.named_parameters()) for layer in model.model.layers]
        for layer in self.layers:
            layer["keys"], layer["values"] = torch.zeros(2, sizes["GROUPS"], context, sizes["HEAD"], device=self.place)
        self.cosines, self.sines = torch.empty(2, context, sizes["HEAD"] // 2, device=self.place)
        self.run(ROTARY_TABLES, cosines=self.cosines, sines=self.sines)

    def run(self, text: str, **arguments: Any) -> Any:
        return self.programs[text](**arguments)

    def apply_layer(self, run: Callable[..., Any], layer: dict[str, Any], x: torch.Tensor, position: int) -> None:
        cache = {"keys": layer["keys"], "values": layer["values"], "position": position}
        queries = run(
            PROJECT,
            x=x,
            gain=layer["input_layernorm.weight"],
            q_weights=layer["self_attn.q_proj.weight"],
            k_weights=layer["self_attn.k_proj.weight"],
            v_weights=layer["self_attn.v_proj.weight"],
            cosines=self.cosines,
            sines=self.sines,
            **cache,
        )
        attended = run(ATTEND, queries=queries, **cache)
        run(ADD_LINEAR, x=x, weights=layer["self_attn.o_proj.weight"], v=attended)
        gated = run(
            GATE,
            x=x,
            gain=layer["post_attention_layernorm.weight"],
            gate_weights=layer["mlp.gate_proj.weight"],
            up_weights=layer["mlp.up_proj.weight"],
        )
        run(ADD_LINEAR, x=x, weights=layer["mlp.down_proj.weight"], v=gated)

    def generate(self, prompt: list[int], count: int, sampling: Sampling) -> list[int]:
        """The tokens stay on the device, so the host never waits before the end."""
        tokens = torch.tensor(prompt + [0] * count, device=self.place)
        for position in range(len(tokens) - 1):
            x = self.run(EMBED, embeddings=self.embeddings, tokens=tokens, position=position)
            for layer in self.layers:
                self.apply_layer(self.run, layer, x, position)
            if position + 1 >= len(prompt):
                logits = self.run(SCORE, x=x, **self.head)
                self.run(CHOOSE, logits=logits, tokens=tokens, position=position, **sampling._asdict())
        return list(tokens[len(prompt) :].tolist())

    def launches_a_layer(self) -> int:
        """Runs one layer, and asks `frit explain` how many kernels each of its calls has."""
        kernels = []

        def describe(value: Any) -> str:
            is_tensor = isinstance(value, torch.Tensor)
            return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}" if is_tensor else str(value)

        def explain_and_run(text: str, **arguments: Any) -> Any:
            words = [f"{name}={describe(value)}" for name, value in arguments.items()]
            command = [sys.executable, "-m", "frit", "explain", self.prelude + text, "--json", "--in", *words]
            kernels.extend(json.loads(subprocess.check_output(command))["kernels"])
            return self.run(text, **arguments)

        self.apply_layer(explain_and_run, self.layers[0], torch.ones(self.embeddings.shape[1], device=self.place), 0)
        return len(kernels)


def load(dtype: torch.dtype, place: str) -> Any:
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype).eval().to(place)
    model.generation_config.eos_token_id = None  # both sides make as many tokens as they are asked for
    return model


def generate_with_transformers(
    model: Any, prompt: list[int], count: int, sampling: Sampling | None = None
) -> list[int]:
    """To sample, it filters by transformers' own rules, and draws with the random numbers that frit's side uses."""

    def keep_drawn(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if sampling is None or sampling.temperature == 0:
            return scores
        scores = TopKLogitsWarper(sampling.top_k if sampling.top_k > 0 else scores.shape[1])(ids, scores.double())
        scores = TopPLogitsWarper(sampling.top_p)(ids, scores / sampling.temperature)
        u = float(frit.compile(DRAW, device="ref")(seed=sampling.seed, position=ids.shape[1] - 1)[0])
        return (scores.softmax(-1).cumsum(-1) > u).float()  # the first of the greatest is taken

    ids = torch.tensor([prompt], device=model.device)
    made = model.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=count, do_sample=False, logits_processor=[keep_drawn]
    )
    return list(made[0, len(prompt) :].tolist())


def milliseconds_a_token(generate: Callable[[int], list[int]], count: int) -> float:
    """From the best of several runs, less the time that the prompt and the first token take."""

    def seconds(tokens: int) -> float:
        start = time.perf_counter()
        generate(tokens)  # its list comes from the GPU, so this waits
        return time.perf_counter() - start

    whole, first = (min(seconds(tokens) for _ in range(4)) for tokens in (count, 1))
    return 1000 * (whole - first) / (count - 1)


@torch.no_grad()  # type: ignore[untyped-decorator, unused-ignore]
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "sim", help="cuda, or sim")
    parser.add_argument("--prompt", default="The capital of France is")
    parser.add_argument("--tokens", type=int, help="how many to make: by default 64 on a GPU, and 4 on the simulator")
    parser.add_argument("--temperature", type=float, default=0.0, help="0, the default, takes the likeliest token")
    parser.add_argument("--top-k", type=int, default=50, help="0 keeps all")
    parser.add_argument("--top-p", type=float, default=0.9)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.temperature < 0 or not 0 <= options.top_p <= 1:
        parser.error("the temperature must not be negative, and top-p must be from 0 to 1")
    sampling = Sampling(options.temperature, options.top_k, options.top_p, options.seed)
    on_gpu = options.device.startswith("cuda")
    place = options.device if on_gpu else "cpu"
    count = options.tokens if options.tokens is not None else 64 if on_gpu else 4
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    prompt = tokenizer(options.prompt).input_ids
    if not prompt or count < 2:
        parser.error("give a prompt that is not empty, and at least 2 tokens")

    # In float32, transformers does the same arithmetic: bf16 activations would part ways at the first close call.
    expected = generate_with_transformers(load(torch.float32, place), prompt, count, sampling)
    model = load(torch.bfloat16, place)
    decoder = Decoder(model, len(prompt) + count, options.device)
    made = decoder.generate(prompt, count, sampling)
    print(f"frit on {options.device}: {options.prompt}[{tokenizer.decode(made)}]")
    print(f"transformers: {options.prompt}[{tokenizer.decode(expected)}]")
    print(f"the {count} tokens {'agree' if made == expected else 'DIFFER'}")
    print(f"{decoder.launches_a_layer()} launches a layer; {frit.counters()}")
    if on_gpu:
        ours = milliseconds_a_token(lambda n: decoder.generate(prompt, n, sampling), count)
        theirs = milliseconds_a_token(lambda n: generate_with_transformers(model, prompt, n), count)
        print(f"a token on {torch.cuda.get_device_name(place)}: frit {ours:.2f} ms, eager PyTorch {theirs:.2f} ms")
    return 0 if made == expected else 1


if __name__ == "__main__":
    sys.exit(main())
