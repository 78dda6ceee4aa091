// Scatter-add in which every bin is the exact sum of its addends, rounded once. Addends are cut into integer digits,
// and a bin has only as many limbs as the range of the data needs. Limb k of all bins lies together.
#include "ops/counters.cuh"
#include "ops/exact.cuh"
#include "ops/pairs.cuh"
#include "ops/stream.cuh"

typedef Layout<Element> L;

// Fills three zeroed words: the highest position + 1, the complement of the lowest, and whether any is not finite.
extern "C" __global__ void position_range(const Element* values, u64 size, u64* range) {
  typedef Choose<sizeof(Element) == 8, u64, u32>::type Word;
  Word largest = 0, below_smallest = ~Word(0);
  bool special = false;
  for_each(values, size, [&](Element value) {
    Word magnitude = bit_cast<L::Bits>(value) & (L::SIGN - 1);
    special |= magnitude >= L::INFINITE;
    largest = max(largest, magnitude < L::INFINITE ? magnitude : 0);
    below_smallest = min(below_smallest, magnitude - 1);  // zero wraps, and so stays out
  });
  auto position = [](Word magnitude) { return u32(Parts<Element>(bit_cast<Element>(L::Bits(magnitude))).position); };
  u32 found[3] = {largest ? position(largest) + 1 : 0, largest ? ~position(below_smallest + 1) : 0, special};
  for (int word = 0; word < 3; word++) {
    u64 most = warp_max(found[word]);
    if (lane_id() == 0 && most > __ldcg(range + word)) atomicMax(range + word, most);
  }
}

// Covers the `bins` bins from `first_bin`. `limbs` starts as zero; `specials` too, or is null if all is finite.
extern "C" __global__ void __launch_bounds__(1024)
add_digits(const Index* index, const Element* values, u64 size, u64 row_length, u64 rows_out, BadIndex* bad,
           u64 first_bin, u64 bins, u64* limbs, u32* specials, int limb_count, int digit_bits, int lowest, u32 copies) {
  const Counters counters(limbs, bins * limb_count, copies);
  const u32 reciprocal = (1u << 24) / digit_bits + 1;  // exact for every position
  const int top_digit = (limb_count - 1) * digit_bits;
  const u64 top_limb = (limb_count - 1) * bins;
  for_each_pair(index, values, size, row_length, rows_out, bad, [&](u64 bin, Element value) {
    const Parts<Element> parts(value);
    if ((bin -= first_bin) >= bins) return;
    if (parts.special) {
      atomicOr(specials + bin, parts.special);
      return;
    }
    const int position = parts.position - lowest;
    if (sizeof(Element) < 8 && position >= top_digit) {  // the usual case: all of it lies in the top digit
      const i32 mantissa = parts.negative ? -i32(parts.magnitude) : i32(parts.magnitude);
      counters.add(top_limb + bin, u64(i64(mantissa)) << (position - top_digit));
      return;
    }
    u64 rest = parts.magnitude;
    for (int k = u64(position + L::MANTISSA) * reciprocal >> 24; rest; k--) {
      const int shift = position - k * digit_bits;
      const u64 digit = shift >= 0 ? rest << shift : rest >> -shift;
      rest = shift >= 0 ? 0 : rest - (digit << -shift);
      if (digit) counters.add(k * bins + bin, parts.negative ? -digit : digit);
    }
  });
  counters.flush();
}

extern "C" __global__ void round_bins(const i64* limbs, const u32* specials, u64 bins, int limb_count, int digit_bits,
                                      int lowest, Element* output) {
  for (u64 bin = thread_rank(); bin < bins; bin += thread_count()) {
    auto limb = [&](int k) { return limbs[k * bins + bin]; };
    output[bin] = round_limbs<Element>(limb, limb_count, digit_bits, lowest, specials ? specials[bin] : 0);
  }
}
