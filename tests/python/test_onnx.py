"""ONNX models. onnx's reference evaluator rounds every node to its type, which ONNX Runtime on a CPU does not."""

import contextlib
import io
import json
import shlex
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from common import need, python

import frit
from frit._onnx_command import run_if_onnx

np = need("numpy")
onnx = need("onnx")
onnxruntime = need("onnxruntime")
reference = need("onnx.reference")
parser = need("onnx.parser")

F32, F16 = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def model_of(text, opset=17, ir_version=8, **initializers):
    imports = f'"" : {opset}, "com.microsoft" : 1, "local" : 1'
    model = parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{imports}]> {text}")
    for name, array in initializers.items():
        array = np.asarray(array)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def run(path, feed):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(path), options).run(None, feed)


class Onnx(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.source, self.output = self.folder / "in.onnx", self.folder / "out.onnx"

    def convert(self, model, *feeds, to="f16", is_standard=True, **options):
        """Checks that the output computes what the model does, and gives the types of its values."""
        onnx.save(model, self.source)
        frit.convert(self.source, to, self.output, **options)
        onnx.checker.check_model(self.output, full_check=True)
        converted = onnx.load(self.output)
        self.assertEqual(converted.graph.output, model.graph.output)
        for feed in feeds:
            runs = [run(self.output, feed)]
            runs += [reference.ReferenceEvaluator(converted).run(None, feed)] if is_standard else []
            for results in runs:
                for result, expected in zip(results, run(self.source, feed), strict=True):
                    self.assertEqual(result.dtype, expected.dtype)
                    np.testing.assert_allclose(result, expected, atol=0.01 * abs(expected).max(), equal_nan=False)
        graph = onnx.shape_inference.infer_shapes(converted).graph
        types = {info.name: info.type.tensor_type.elem_type for info in graph.value_info}
        return types | {tensor.name: tensor.data_type for tensor in graph.initializer}

    def command(self, *words):
        printed = io.StringIO()
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            return run_if_onnx(list(map(str, words))), printed.getvalue()

    def test_masks_epsilons_and_squares_stay_wide(self):
        text = """g (float[2, 16] x, float[2, 16] hidden) => (float[2, 16] y) {
            h = MatMul(x, w)
            squares = Mul(h, h)
            mean = ReduceMean<axes = [1]>(squares)
            padded = Add(mean, eps)
            size = Sqrt(padded)
            normed = Div(h, size)
            scores = MatMul(normed, w)
            mask = Mul(hidden, least)
            masked = Add(scores, mask)
            p = Softmax(masked)
            mixed = MatMul(p, w)
            y = Relu(mixed)
        }"""
        model = model_of(text, w=random(16, 16) / 4, eps=1e-12, least=-3.4e38)
        x = np.stack([1000 * random(16), np.zeros(16, np.float32)])
        types = self.convert(model, {"x": x, "hidden": np.float32([[0, 1] * 8, [1] * 16])})
        self.assertEqual({types[name] for name in ("w", "h", "scores", "mixed")}, {F16})
        self.assertEqual({types[name] for name in ("eps", "least", "squares", "size", "masked")}, {F32})
        verdicts = {row.name: (row.role, row.verdict) for row in frit.audit(model, "f16").tensors}
        wide = ("constant", "keep_wider")
        self.assertEqual(verdicts, {"w": ("weight", "harmless"), "eps": wide, "least": wide})

    def test_constants_are_clamped_on_request(self):
        model = model_of("g (float[1] x) => (float[1] y) { y = Clip(x, low, high) }", low=1e-12, high=3e38)
        self.convert(model, saturate=True, underflow="clamp")
        stored = [onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(self.output).graph.initializer]
        self.assertEqual(stored, [np.finfo(np.float16).smallest_subnormal, np.finfo(np.float16).max])

    def test_angles_and_sizes_keep_their_digits(self):
        text = """g (int64[2, 1] places, float[1, 1, 2, 2] image) => (float[2, 3] y, float[1, 1, a, b] larger) {
            at = Cast<to = 1>(places)
            angles = MatMul(at, rates)
            y = Cos(angles)
            larger = Resize(image, "", factors)
        }"""
        model = model_of(text, rates=[[0.3, 0.9, 0.7]], factors=[1.0, 1, 2, 1.9999])
        self.convert(model, {"places": np.array([[4097], [70001]]), "image": random(1, 1, 2, 2)})
        row = next(row for row in frit.audit(model, "bf16").tensors if row.name == "rates")
        self.assertEqual((row.verdict, row.reason), ("keep_wider", "it feeds Cos, which needs every digit"))

    def test_a_table_takes_no_scale(self):
        text = "g (float[16, 16] x) => (float[16, 16] y) { h = MatMul(x, w)  y = Add(h, table) }"
        model = model_of(text, w=1e-9 * random(16, 16), table=np.triu(np.full((16, 16), -1e9), 1))
        verdicts = {row.name: row.verdict for row in frit.audit(model, "f16").tensors}
        self.assertEqual(verdicts, {"w": "needs_scale", "table": "keep_wider"})

    def test_activations(self):
        text = """g (float[n, 16] x) => (float[n, 16] y) {
            [first] a = MatMul(x, w)
            [second] b = MatMul(a, w)
            [third] c = Div(b, k)
            d = Relu(c)
            y = Neg(d)
        }"""
        model = model_of(text, w=100 * random(16, 16), k=1000.0)
        calm, wild = {"x": random(2, 16) / 100}, {"x": random(3, 16)}
        self.assertIn("No node overflows", str(frit.audit(model, "f16", inputs=calm)))
        report = frit.audit(model, "f16", inputs=[wild, calm])
        self.assertIn("first node to overflow is 'second' (MatMul)", str(report))
        w = onnx.numpy_helper.to_array(model.graph.initializer[0])
        worst = report.tensors[0]
        self.assertEqual((worst.name, worst.overflow), ("b", (abs(wild["x"] @ w @ w) >= 65520).sum()))

        self.assertEqual(self.convert(model, calm)["b"], F16)
        for options in ({"inputs": wild}, {"keep": "b"}, {"keep": ["second", "third"]}):
            types = self.convert(model, wild, **options)
            self.assertEqual((types["b"], types["d"]), (F32, F16))
        for sample, cause in (({"z": 1}, "no 'x'"), ({"x": random(2, 3)}, r"float32\[2, 3\]"), (self.source, "npz")):
            with self.assertRaisesRegex(frit.Error, cause):
                frit.audit(model, "f16", inputs=sample)

    def test_subgraphs(self):
        text = """g (float[2, 16] x, bool which) => (float[2, 16] y, float[2, 16] z) {
            h = MatMul(x, w)
            y = If(which) <
                then_branch = t () => (float[2, 16] r) { u = MatMul(h, w)  r = Tanh(u) },
                else_branch = e () => (float[2, 16] r) { [grow] u = Mul(h, k)  r = Div(u, k) }>
            z = Loop(n, yes, h) <body = b (int64 i, bool go, float[2, 16] s) => (bool on, float[2, 16] next) {
                on = Identity(go)
                half = Constant<value_float = 0.5>()
                v = MatMul(s, w)
                next = Mul(v, half)
            }>
        }"""
        model = model_of(text, w=random(16, 16) / 4, k=60000.0, n=3, yes=True)
        feeds = [{"x": random(2, 16), "which": np.array(which)} for which in (True, False)]
        self.assertIn("first node to overflow is 'grow'", str(frit.audit(model, "f16", inputs=feeds)))
        self.assertEqual(self.convert(model, *feeds, inputs=feeds)["w"], F16)

    def test_functions_sequences_and_unknown_operators(self):
        text = """g (float[2, 16] x) => (float[2, 16] y) {
            h = local.layer(x, w)
            smooth = com.microsoft.Gelu(h)
            again = MatMul(smooth, w)
            parts = SplitToSequence(again)
            y = ConcatFromSequence<axis = 0>(parts)
        }
        <domain: "local", opset_import: ["" : 17]> layer (a, b) => (c) { c = MatMul(a, b) }"""
        feed = {"x": random(2, 16)}
        types = self.convert(model_of(text, w=random(16, 16)), feed, is_standard=False, inputs=feed)
        self.assertEqual((types["h"], types["again"]), (F16, F16))

    def test_initializers_that_are_inputs_and_nodes_out_of_order(self):
        text = (
            "g (float[2, 16] x, float[16, 16] w) => (float[2, 16] y, float[2, 16] h) { y = Relu(h) h = MatMul(x, w) }"
        )
        for opset, ir_version in ((8, 3), (17, 8)):
            model = model_of(text, opset, ir_version, w=random(16, 16))
            self.assertEqual(self.convert(model, {"x": random(2, 16)})["w"], F16)

    def test_bf16_is_for_storage(self):
        text = "g (float[2, 16] x) => (float[2, 16] y) { y = MatMul(x, w) }"
        types = self.convert(model_of(text, w=random(16, 16)), {"x": random(2, 16)}, to="bf16")
        self.assertEqual(types["w"], onnx.TensorProto.BFLOAT16)
        with self.assertRaisesRegex(frit.Error, "needs opset 13"):
            self.convert(model_of(text, 11, w=random(16, 16)), to="bf16")

    def test_external_data_behind_a_link(self):
        text = "g (float[2, 64] x) => (float[2, 64] y) { h = MatMul(x, w)  y = Gather<axis = 1>(h, order) }"
        w, order, feed = random(64, 64), np.arange(64)[::-1], {"x": random(2, 64)}
        model = model_of(text, w=w, order=order)
        onnx.save(model, self.source, save_as_external_data=True, location="old.onnx.data", size_threshold=0)
        (self.folder / "old.onnx.data").rename(self.folder / "blob")
        (self.folder / "old.onnx.data").symlink_to("blob")
        frit.convert(self.source, "f16", self.output, inputs=feed)
        np.testing.assert_allclose(run(self.output, feed)[0], (feed["x"] @ w)[:, order], atol=0.05)
        self.assertLess((self.folder / "out.onnx.data").stat().st_size, w.nbytes)

        with self.assertRaisesRegex(frit.Error, "old.onnx.data is an input"):
            frit.convert(self.source, "f16", self.folder / "old.onnx")
        before = {path: path.read_bytes() for path in self.folder.glob("out*")}
        (self.folder / "blob").write_bytes(b"short")
        with self.assertRaisesRegex(frit.Error, "truncated"):
            frit.convert(self.source, "f16", self.output)
        self.assertEqual({path: path.read_bytes() for path in self.folder.glob("out*")}, before)
        self.assertEqual(list(self.folder.glob(".*")), [])
        model.graph.initializer[0].external_data[0].value = "../blob"
        with self.assertRaisesRegex(frit.Error, "outside the model's folder"):
            frit.audit(model, "f16")

    def test_command(self):
        source, sample = self.folder / "it's a.onnx", self.folder / "a b.npz"
        text = "g (float[2, 16] x) => (float[2, 16] y) { y = MatMul(x, w) }"
        onnx.save(model_of(text, w=random(16, 16)), source)
        np.savez(sample, x=np.ones((2, 16)))
        page = self.folder / "page.html"
        report = python("-m", "frit", "audit", "--to", "f16", "--inputs", sample, source, "--html", page)
        words = shlex.split(report.splitlines()[-1])
        self.assertEqual(words[2:], [str(source), "--to", "f16", "--inputs", str(sample), "-o", "it's a-f16.onnx"])
        self.assertEqual(self.command(*words[1:-1], self.output)[0], 0)
        self.assertEqual(onnx.load(self.output).graph.initializer[0].data_type, F16)
        self.assertIn("<td>w</td>", page.read_text())
        self.assertEqual(json.loads(self.command("audit", source, "--to", "f16", "--json")[1])["to"], "f16")

        for words, status, cause in (
            (["audit", source], 2, "--to is required"),
            (["audit", source, "--to", "f16", "--max-error", "0"], 1, "over 0 in 1 of 1"),
            (["audit", source, "--to", "f16", "--html", source], 2, "is an input"),
            (["convert", source, "--to", "e4m3", "-o", self.output], 2, "f16 or bf16"),
            (["convert", source, "--to", "f16", "-o", source], 2, "is an input"),
            (["convert", source, "--to", "f16", "-o", self.folder / "absent/x.onnx"], 2, "cannot write"),
            (["convert", source, "--to", "f16", "-o", self.output, "--scaling", "tile"], 2, "no scaling"),
            (["convert", source, "--to", "f16", "-o", self.output, "--keep", "z*"], 2, "matches 'z*'"),
        ):
            result, printed = self.command(*words)
            self.assertEqual((result, cause in printed), (status, True), printed)
        with mock.patch.dict(sys.modules, onnx=None):
            self.assertIn("pip install onnx", self.command("audit", source, "--to", "f16")[1])
        self.assertIsNone(self.command("convert", "m.safetensors", "--to", "f16", "-o", "m.onnx")[0])
