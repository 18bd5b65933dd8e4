import json

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from hub import PARAGRAPH, CommandTest, download
from tokenizers import Tokenizer


def session(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model if isinstance(model, bytes) else str(model), options)


def signature(path):
    loaded = session(path)
    return [(each.name, each.type) for each in (*loaded.get_inputs(), *loaded.get_outputs())]


def run_rounding_everything(path, feed):
    """On a CPU, ONNX Runtime computes runs of f16 nodes in f32. Making each value an output forces it into f16."""
    model = onnx.load(path)
    typed = onnx.shape_inference.infer_shapes(model, strict_mode=True, check_type=True).graph.value_info
    computed = {name for node in model.graph.node if node.op_type != "Constant" for name in node.output}
    halves = [v for v in typed if v.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16 and v.name in computed]
    assert len(halves) > 100
    model.graph.output.extend(halves)
    return session(model.SerializeToString()).run([model.graph.output[0].name], feed)[0]


def cosines(a, b):
    a, b = a.astype(np.float64), b.astype(np.float64)
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


class FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids):
        return self.model(ids)[0]


class OnnxModels(CommandTest):
    def check_file(self, original, converted):
        onnx.checker.check_model(converted)
        self.assertEqual(signature(converted), signature(original))
        self.assertLess(converted.stat().st_size, 0.52 * original.stat().st_size)

    def test_text_encoder(self):
        folder = download("Xenova/all-MiniLM-L6-v2", "*.json", "onnx/model.onnx")
        original = folder / "onnx/model.onnx"
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        texts = tokenizer.encode_batch([PARAGRAPH, "A short one, so that most of its row is masked."])
        fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
        feed = {name: np.array([getattr(text, field) for text in texts]) for name, field in fields.items()}
        self.assertIn(0, feed["attention_mask"])

        rows = json.loads(self.frit("audit", original, "--to", "f16", "--json"))["tensors"]
        extreme = [row for row in rows if row["largest"] > 1e38 or 0 < row["largest"] < 1e-11]
        self.assertEqual([row["verdict"] for row in extreme], ["keep_wider"] * 14)  # a mask, and 13 norms
        self.assertNotIn("needs_scale", [row["verdict"] for row in rows])

        converted = self.follow(self.frit("audit", original, "--to", "f16"))
        self.check_file(original, converted)
        expected = session(original).run(None, feed)[0]
        for result in (session(converted).run(None, feed)[0], run_rounding_everything(converted, feed)):
            self.assertTrue(np.isfinite(result).all())
            self.assertGreater(cosines(result, expected).min(), 0.9999)
            self.record(f"least cosine of a token: {cosines(result, expected).min():.7f}")

        np.savez(self.folder / "sample.npz", **feed)
        report = self.frit("audit", original, "--to", "f16", "--inputs", "sample.npz")
        self.assertRegex(report, r"first node to overflow is '/Mul' \(Mul\).*\n.*out of range\. So do all the others")

    def test_activations_that_overflow(self):
        source = download("google/flan-t5-small")
        encoder = transformers.T5EncoderModel.from_pretrained(source)
        feed = {
            "input_ids": transformers.AutoTokenizer.from_pretrained(source)(PARAGRAPH, return_tensors="np").input_ids
        }
        original = self.folder / "t5.onnx"
        torch.onnx.export(
            FirstOutput(encoder).eval(),
            (torch.tensor(feed["input_ids"]),),
            original,
            input_names=list(feed),
            dynamo=False,
        )
        np.savez(self.folder / "sample.npz", **feed)

        unsampled = self.follow(self.frit("audit", original, "--to", "f16"))
        self.assertFalse(np.isfinite(run_rounding_everything(unsampled, feed)).all())
        report = self.frit("audit", original, "--to", "f16", "--inputs", "sample.npz")
        self.assertRegex(report, r"only the samples reveal is '\S*/block\.2/layer\.1/")
        result = run_rounding_everything(self.follow(report), feed)
        least = cosines(result, session(original).run(None, feed)[0]).min()
        self.assertGreater(least, 0.9999)
        self.record(f"least cosine of a token: {least:.7f}")

    def test_speech_model(self):
        name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
        original = download("rhasspy/piper-voices", name, f"{name}.json") / name
        phonemes = json.loads(original.with_suffix(".onnx.json").read_text())["phoneme_id_map"]
        ids = [phonemes[sound][0] for sound in "^_" + "_".join("həlˈoʊ wˈɜːld, ðɪs ɪz ɐ tˈɛst.") + "_$"]  # noqa: RUF001
        # With no noise, the speech is the same in every run.
        feed = {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": np.float32([0, 1, 0])}

        converted = self.folder / "half.onnx"
        self.frit("convert", original, "--to", "f16", "-o", converted)
        self.check_file(original, converted)
        expected = session(original).run(None, feed)[0]
        for result in (session(converted).run(None, feed)[0], run_rounding_everything(converted, feed)):
            self.assertTrue(np.isfinite(result).all())
            self.assertEqual(result.shape, expected.shape)
            self.assertGreater(cosines(result, expected).min(), 0.99)
            self.record(f"cosine of the waveform: {cosines(result, expected).min():.5f}")
        noisy = session(converted).run(None, feed | {"scales": np.float32([0.667, 1, 0.8])})[0]
        self.assertTrue(np.isfinite(noisy).all())
