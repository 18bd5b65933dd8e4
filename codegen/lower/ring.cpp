#include "codegen/lower/ring.h"

#include <fmt/core.h>

#include "compiler/schedule/warpgroups.h"

namespace frit {
namespace {

using namespace kir;

constexpr int kBarrierBytes = 8;
// Three warpgroups start with 168 registers for each thread, and the producer's give most of theirs to the others.
constexpr int kRegisters = 3 * 168;
constexpr int kProducerRegisters = 40;
constexpr int kGatheringRegisters = 72;

}  // namespace

Ring::Ring(LowerContext& context, const Shape& shape) : context_(context), shape_(shape) {
  context.kernel.producer_threads = kWarpgroupThreads;
  context.kernel.min_blocks = 1;
  start_ = read(context.declare(u32, context.kernel.symbols.fresh("ring"), call("ring_address", {})));
  warp_ = read(context.declare(u32, context.kernel.symbols.fresh("warp"), call("warp_number", {})));
  number_ = context.declare_mutable(u32, "stage", kir::number(0));
  phase_ = context.declare_mutable(u32, "phase", kir::number(0));
  context_.add_call(fmt::format("start_barriers<{}, {}, {}, {}>", shape.stages, shape.arrivals,
                                shape.consumer_threads / kWarpSize, shape.cluster),
                    {full()});
}

void Ring::split_roles(ElementalEmitter& emitter, bool gathers, const std::function<void()>& produce,
                       const std::function<void()>& consume) {
  const Term consumers = kir::number(shape_.consumer_threads / kWarpSize);
  const bool trades_registers = shape_.consumer_threads > kWarpgroupThreads;
  const int kept = gathers ? kGatheringRegisters : kProducerRegisters;
  emitter.nest(If{infix(warp_, ">=", consumers)}, [&] {
    if (trades_registers) context_.add_call(fmt::format("lower_registers<{}>", kept));
    produce();
  });
  emitter.nest(If{infix(warp_, "<", consumers)}, [&] {
    if (trades_registers) context_.add_call(fmt::format("raise_registers<{}>", (kRegisters - kept) / 2));
    consume();
  });
}

Term Ring::is_first_producer() const { return infix(warp_, "==", kir::number(shape_.consumer_threads / kWarpSize)); }
Term Ring::as_offset(const Term& address) const {
  return infix(address, "-", call("shared_address", {kir::number(0)}));
}
Term Ring::stage() const { return infix(start_, "+", scaled(number_, shape_.stage_bytes, shape_.first_byte)); }

Term Ring::full() const {
  const int first = shape_.first_byte + shape_.stages * (shape_.stage_bytes + 2 * kBarrierBytes * shape_.earlier_rings);
  return infix(start_, "+", scaled(number_, kBarrierBytes, first));
}

Term Ring::empty() const { return scaled(full(), 1, shape_.stages * kBarrierBytes); }
void Ring::wait_until_empty() { context_.add_call("wait_for_phase", {empty(), infix(phase_, "^", kir::number(1))}); }

void Ring::wait_until_full(bool after_thread_copies) {
  context_.add_call("wait_for_phase", {full(), phase_});
  if (after_thread_copies) context_.add_call("show_copies_to_products");
}

void Ring::next_stage() { context_.add_call(fmt::format("next_stage<{}>", shape_.stages), {number_, phase_}); }
void Ring::give_back(const Term& barrier) {
  context_.add_call(fmt::format("arrive_once<{}>", shape_.cluster), {barrier});
}

}  // namespace frit
