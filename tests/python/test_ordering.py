"""Scans, sorting, stores that accumulate and sampling, on the device and the reference evaluator, against NumPy."""

import json
import unittest

from common import DEVICE, ON_GPU, need, python

import frit

np = need("numpy")
equal, close = np.testing.assert_array_equal, np.testing.assert_allclose

SIMULATOR = "sim" if ON_GPU else DEVICE
STEP = "def step(p, q):\n    return p[0] * q[0], p[1] * q[0] + q[1]\n"


def results(text, devices=("ref", SIMULATOR), **arguments):
    """What each device gives, each for its own copies of the arrays."""
    for device in devices:
        own = {name: x.copy() if isinstance(x, np.ndarray) else x for name, x in arguments.items()}
        yield frit.compile(text, device=device)(**own)


def explained(text, signature):
    return json.loads(python("-m", "frit", "explain", text, "--json", "--in", *signature.split()))


def recurrence(a, b, axis, reverse=False):
    a, h = (np.moveaxis(x, axis, 0)[:: -1 if reverse else 1].copy() for x in np.broadcast_arrays(a, b))
    for t in range(1, len(h)):
        h[t : t + 1] += a[t : t + 1] * h[t - 1 : t]
    return np.moveaxis(h[:: -1 if reverse else 1], 0, axis)


def descending(x):
    """The order of topk: NaN first, and ties by index."""
    return np.lexsort((-x, ~np.isnan(x)))


class Case(unittest.TestCase):
    def setUp(self):
        self.random = np.random.default_rng(0)

    def integers(self, high, *shape, dtype=np.int32):
        return self.random.integers(0, high, shape).astype(dtype)

    def floats(self, *shape):
        """With many ties, and every kind of special value."""
        x = np.round(self.random.normal(size=shape) * 30).astype(np.float32)
        x.flat[self.integers(x.size, 8)] = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, np.nan, -np.inf]
        return x

    def expect(self, expected, text, **arguments):
        for result in results(text, **arguments):
            equal(result, expected)

    def refuses(self, text, message, **arguments):
        with self.assertRaisesRegex(frit.Error, message):
            frit.compile(text, device="ref")(**arguments)


class Scans(Case):
    def test_order_in_registers_lanes_warps_loops_and_blocks(self):
        shapes = ((5, 13), 1), ((2, 2100), 1), ((1, 20001), 1), ((41000,), 0), ((2, 300, 24), 1), ((1300, 8), 0)
        for number, (shape, axis) in enumerate(shapes):
            a, b = self.integers(50, *shape) | 1, self.integers(50, *shape)
            for reverse in (False, True) if number > 0 else (True,):
                with self.subTest(shape=shape, reverse=reverse):
                    text = f"{STEP}associative_scan(step, (a, b), {axis}, {reverse})[1]"
                    self.expect(recurrence(a, b, axis, reverse), text, a=a, b=b)

    def test_blocks_share_a_row_with_no_cluster(self):
        a, b = self.integers(50, 41000) | 1, self.integers(50, 41000)
        for result in results(STEP + "associative_scan(step, (a, b), 0, True)[1]", ("sim:sm_80",), a=a, b=b):
            equal(result, recurrence(a, b, 0, True))

    def test_types_and_special_values(self):
        x = np.array([[-np.inf, -np.inf, 0.5, 80, 200, -3], [1, 2, np.inf, 0, np.inf, np.nan]], np.float32)
        for total, product, soft in results("cumsum(x > 0), x.cumprod(dim=1), logcumsumexp(x, -1)", x=x):
            equal(total, np.cumsum(x > 0))
            self.assertEqual(total.dtype, np.int64)
            with np.errstate(invalid="ignore"):
                equal(product, np.cumprod(x, 1))
                close(soft, np.logaddexp.accumulate(x, 1), 1e-6)

    def test_users_that_are_not_maps(self):
        x = self.integers(9, 3, 200)
        total = np.cumsum(x, 1)
        self.expect(total[:, -1:] - total[:, ::-1], "c = cumsum(x, 1); c[:, -1:] - c[:, ::-1]", x=x)
        self.expect(np.cumsum(total, 0), "cumsum(cumsum(x, 1), 0)", x=x)

    def test_in_place_from_other_elements(self):
        x = self.integers(9, 2, 20000)
        for after in results("x[...] = cumsum(x[:, ::-1], 1)", x=x):
            equal(after, np.cumsum(x[:, ::-1], 1))

    def test_a_function_may_broadcast_and_use_values_from_outside(self):
        a, b, m = self.integers(5, 40, 1), self.integers(5, 40, 6), np.array([3, 5, 7, 11, 13, 17], np.int32)
        self.expect(recurrence(a, b, 0), STEP + "associative_scan(step, (a, b))[1]", a=a, b=b)
        text = "def add(p, q):\n    return (p + q) % m % n\nassociative_scan(add, b)[1:]"
        self.expect((np.cumsum(b, 0) % m)[1:], text, b=b, m=m, n=100)

    def test_a_product_of_matrices(self):
        x = self.random.normal(size=(5, 2, 2))
        for result in results("associative_scan(matmul, x)", ("ref",), x=x):
            close(result, [x[0], *(np.linalg.multi_dot(x[:n]) for n in range(2, 6))], 1e-12)

    def test_refusals(self):
        x = np.ones((3, 4), np.int32)
        self.refuses("def f(p, q):\n    return p[0]\nassociative_scan(f, (x, x))", "a value for each", x=x)
        self.refuses("def f(p, q):\n    return p / q\nassociative_scan(f, x)", "float for integers", x=x)
        self.refuses(STEP + "associative_scan(step, (x, x[:2]))", "one length", x=x)
        self.refuses("cumsum(x, 2)", "axis", x=x)


class Order(Case):
    def test_sorts_are_stable_in_both_directions(self):
        for shape in ((3, 20), (2, 700), (1, 9001)):
            x = self.floats(*shape)
            with self.subTest(shape=shape):
                self.expect(np.argsort(x, stable=True), "argsort(x)", x=x)
                self.expect(descending(x), "x.sort(dim=1, descending=True).indices", x=x)

    def test_wide_keys_and_a_slow_axis(self):
        x = self.random.integers(-(2**63), 2**63, (4200, 2))
        x[::3] = x[0]
        x[5], x[9] = -(2**63), 2**63 - 1
        self.expect(np.sort(x, 0), "sort(x, 0)", x=x)

    def test_several_merges(self):
        x = self.integers(1000, 2, 2048 * 32 + 5, dtype=np.uint64)
        # Here a stretch of the result comes from one run, and many keys equal the padding's.
        x[1] = np.sort(x[1]) // 400
        for result in results("argsort(x, descending=True)", ("sim:sm_75",), x=x):
            equal(result, np.argsort(1000 - x, stable=True))

    def test_top_k_of_rows_in_any_order(self):
        rising = np.arange(20000, dtype=np.float32)
        x = np.stack([self.floats(20000), rising, -rising, np.full(20000, -np.inf, np.float32)])
        for k in (3, 300):
            self.expect(descending(x)[:, :k], f"topk(x, {k})[1]", x=x)
        self.expect(np.sort(x[:, :500])[:, :40], "topk(x, 40, largest=False)[0]", x=x[:, :500])

    def test_top_k_of_a_row_that_blocks_share(self):
        # The best lie together, so one block has them all.
        x = np.sort(self.random.integers(-(2**40), 2**40, 40000)) // 2**27
        for result in results("topk(x, 70)[1]", (SIMULATOR, "sim:sm_80"), x=x):
            equal(result, np.argsort(-x, stable=True)[:70])

    def test_searchsorted(self):
        a, v = np.sort(self.floats(2, 37)), self.floats(2, 50)
        self.expect(np.searchsorted(a[0], v), "searchsorted(a[0], v)", a=a, v=v)
        by_row = [np.searchsorted(a[i], v[i], "right") for i in range(2)]
        self.expect(by_row, "searchsorted(a, v, side='right')", a=a, v=v)
        self.expect(np.zeros(v.shape), "searchsorted(a, v)", a=a[0, :0], v=v)
        self.refuses("searchsorted(a, v[0])", "all but the last", a=a, v=v)


class Accumulation(Case):
    def test_bincount(self):
        for count, length in ((20, 9), (40000, 300), (500, 3000)):
            x = self.integers(length + 4, count, dtype=np.int64) - 2
            kept = (x >= 0) & (x < length)
            self.expect(np.bincount(x[kept], minlength=length), "bincount(x, length=n)", x=x, n=length)
        w = self.integers(9, count).astype(np.float32)
        self.expect(np.bincount(x[kept], w[kept], length), "bincount(x, w, length=n)", x=x, w=w, n=length)
        self.refuses("bincount(x)", "needs length=", x=x)

    def test_index_add_in_place_with_one_index_that_fills_many_blocks(self):
        x, source = self.integers(9, 40, 8).astype(np.float16), self.integers(2, 1500, 8).astype(np.float16)
        index = self.integers(90, 1500) - 45
        index[100:1200] = 7
        kept = (index >= -40) & (index < 40)
        expected = x.astype(np.float64)
        np.add.at(expected, index[kept], source[kept])
        for after in results("x.index_add_(0, index, source); return x", x=x, index=index, source=source):
            equal(after, expected)

    def test_scatter_reduce(self):
        x, source = (self.integers(3, 3, n).astype(np.float32) + 1 for n in (30, 50))
        index = self.integers(30, 2, 45)
        reductions = {"sum": np.sum, "prod": np.prod, "mean": np.mean, "amax": np.max, "amin": np.min}
        for number, (name, reduce) in enumerate(reductions.items()):
            for include_self in (True, False):
                expected = x.copy()
                for row, place in np.ndindex(2, 30):
                    terms = [*source[row, :45][index[row] == place], *[x[row, place]] * include_self]
                    expected[row, place] = reduce(terms) if terms else x[row, place]
                text = f"x.scatter_reduce(1, index, source, '{name}', include_self={include_self})"
                devices = ("ref", SIMULATOR) if number % 2 == include_self else ("ref",)
                for result in results(text, devices, x=x, index=index, source=source):
                    close(result, expected, 1e-6)

    def test_unique_indices_need_no_workspace(self):
        text = "i = assume_unique(ids); state[i] = state[i][:, ::-1] * 2"
        state, ids = self.integers(99, 50, 8), self.random.permutation(60)[:20]
        expected = state.copy()
        expected[ids[ids < 50]] = state[ids[ids < 50], ::-1] * 2
        for after in results(text, state=state, ids=ids):
            equal(after, expected)
        plan = explained(text, "state=i32[5000,8] ids=i64[2000]")
        self.assertEqual((len(plan["kernels"]), plan["workspace_bytes"]), (1, 0))

    def test_an_embedding_gradient_in_place_or_not_has_a_small_workspace(self):
        for text in ("vjp(table[ids], table, dy)", "table.index_add_(0, ids, dy)"):
            plan = explained(text, "table=bf16[151936,4096] ids=i64[16384] dy=bf16[16384,4096]")
            self.assertLess(plan["workspace_bytes"], 4e6)

    def test_refusals(self):
        x, i = np.ones((3, 4), np.int32), np.zeros(2, np.int32)
        self.refuses("index_add(x, 0, i, x)", "an entry for each index", x=x, i=i)
        self.refuses("index_add(x, 0, f32(i), x[:2])", "tensor of integers", x=x, i=i)
        self.refuses("index_add(x, 0, i, 0.5)", "floats cannot be accumulated", x=x, i=i)
        self.refuses("scatter_add(x, 0, i, x)", "as many axes", x=x, i=i)
        self.refuses("scatter_reduce(x, 0, x, x, 'max')", "'amax'", x=x)


class Gradients(Case):
    def agrees_with_differences(self, text, function, devices=("ref", SIMULATOR), constants=None, **variables):
        """The slope of sum(y * y), along a random direction in each variable."""
        text += f"\ngrad(sum(y * y), ({', '.join(variables)},))"
        for gradients in results(text, devices, **variables, **constants or {}):
            gradients = gradients if isinstance(gradients, tuple) else (gradients,)
            for (name, x), gradient in zip(variables.items(), gradients, strict=True):
                step = self.random.normal(size=x.shape) * 1e-6
                up, down = (np.sum(function(**variables | {name: x + s}) ** 2) for s in (step, -step))
                close(np.sum(gradient * step), (up - down) / 2, 1e-5)

    def test_scans(self):
        a, b = self.random.normal(size=(2, 3, 37))
        a[1, 5] = 0
        self.agrees_with_differences("y = cumsum(a, 1)[:, :20]", lambda a: np.cumsum(a, 1)[:, :20], a=a)
        self.agrees_with_differences("y = cumprod(a, 1)", lambda a: np.cumprod(a, 1), ("ref",), a=a)
        self.agrees_with_differences("y = logcumsumexp(a, 0)", lambda a: np.logaddexp.accumulate(a), ("ref",), a=a)
        text = STEP + "y = associative_scan(step, (a, b), 1, True)[1]"
        self.agrees_with_differences(text, lambda a, b: recurrence(a, b, 1, True), a=a, b=b)

    def test_a_nan_past_what_is_used_of_a_scan_stays_out(self):
        x = np.array([2, 3, np.nan, 5], np.float32)
        self.expect([4, 2, 0, 0], "grad(sum(cumprod(x, 0)[:2]), x)", x=x)

    def test_sort(self):
        x, w = self.random.normal(size=(2, 2, 70))
        self.agrees_with_differences("y = sort(x) * w", lambda x, w: np.sort(x) * w, x=x, w=w)

    def test_a_gather_with_many_reads(self):
        x, i, j = self.random.normal(size=(9, 4, 7)), self.integers(9, 5, 30), self.integers(7, 30)
        text = "y = exp(x)[i, ::-1, j]"
        self.agrees_with_differences(text, lambda x: np.exp(x)[i, ::-1, j], constants={"i": i, "j": j}, x=x)

    def test_scatter_reduce(self):
        x, source, index = self.random.normal(size=6), self.random.normal(size=9), self.integers(6, 9)
        source[2] = 0
        for name, ufunc in (("sum", np.add), ("prod", np.multiply), ("amax", np.maximum), ("amin", np.minimum)):

            def reduced(x, source, ufunc=ufunc):
                x = x.copy()
                ufunc.at(x, index, source)
                return x + 1

            text = f"y = scatter_reduce(x, 0, index, source, '{name}') + 1"
            self.agrees_with_differences(text, reduced, ("ref",), {"index": index}, x=x, source=source)


def sampled(logits, u, temperature, top_k, top_p, min_p):
    order = descending(logits)[: top_k if top_k > 0 else None]
    if temperature == 0:
        return order[0]
    p = np.exp((logits[order].astype(np.float64) - logits.max()) / temperature)
    p = p[: np.searchsorted(np.cumsum(p), top_p * p.sum()) + 1]
    weights = np.zeros(len(logits))
    weights[order[: len(p)]] = np.where(p >= min_p, p, 0)
    return np.searchsorted(np.cumsum(weights), u * weights.sum(), "right")


class Sampling(Case):
    def test_options_for_each_row_with_ties_and_banned_tokens(self):
        for rows, length in ((24, 50), (6, 9000), (4, 17001)):
            logits = np.round(self.random.normal(size=(rows, length)) * 8).astype(np.float32) / 4
            logits[:, ::7] = -np.inf
            options = {
                "u": np.float32([0, 1 - 2**-24, *self.random.uniform(size=rows - 2)]),
                "t": self.random.choice(np.float32([0, 0.7, 1, 1.5]), rows),
                "k": self.random.choice(np.int32([-1, 0, 1, 7, 30, 10**6]), rows),
                "p": self.random.choice(np.float32([0, 0.31, 0.87, 1]), rows),
                "m": self.random.choice(np.float32([0, 0, 0.05]), rows),
            }
            expected = [sampled(*row) for row in zip(logits, *options.values(), strict=True)]
            self.expect(expected, "sample(logits, u, t, k, p, m)", logits=logits, **options)

    def test_a_top_k_that_is_written_in_the_program(self):
        for length in (30, 17000):
            logits = np.round(self.random.normal(size=(4, length)) * 4).astype(np.float32) / 4
            u, t = np.float32([0, 0.37, 0.81, 0.99]), np.float32([1, 0.7, 1.5, 0])
            expected = [sampled(*row, 40, 0.9, 0) for row in zip(logits, u, t, strict=True)]
            self.expect(expected, "sample(logits, u, t, 40, 0.9)", logits=logits, u=u, t=t)

    def test_boundaries(self):
        even = np.zeros((4, 4), np.float32)
        u = np.float32([0, 0.49, 0.5, 0.99])
        self.expect([0, 0, 1, 1], "sample(x, u, top_p=0.5)", x=even, u=u)
        self.expect(2, "sample(x, 0.9, 0)", x=np.float32([1, -np.inf, 3, 3]))

    def test_top_mask(self):
        x, w = self.floats(3, 300), self.integers(4, 3, 300).astype(np.float32) / 4
        order = descending(x)
        before = np.cumsum(np.take_along_axis(w, order, 1), 1) - np.take_along_axis(w, order, 1)
        self.expect(np.take_along_axis(before < 20, np.argsort(order), 1), "top_mask(x, 20, w)", x=x, w=w)
        k = np.array([[1, 100, 301]])
        self.expect(k > np.argsort(order).T, "top_mask(x, k, axis=0)", x=x.T, k=k)

    def test_top_mask_of_long_rows_with_too_many_ties_to_list(self):
        x = np.stack([np.zeros(30000), self.integers(2, 30000), self.random.normal(size=30000), np.ones(30000)])
        k = np.array([[12345], [20000], [77], [30001]])
        for result in results("top_mask(x, k)", (SIMULATOR, "sim:sm_75"), x=x, k=k):
            equal(result, np.argsort(descending(x)) < k)

    def test_refusals(self):
        x = np.zeros((3, 4), np.float32)
        self.refuses("sample(x, x[0])", "one value a row", x=x)
        self.refuses("sample(x, 0.5, -1)", "must not be negative", x=x)
        self.refuses("sample(x, 0.5, top_k=0.5)", "must be an integer", x=x)

    def test_an_input_may_have_the_name_of_a_function(self):
        self.expect([3], "sample + sort", sample=np.array([1]), sort=np.array([2]))


if __name__ == "__main__":
    unittest.main()
