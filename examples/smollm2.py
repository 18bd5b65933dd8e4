#!/usr/bin/env python3
"""Decodes with SmolLM2-135M-Instruct, every operation done by frit, and compares with transformers.

It takes the prompt at once, and then decodes from a paged cache: greedily, or with --temperature by sampling on the
device. A seed always gives the same tokens. On a GPU each token is one replay of a CUDA graph, which it times beside
eager PyTorch. Without one it makes a few tokens on the simulator.
Needs: pip install torch transformers. The first run downloads the model, about 270 MB.
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TopKLogitsWarper, TopPLogitsWarper

import frit

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAGE = 16  # tokens in a page of the cache

# The programs take any number of new tokens: the whole prompt, and then one at a time. `length` counts the tokens in
# the cache, and lives on the device, so that one graph serves every step. Names in capitals are set before each text.
ROTARY_TABLES = """
angles = f32(arange(len(cosines)))[:, None] / THETA ** (arange(0, HEAD, 2) / HEAD)
cosines[...], sines[...] = cos(angles), sin(angles)
"""

EMBED = "x = f32(embeddings[tokens[length + arange(count)]])"

# A layer is three programs. The residual stream `x` is f32. The weights, the cache and the products' operands are f16.
PROJECT = """
positions = length + arange(len(x))
page, slot = table[positions // PAGE], positions % PAGE
h = f16(rms_norm(x, gain, EPS))

# A product for each half of a head gives both of a pair to one thread, so RoPE needs no launch of its own.
def rotated(weights):
    halves = weights.reshape(-1, 2, HEAD // 2, HIDDEN)
    a, b = h @ halves[:, 0].mT, h @ halves[:, 1].mT
    c, s = cosines[positions], sines[positions]
    return f16(a * c - b * s), f16(b * c + a * s)

keys[:, page, slot, : HEAD // 2], keys[:, page, slot, HEAD // 2 :] = rotated(k_proj)
values[:, page, slot] = h @ v_proj.reshape(GROUPS, HEAD, HIDDEN).mT
queries = concatenate(rotated(q_proj), -1)
"""

ATTEND = """
k, v = keys[:, table].reshape(GROUPS, -1, HEAD), values[:, table].reshape(GROUPS, -1, HEAD)
is_visible = arange(k.shape[1]) <= length + arange(len(x))[:, None]
attended = scaled_dot_product_attention(queries, k, v, is_visible, enable_gqa=True)
x += swapaxes(attended, 0, 1).reshape(len(x), -1) @ o_proj.T
"""

FEED_FORWARD = """
h = f16(rms_norm(x, gain, EPS))
x += f16(silu(h @ gate_proj.T) * (h @ up_proj.T)) @ down_proj.T
"""

# Each position has a random number of its own.
DRAW = "uniform(1, seed, length)"
CHOOSE = f"""
logits = f32(f16(rms_norm(x[-1:], gain, EPS)) @ weights.T)
length += len(x)
tokens[length] = sample(logits, {DRAW}, temperature, top_k, top_p)
"""


class Sampling(NamedTuple):
    temperature: float
    top_k: int
    top_p: float
    seed: int


def weights(module: Any, *names: str) -> dict[str, torch.Tensor]:
    return {name: getattr(module, name).weight for name in names}


class Decoder:
    """A Llama model with a paged cache. PyTorch only holds its tensors, and captures its graph."""

    def __init__(self, model: Any, context: int, sampling: Sampling, device: str) -> None:
        config, place, pages = model.config, model.device, -(-context // PAGE)
        sizes = {
            "HIDDEN": config.hidden_size,
            "GROUPS": config.num_key_value_heads,
            "HEAD": config.head_dim,
            "EPS": config.rms_norm_eps,
            "THETA": float(config.rope_parameters["rope_theta"]),
            "PAGE": PAGE,
        }
        prelude = "".join(f"{name} = {value}\n" for name, value in sizes.items())
        fill_tables, self.embed, self.project, self.attend, self.feed_forward, self.choose = (
            frit.compile(prelude + text, device=device)
            for text in (ROTARY_TABLES, EMBED, PROJECT, ATTEND, FEED_FORWARD, CHOOSE)
        )

        self.tokens = torch.zeros(context, dtype=torch.int32, device=place)
        self.length = torch.zeros(1, dtype=torch.int32, device=place)
        cosines, sines = torch.empty(2, context, config.head_dim // 2, device=place)
        self.rotary = {"cosines": cosines, "sines": sines}
        fill_tables(**self.rotary)
        table = torch.randperm(pages, dtype=torch.int32, device=place)  # as a server's allocator might leave them
        self.embeddings = model.model.embed_tokens.weight
        self.head = {"gain": model.model.norm.weight, "weights": model.lm_head.weight, **sampling._asdict()}
        self.layers = []
        for layer in model.model.layers:
            keys, values = self.embeddings.new_empty(2, config.num_key_value_heads, pages, PAGE, config.head_dim)
            self.layers.append((layer, {"keys": keys, "values": values, "table": table, "length": self.length}))

        self.launches_a_layer: dict[int, int] = {}  # by the number of new tokens
        self.decode: Callable[[], None] = lambda: self.step(1)
        if device.startswith("cuda"):
            self.decode()  # loads the kernels
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                self.decode()
            self.decode = graph.replay

    def step(self, count: int) -> None:
        """Adds `count` tokens to the cache, and chooses the next."""
        x = self.embed(embeddings=self.embeddings, tokens=self.tokens, length=self.length, count=count)
        before = frit.counters().launches
        for layer, cache in self.layers:
            projections = weights(layer.self_attn, "q_proj", "k_proj", "v_proj")
            queries = self.project(x=x, gain=layer.input_layernorm.weight, **projections, **cache, **self.rotary)
            self.attend(x=x, queries=queries, o_proj=layer.self_attn.o_proj.weight, **cache)
            projections = weights(layer.mlp, "gate_proj", "up_proj", "down_proj")
            self.feed_forward(x=x, gain=layer.post_attention_layernorm.weight, **projections)
        self.launches_a_layer[count] = (frit.counters().launches - before) // len(self.layers)
        self.choose(x=x, tokens=self.tokens, length=self.length, **self.head)

    def generate(self, prompt: list[int], count: int) -> list[int]:
        """The tokens stay on the device, so the host never waits before the end."""
        self.tokens[: len(prompt)] = torch.tensor(prompt)
        self.length.zero_()
        self.step(len(prompt))
        for _ in range(count - 1):
            self.decode()
        return list(self.tokens[len(prompt) :][:count].tolist())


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
        u = float(frit.compile(DRAW, device="ref")(seed=sampling.seed, length=ids.shape[1])[0])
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

    expected = generate_with_transformers(load(torch.float32, place), prompt, count, sampling)
    model = load(torch.float16, place)  # with bf16's three fewer bits, it would part ways at the first close call
    if on_gpu:
        torch.cuda.set_device(model.device)
    decoder = Decoder(model, len(prompt) + count, sampling, options.device)
    made = decoder.generate(prompt, count)
    print(f"frit on {options.device}: {options.prompt}[{tokenizer.decode(made)}]")
    print(f"transformers: {options.prompt}[{tokenizer.decode(expected)}]")
    print(f"the {count} tokens {'agree' if made == expected else 'DIFFER'}")
    launches = decoder.launches_a_layer
    print(f"launches a layer: {launches[len(prompt)]} for the prompt, and {launches[1]} for a token; {frit.counters()}")
    if on_gpu:
        ours = milliseconds_a_token(lambda n: decoder.generate(prompt, n), count)
        theirs = milliseconds_a_token(lambda n: generate_with_transformers(model, prompt, n), count)
        print(f"a token on {torch.cuda.get_device_name(place)}: frit {ours:.2f} ms, eager PyTorch {theirs:.2f} ms")
    return 0 if made == expected else 1


if __name__ == "__main__":
    sys.exit(main())
