"""scaled_dot_product_attention beside PyTorch's, with both measured against float64."""

import math
import unittest

from common import DEVICE, ON_GPU, need

import frit

torch = need("torch")
F = torch.nn.functional
PLACE = DEVICE if ON_GPU else "cpu"
TYPES = torch.bfloat16, torch.float16
RESULTS = "y", "dq", "dk", "dv"


@frit.jit(device=DEVICE)
def attention(q, k, v, attn_mask=None, is_causal=False, scale=None, enable_gqa=False):
    return F.scaled_dot_product_attention(q, k, v, attn_mask, is_causal=is_causal, scale=scale, enable_gqa=enable_gqa)


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape).to(PLACE, dtype)


def operands(queries, keys, size, dtype=torch.bfloat16, batch=(1, 2), key_heads=None, value_size=None):
    """q, k, v and the result's gradient."""
    key_batch = batch if key_heads is None else (*batch[:-1], key_heads)
    shapes = (*batch, queries, size), (*key_batch, keys, size), (*key_batch, keys, value_size or size)
    return [normal(*shape, dtype=dtype) for shape in (*shapes, (*batch, queries, value_size or size))]


def random_mask(*shape):
    """Every query has a key."""
    mask = torch.rand(shape) < 0.6
    return mask.scatter(-1, torch.randint(shape[-1], (*shape[:-1], 1)), True).to(PLACE)


def as_floats(mask, dtype):
    return normal(*mask.shape, dtype=dtype).masked_fill(~mask, -math.inf)


def with_gradients(function, q, k, v, dy, **options):
    leaves = [x.detach().requires_grad_() for x in (q, k, v)]
    y = function(*leaves, **options)
    return y.detach(), *torch.autograd.grad(y, leaves, dy)


def widened(value):
    return value.double() if isinstance(value, torch.Tensor) and value.is_floating_point() else value


def fused_by_pytorch(q, k, v):
    """PyTorch's fused kernels take four axes and one head size. Otherwise it works in float32, not in the type."""
    padded = F.pad(v, (0, k.shape[-1] - v.shape[-1]))
    y = F.scaled_dot_product_attention(*(x.reshape(1, -1, *x.shape[-2:]) for x in (q, k, padded)))
    return y.reshape(q.shape)[..., : v.shape[-1]]


class AttentionTest(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def check_errors(self, found, theirs, exact, names=RESULTS):
        for name, ours, other, truth in zip(names, found, theirs, exact, strict=True):
            self.assertEqual((ours.shape, ours.dtype), (other.shape, other.dtype), name)
            for order in (math.inf, 2):
                error, their_error = (float(torch.linalg.vector_norm(x - truth, order)) for x in (ours, other))
                self.assertLessEqual(error, 2 * their_error, f"the error of {name}, by its {order}-norm")

    def check(self, tensors, ours=attention, theirs=F.scaled_dot_product_attention, **options):
        """The result and the gradients err by at most twice what PyTorch's do."""
        exact = with_gradients(theirs, *map(widened, tensors), **{name: widened(x) for name, x in options.items()})
        self.check_errors(*(with_gradients(f, *tensors, **options) for f in (ours, theirs)), exact)


class Accuracy(AttentionTest):
    def check_each_type(self, *sizes, float_mask=None, key_heads=None, **options):
        for dtype in TYPES:
            with self.subTest(dtype=dtype, sizes=sizes):
                masks = {} if float_mask is None else {"attn_mask": as_floats(float_mask, dtype)}
                self.check(operands(*sizes, dtype, (1, 4) if key_heads else (1, 2), key_heads), **options, **masks)

    def test_no_mask(self):
        self.check_each_type(128, 256, 64)

    def test_causal(self):
        self.check_each_type(333, 333, 64, is_causal=True)

    def test_bool_mask(self):
        self.check_each_type(70, 201, 64, attn_mask=random_mask(1, 2, 70, 201))

    def test_float_mask(self):
        self.check_each_type(70, 201, 64, float_mask=random_mask(1, 2, 70, 201))

    def test_heads_that_share_keys(self):
        self.check_each_type(130, 130, 64, key_heads=2, is_causal=True, enable_gqa=True)
        self.check_each_type(33, 130, 64, key_heads=1, enable_gqa=True)

    def test_head_sizes(self):
        for size in (8, 32, 80, 128, 256):
            self.check_each_type(67, 131, size, is_causal=True)

    def test_few_queries(self):
        self.check_each_type(1, 1500, 128, key_heads=2, enable_gqa=True)
        self.check_each_type(7, 777, 64, attn_mask=random_mask(7, 777))

    def test_large_scores(self):
        # Each later key tends to beat the maximum so far, so a single pass rescales its sums again and again.
        q, k, v, dy = operands(64, 300, 64)
        self.check((q + 1, k + torch.linspace(0, 8, 300).to(k)[:, None], v, dy))


class Arguments(AttentionTest):
    def test_causal_counts_from_the_first_key(self):
        for queries, keys in ((40, 150), (150, 40)):
            with self.subTest(queries=queries, keys=keys):
                self.check(operands(queries, keys, 64), is_causal=True)

    def test_scale(self):
        for scale in (0.3, -0.1):
            with self.subTest(scale=scale):
                self.check(operands(40, 150, 64), scale=scale)

    def test_masks_broadcast(self):
        tensors = operands(24, 72, 32, batch=(2, 4), key_heads=2)
        for shape in ((24, 72), (1, 72), (2, 1, 1, 72), (4, 24, 72), (2, 1, 24, 72)):
            with self.subTest(shape=shape):
                self.check(tensors, attn_mask=random_mask(*shape), enable_gqa=True)

    def test_batch_axes(self):
        for batch in ((), (3,), (2, 1, 2)):
            with self.subTest(batch=batch):
                self.check(operands(24, 72, 32, batch=batch), theirs=fused_by_pytorch)

    def test_values_of_another_size(self):
        self.check(operands(40, 150, 192, value_size=128), theirs=fused_by_pytorch)

    def test_a_float_mask_has_a_gradient(self):
        q, k, v, dy = operands(40, 72, 64)
        bias = as_floats(random_mask(40, 72), q.dtype)

        def gradient(function, q, k, v, dy, bias):
            bias = bias.detach().requires_grad_()
            return torch.autograd.grad(function(q, k, v, bias), bias, dy)

        found, theirs = (gradient(f, q, k, v, dy, bias) for f in (attention, F.scaled_dot_product_attention))
        exact = gradient(F.scaled_dot_product_attention, *map(widened, (q, k, v, dy, bias)))
        self.check_errors(found, theirs, exact, ["the mask's gradient"])

    def test_faults(self):
        q, k, v, _ = operands(5, 7, 16, batch=(1, 4), key_heads=3)
        for message, arguments, options in (
            ("one head size", (k[..., :8], k, v), {}),
            ("a value for each key", (k, k, v[:, :, :6]), {}),
            ("a multiple of the keys'", (q, k, v), {"enable_gqa": True}),
            ("not both", (k, k, v, random_mask(7, 7)), {"is_causal": True}),
            ("bool or of floats", (k, k, v, random_mask(7, 7).int()), {}),
        ):
            with self.subTest(message), self.assertRaisesRegex(frit.Error, message):
                attention(*arguments, **options)


class HiddenPositions(AttentionTest):
    def test_a_query_with_no_key_gives_zero(self):
        for queries in (3, 150):
            q, k, v, dy = operands(queries, 300, 64)
            mask, has_key = random_mask(queries, 300), torch.arange(queries, device=PLACE) % 100 >= 2
            mask[~has_key] = False
            for attn_mask in (mask, torch.where(mask, 0, -math.inf).to(q)):
                with self.subTest(queries=queries, mask=attn_mask.dtype):
                    y, dq, dk, dv = with_gradients(attention, q, k, v, dy, attn_mask=attn_mask)
                    self.assertTrue((y[:, :, ~has_key] == 0).all() and (dq[:, :, ~has_key] == 0).all())
                    # The rest is as if those queries were not there.
                    rest = q[:, :, has_key], k, v, dy[:, :, has_key]
                    theirs, exact = (
                        with_gradients(F.scaled_dot_product_attention, *tensors, attn_mask=mask[has_key])
                        for tensors in (rest, map(widened, rest))
                    )
                    self.check_errors((y[:, :, has_key], dq[:, :, has_key], dk, dv), theirs, exact)

    def test_no_keys_at_all(self):
        y, dq, _, _ = with_gradients(attention, *operands(5, 0, 64))
        self.assertTrue(y.shape == (1, 2, 5, 64) and (y == 0).all() and (dq == 0).all())

    def check_hidden(self, tensors, is_hidden, **options):
        """Whatever the hidden keys and values hold, the results are the same to the bit."""
        q, k, v, dy = tensors
        self.check(tensors, **options)
        clean = with_gradients(attention, *tensors, **options)
        poison = torch.tensor([math.nan, math.inf, -math.inf]).to(k)
        k, v = (torch.where(is_hidden[..., None], poison[torch.randint(3, x.shape)], x) for x in (k, v))
        for name, found, expected in zip(
            RESULTS, with_gradients(attention, q, k, v, dy, **options), clean, strict=True
        ):
            self.assertTrue(torch.equal(found, expected), name)

    def test_keys_past_the_last_causal_query(self):
        self.check_hidden(operands(70, 300, 64), torch.arange(300, device=PLACE) >= 70, is_causal=True)

    def test_keys_past_a_length(self):
        for queries in (1, 40):
            with self.subTest(queries=queries):
                is_seen = (torch.arange(600) < torch.tensor([5, 333])[:, None, None]).to(PLACE)
                tensors = operands(queries, 600, 64, batch=(2, 4), key_heads=2)
                self.check_hidden(tensors, ~is_seen, attn_mask=is_seen[:, None], enable_gqa=True)

    def test_scattered_keys(self):
        is_seen = random_mask(200)
        mask = random_mask(70, 200) & is_seen
        for attn_mask in (mask, as_floats(mask, torch.float16)):
            with self.subTest(mask=attn_mask.dtype):
                self.check_hidden(operands(70, 200, 64, torch.float16), ~is_seen, attn_mask=attn_mask)


def split_heads_and_attend(q, k, v):
    batch, tokens, width = q.shape
    q = q.view(batch, tokens, -1, 64).transpose(1, 2)
    k = k.view(batch, tokens, -1, 64).transpose(1, 2)
    v = v.view(batch, tokens, -1, 64).transpose(1, 2)
    y = F.scaled_dot_product_attention(query=q, key=k, value=v, attn_mask=None, dropout_p=0.0, is_causal=True)
    return y.transpose(1, 2).contiguous().view(batch, tokens, width)


class Pasted(AttentionTest):
    def test_heads_split_as_in_a_model(self):
        pasted = frit.jit(split_heads_and_attend, device=DEVICE)
        self.check(operands(90, 90, 128, batch=(2,)), pasted, split_heads_and_attend)
