#pragma once

#include "frontend/context.h"
#include "ir/autodiff/differentiate.h"

// Remarks on valid programs that probably do not do what was meant, or do it slowly.
namespace frit::frontend {

// For a sum such as A*m + B*(1-m), in which a NaN or an infinity on the side not chosen reaches the result. It
// says nothing unless context.gives_advice is set.
void advise_on_sum(Context& context, const Value& sum);

// For a gather whose gradient does far more work than it has elements.
void advise_on_gather(Context& context, const autodiff::OneHotSum& sum);

}  // namespace frit::frontend
