"""einsum against NumPy's, on random equations."""

import unittest

from common import need

import frit

np = need("numpy")

SIZES = {"a": 2, "b": 3, "c": 4, "D": 2, "e": 1}


def random_call(random):
    terms, operands = [], []
    for _ in range(random.integers(1, 4)):
        letters = list(random.choice(list(SIZES), random.integers(0, 4)))
        shape = [SIZES[letter] for letter in letters]
        if random.random() < 0.3:
            place = random.integers(len(letters) + 1)
            letters.insert(place, "...")
            shape[place:place] = [(), (3,), (2, 1), (2, 3)][random.integers(4)]
        terms.append("".join(letters))
        operands.append(random.integers(-3, 4, shape).astype(np.float32))
    equation = ", ".join(terms)
    if random.random() < 0.7:
        kept = [letter for letter in SIZES if letter in equation and random.random() < 0.5]
        equation += "->" + "".join(random.permutation([*kept, "..."]))
    return equation, operands


class Einsum(unittest.TestCase):
    def test_random_equations(self):
        random = np.random.default_rng(0)
        for _ in range(300):
            equation, operands = random_call(random)
            arguments = {f"x{i}": np.asarray(operand) for i, operand in enumerate(operands)}
            with self.subTest(equation):
                found = frit.compile(f"einsum('{equation}', {', '.join(arguments)})", device="ref")(**arguments)
                np.testing.assert_array_equal(found, np.einsum(equation, *operands), strict=True)
