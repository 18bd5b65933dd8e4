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
        model = onnx.helper.make_model(onnx.helper.make_graph([constant], "graph", [], [], [tiny]))
        in_memory = frit.audit(model, "f16")
        onnx.save(model, self.folder / "m.onnx", save_as_external_data=True)
        for report in (in_memory, frit.audit(self.folder / "m.onnx", "f16")):
            self.assertEqual({row.name: row.subnormal for row in report.tensors}, {"weight": 500, "constant": 500})
