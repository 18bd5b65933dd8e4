import tempfile
import unittest
from pathlib import Path

from common import need

import frit

np = need("numpy")
ml_dtypes = need("ml_dtypes")


class Narrowing(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def test_state_dict(self):
        x = np.array([[0, 1e-6, 1e-9], [1e6, np.nan, 1]])
        arrays = {"f64": x, "strided": x.astype(">f4").T, "bf16": x.astype(ml_dtypes.bfloat16), "ints": np.arange(3)}
        report = frit.audit(arrays, "f16")
        self.assertEqual({row.name for row in report.tensors}, {"f64", "strided", "bf16"})
        for row in report.tensors:
            counts = (row.count, row.zero, row.subnormal, row.underflow, row.overflow, row.nonfinite)
            self.assertEqual((counts, row.error, row.verdict), ((6, 1, 1, 1, 1, 1), float("inf"), "keep_wider"))
        self.assertIn("3 to keep wider", str(report))
        self.assertIn("<td>strided</td>", report.html())

    def test_floats_that_frit_has_no_name_for(self):
        names = ("float8_e4m3", "float8_e3m4", "float6_e2m3fn", "float4_e2m1fn")
        report = frit.audit({name: np.array([0, 0.5, -3], getattr(ml_dtypes, name)) for name in names}, "e2m1")
        self.assertEqual(
            [(row.count, row.zero, row.subnormal, row.largest) for row in report.tensors], [(3, 1, 1, 3)] * 4
        )
        with self.assertRaisesRegex(frit.Error, "'w' is a list"):
            frit.audit({"w": [1e-9]}, "f16")

    def test_torch_tensors(self):
        torch = need("torch")
        x = torch.tensor([[0, 1e-6], [1e-9, 1]])
        tensors = {"parameter": torch.nn.Parameter(x), "view": x.T, "bf16": x.bfloat16(), "sparse": x.to_sparse()}
        rows = frit.audit(tensors, "f16").tensors
        self.assertEqual([(row.count, row.zero, row.subnormal, row.underflow) for row in rows], [(4, 1, 1, 1)] * 4)
        with self.assertRaisesRegex(frit.Error, "cannot read 'lazy'"):
            frit.audit({"lazy": x.to("meta")}, "f16")

    def test_torch_module(self):
        torch = need("torch")

        class Gated(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.up, self.down, self.last = (torch.nn.Linear(8, 8) for _ in range(3))

            def forward(self, x):
                h = self.up(x)
                return self.last(self.down(h * h).tanh())

        torch.manual_seed(0)
        model, x = Gated(), 2000 * torch.randn(4, 8)
        expected = model(x)
        self.assertIn("No module overflows", str(frit.audit(model, "f16", inputs=x / 2000)))
        self.assertIn("first module to overflow is 'Gated', where mul", str(frit.audit(model, "f16", inputs=[x])))
        self.assertTrue(model.training)
        self.assertEqual(set(frit.convert(model, "f16", inputs=x)), {"down.weight", "down.bias"})
        self.assertEqual((model.up.weight.dtype, model.last.weight.dtype), (torch.float16, torch.float16))
        torch.testing.assert_close(model(x), expected, atol=0.005, rtol=0)
        with self.assertRaisesRegex(frit.Error, "need something to run"):
            frit.audit(model.state_dict(), "f16", inputs=x)

    def test_overflow_warns(self):
        np.save(self.folder / "w.npy", np.array([1, 65519, 65520, -1e9, np.inf], np.float32))
        with self.assertWarnsRegex(RuntimeWarning, "^2 values overflowed f16"):
            frit.convert(self.folder / "w.npy", "f16", self.folder / "w.safetensors")

    def test_files(self):
        source, output = self.folder / "w.npy", self.folder / "w.safetensors"
        np.save(source, np.full((2, 3), 1e-5, np.float32))
        self.assertEqual(frit.audit(source, "e4m3").tensors[0].underflow, 6)
        self.assertEqual(frit.convert(source, "e4m3", output, scaling="token"), {})
        rows = {row.name: row for row in frit.audit(output, "bf16").tensors}
        self.assertEqual((rows["w"].type, rows["w"].largest, rows["w_scale"].count), ("e4m3", 448, 2))
        self.assertEqual(frit.convert(source, "f16", output, keep="w*"), {"w": "it matches 'w*'"})
        with self.assertRaisesRegex(frit.Error, "cannot read"):
            frit.audit(self.folder / "absent", "f16")

    def test_onnx(self):
        onnx = need("onnx")
        tiny = onnx.numpy_helper.from_array(np.full(500, 1e-6, np.float32), "weight")
        constant = onnx.helper.make_node("Constant", [], ["constant"], value=tiny)
        epsilon = onnx.helper.make_node("Constant", [], ["epsilon"], value_float=1e-5)
        inner = onnx.helper.make_node("Constant", [], ["inner"], value_floats=[1e-5, 1e-6, 1])
        function = onnx.helper.make_function("local", "f", [], ["inner"], [inner], [])
        graph = onnx.helper.make_graph([constant, epsilon], "graph", [], [], [tiny])
        model = onnx.helper.make_model(graph, functions=[function])
        in_memory = frit.audit(model, "f16")
        onnx.save(model, self.folder / "m.onnx", save_as_external_data=True)
        for report in (in_memory, frit.audit(self.folder / "m.onnx", "f16")):
            self.assertEqual(
                {row.name: row.subnormal for row in report.tensors},
                {"weight": 500, "constant": 500, "epsilon": 1, "inner": 2},
            )
        for content in (b"", b"not a model"):
            (self.folder / "bad.onnx").write_bytes(content)
            with self.assertRaisesRegex(frit.Error, "bad.onnx"):
                frit.audit(self.folder / "bad.onnx", "f16")
