import copy
import json
import shlex
import shutil
import subprocess
import sys

import gguf
import torch
import transformers
from hub import PARAGRAPH, CommandTest, download
from safetensors.torch import load_file

import frit

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# A type, a scaling, and a little over the relative error that the format has on normally distributed weights.
LAYOUTS = [
    ("e4m3", "tensor", 0.03),
    ("e4m3", "token", 0.03),
    ("e4m3", "group", 0.03),
    ("e4m3", "tile", 0.03),
    ("e4m3", "mx", 0.03),
    ("e2m1", "mx", 0.14),
    ("e2m1", "nvfp4", 0.11),
]


def distance(a, b):
    return ((a.float() - b.float()).norm() / b.float().norm()).item()


class TransformersModels(CommandTest):
    def load(self, folder, kind=transformers.AutoModelForCausalLM):
        model, report = kind.from_pretrained(folder, output_loading_info=True)
        self.assertFalse(report["missing_keys"] or report["mismatched_keys"], report)
        self.assertFalse([key for key in report["unexpected_keys"] if "scale" in key or "packed" in key], report)
        return model.requires_grad_(False)

    def loss(self, folder):
        ids = transformers.AutoTokenizer.from_pretrained(folder)(PARAGRAPH, return_tensors="pt").input_ids
        with torch.no_grad():
            return self.load(folder)(ids, labels=ids).loss.item()

    def check_round_trip(self, source, layout, kind=transformers.AutoModelForCausalLM):
        """Through the loader's own decompression, which frit's widening must agree with. Gives the narrowed folder."""
        to, scaling, bound = layout
        folder, widened = self.folder / f"{to}-{scaling}", self.folder / f"{to}-{scaling}-widened"
        self.frit("convert", source, "--to", to, "--scaling", scaling, "-o", f"{folder}/")
        self.frit("convert", folder, "--to", "bf16", "-o", f"{widened}/")
        model = self.load(folder, kind)
        with torch.no_grad():  # the first call decompresses
            self.assertTrue(model(torch.tensor([[5, 6, 7]]))[0].isfinite().all())
        loaded, ours = model.state_dict(), self.load(widened, kind).state_dict()
        original = {name: value for name, value in self.load(source, kind).state_dict().items() if value.ndim > 1}
        errors = [distance(loaded[name], value) for name, value in original.items()]
        self.assertLess(max(errors), bound)
        self.assertGreater(max(errors), bound / 2)
        # The loader rounds a scale to bf16, and then the product.
        self.assertLess(max(distance(ours[name], loaded[name]) for name in original), 2**-7)
        self.record(f"{to} by {scaling}: the worst layer's error is {max(errors):.3f}")
        return folder

    def test_fp8_keeps_the_loss(self):
        source = download(SMOL)
        expected = self.loss(source)
        self.frit("convert", source, "--to", "e4m3", "--scaling", "tensor", "-o", "by-tensor/")
        by_row = self.follow(self.frit("audit", source, "--to", "e4m3"))
        for folder, scale_shape in ((self.folder / "by-tensor", (1,)), (by_row, (1536, 1))):
            tensors = load_file(folder / "model.safetensors")
            self.assertEqual(sum(value.dtype == torch.float8_e4m3fn for value in tensors.values()), 30 * 7)
            self.assertEqual(tensors["model.layers.0.mlp.up_proj.weight_scale"].shape, scale_shape)
            self.assertEqual(tensors["model.embed_tokens.weight"].dtype, torch.bfloat16)
            loss = self.loss(folder)
            self.assertAlmostEqual(loss, expected, delta=0.1)
            self.record(f"{folder.name}: loss {loss:.4f}, against {expected:.4f}")

    def test_other_layouts(self):
        for layout in LAYOUTS[2:]:
            with self.subTest(layout):
                self.check_round_trip(download(SMOL), layout)

    def test_fine_grained_tiles_in_an_f32_encoder(self):
        source = download("sentence-transformers/all-MiniLM-L6-v2")
        folder = self.check_round_trip(source, LAYOUTS[3], transformers.AutoModel)
        self.assertEqual(json.loads((folder / "config.json").read_text())["quantization_config"]["quant_method"], "fp8")
        self.assertTrue((folder / "1_Pooling/config.json").is_file())
        self.check_round_trip(source, LAYOUTS[6], transformers.AutoModel)

    def test_sharded_mixture_of_experts(self):
        torch.manual_seed(0)
        sizes = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 2, "num_key_value_heads": 2}
        config = transformers.MixtralConfig(vocab_size=100, num_hidden_layers=2, num_local_experts=4, **sizes)
        source = self.folder / "mixture"
        transformers.MixtralForCausalLM(config).bfloat16().save_pretrained(source, max_shard_size="500KB")
        for layout in LAYOUTS[0], LAYOUTS[1], LAYOUTS[3], LAYOUTS[5]:
            with self.subTest(layout):
                self.assertGreater(len(list(self.check_round_trip(source, layout).glob("*.safetensors"))), 2)
        self.assertIn(
            "experts", self.frit("convert", source, "--to", "e2m1", "--scaling", "nvfp4", "-o", "x/", status=2)
        )

    def test_layers_that_no_loader_scales(self):
        source = download("distilbert/distilgpt2")
        self.assertIn("Conv1D", self.frit("convert", source, "--to", "e4m3", "--scaling", "tile", "-o", "x/", status=2))
        self.assertEqual(list(self.folder.iterdir()), [])

    def take_next_step(self, model):
        step = self.frit("audit", model, "--to", "f16", status=2).splitlines()[-1]
        subprocess.run([sys.executable, *shlex.split(step)[1:]], check=True, cwd=self.folder)

    def test_the_next_step_for_gguf_works(self):
        writer = gguf.GGUFWriter(self.folder / "a toy.gguf", "llama")
        sizes = dict.fromkeys(("context_length", "embedding_length", "feed_forward_length", "vocab_size"), 64)
        sizes |= {"block_count": 1, "attention.head_count": 2, "attention.head_count_kv": 2, "rope.dimension_count": 32}
        for key, size in sizes.items():
            writer.add_uint32(f"llama.{key}", size)
        writer.add_layer_norm_rms_eps(1e-5)
        layers = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
        weight, kind = torch.randn(64, 64), gguf.GGMLQuantizationType.Q8_0
        for name in ("token_embd", "output", *(f"blk.0.{layer}" for layer in layers)):
            writer.add_tensor(f"{name}.weight", gguf.quantize(weight.numpy(), kind), raw_dtype=kind)
        for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
            writer.add_tensor(f"{name}.weight", torch.ones(64).numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        self.take_next_step("a toy.gguf")
        self.assertLess(distance(self.load(self.folder / "a toy").lm_head.weight, weight), 0.01)

    def test_the_next_step_for_a_pickle_works(self):
        source = download("sentence-transformers/all-MiniLM-L6-v2")
        tensors = load_file(source / "model.safetensors")
        for shards in (["pytorch_model.bin"], [f"pytorch_model-0000{n}-of-00002.bin" for n in (1, 2)]):
            folder = self.folder / f"it's in {len(shards)}"
            folder.mkdir()
            shutil.copy(source / "config.json", folder)
            shard_of = {name: shards[index % len(shards)] for index, name in enumerate(tensors)}
            for shard in shards:
                torch.save({name: tensors[name] for name in tensors if shard_of[name] == shard}, folder / shard)
            if len(shards) > 1:
                (folder / "pytorch_model.bin.index.json").write_text(
                    json.dumps({"metadata": {}, "weight_map": shard_of})
                )
            self.take_next_step(folder)
            self.assertIn("103 harmless", self.frit("audit", folder, "--to", "f16"))

    def test_dead_channels_raise_no_alarm(self):
        source = download("timm/resnet18.a1_in1k")
        self.assertGreater(sum(row.underflow for row in frit.audit(source, "f16").tensors), 5000)
        report = self.frit("audit", source, "--to", "f16")
        self.assertIn("0 fixed by a scale, 0 to keep wider", report)
        self.assertIn("cost no more than rounding", report)
        self.assertEqual(load_file(self.follow(report) / "model.safetensors")["fc.weight"].dtype, torch.float16)

    def test_rotary_frequencies_stay_wide(self):
        report = frit.audit(self.load(download(SMOL)), "bf16")
        harmed = {row.name for row in report.tensors if row.verdict != "harmless"}
        self.assertIn("model.rotary_emb.inv_freq", harmed)
        self.assertTrue(all("inv_freq" in name for name in harmed), harmed)

    def test_activations_of_a_module(self):
        source = download("google/flan-t5-small")
        model = self.load(source, transformers.AutoModelForSeq2SeqLM)
        sample = dict(transformers.AutoTokenizer.from_pretrained(source)(PARAGRAPH, return_tensors="pt"))
        sample["decoder_input_ids"] = sample["input_ids"][:, :12]
        expected = model(**sample).logits
        # transformers clamps T5's activations in f16, so a plain cast is finite, and only less exact.
        plain = distance(copy.deepcopy(model).half()(**sample).logits, expected)

        report = frit.audit(model, "f16", inputs=sample)
        self.assertIn("first module to overflow is 'encoder.block.2.layer.1', where add", str(report))
        frit.convert(model, "f16", inputs=sample)
        error = distance(model(**sample).logits, expected)
        self.assertLess(error, plain / 5)
        halves = sum(value.numel() for value in model.parameters() if value.dtype == torch.float16)
        self.assertGreater(halves, 0.9 * model.num_parameters())
        self.record(f"the logits err by {error:.1e}, and after a plain cast by {plain:.1e}")
