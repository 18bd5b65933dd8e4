import numpy as np
from trial import reference


@reference(tokens=2)
def repetition_penalty(a):
    a.penalty = [1.1, 1.7]
    penalised = a.logits * a.penalty[:, None] ** -np.sign(a.logits)
    a.expect("logits", "f32", np.where(a.in_prompt | a.in_output, penalised, a.logits))


@reference(tokens=2)
def grammar_mask(a):
    is_allowed = a.random.random(a.logits.shape) < 0.5
    a.mask = np.packbits(is_allowed, -1, bitorder="little").view("<i4")
    a.expect("logits", "f32", np.where(is_allowed, a.logits, -np.inf), 0)
