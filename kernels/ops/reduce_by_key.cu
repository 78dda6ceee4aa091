// Sums runs of equal keys: a segmented scan that also counts the runs, and so knows where each result goes.
#ifndef KEY
#define KEY i32
#endif
#define MIN_ROW_ITEM_BYTES sizeof(KEY)
#include "ops/mailbox.cuh"
#include "ops/tree_scan.cuh"

typedef KEY Key;

// Rows with more results than this are written by the whole warp, so that its stores coalesce.
constexpr int FEW_RESULTS = 6;

// Bit i says that a run starts, or ends, at item i of this thread's row.
struct Runs {
  u64 starts, ends;
  Key first_keys[FEW_RESULTS];
};

__device__ __forceinline__ Runs find_runs(const Key* keys, const TileScan<Segmented>& scan) {
  const Rows<Key, PITCH> rows = {tile_memory};
  rows.start_load(keys + scan.first(), scan.count(), Key());
  const int row_first = threadIdx.x * ITEMS, valid = min(max(scan.count() - row_first, 0), ITEMS);
  const u64 position = scan.first() + row_first;
  Key previous = Key(), following = Key();
  if (lane_id() == 0 && valid && position) previous = keys[position - 1];
  if (lane_id() == WARP - 1 && position + ITEMS < scan.size) following = keys[position + ITEMS];
  finish_copies();
  __syncwarp();
  if (lane_id() > 0) previous = rows.at(row_first - 1);
  if (lane_id() < WARP - 1) following = rows.at(row_first + ITEMS);

  RowCursor<Key, PITCH> reader = {rows};
  Runs runs = {position == 0};
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    Key key = reader.read(item);
    if (key != previous) runs.starts |= 1ull << item;
    previous = key;
  }
  runs.ends = runs.starts >> 1 | u64(following != previous) << (ITEMS - 1);
  if (position + ITEMS >= scan.size) {
    const u64 last = valid ? 1ull << (valid - 1) : 0, in_range = last ? last | (last - 1) : 0;
    runs.starts &= in_range;
    runs.ends = (runs.ends | last) & in_range;
  }
  u64 ends = runs.ends;
#pragma unroll
  for (int k = 0; k < FEW_RESULTS && ends; k++, ends &= ends - 1)
    runs.first_keys[k] = rows.at(row_first + __ffsll(ends) - 1);
  __syncwarp();
  return runs;
}

// Sends the host the number of runs. Or, as soon as they come too thickly for the room that there is, ends the scan and
// sends `size`. No tile is handed out after that, and the last one has not been, so only one number is ever sent.
__device__ __forceinline__ void report(const TileScan<Segmented>& scan, u64 runs, u64 capacity, Mailbox* count) {
  if (scan.tile < scan.tiles - 1) {
    const bool is_on_course = i64(runs - capacity / 16) * scan.tiles <= i64(capacity * (scan.tile + 1));
    if (is_on_course || capacity == scan.size) return;
    if (atomicMax(&scan.state->next_tile, u64(scan.tiles)) >= scan.tiles) return;
    runs = scan.size;
  }
  count->word[0] = runs;
  count->deliver();
}

// The values take the keys' place in shared memory, so that twice as many elements can wait for their prefix.
// Results past `capacity` are counted and not written.
extern "C" __global__ void __launch_bounds__(BLOCK, MIN_BLOCKS)
reduce_by_key(const Input* input, u64 size, ScanState<Segmented>* state, const Key* __restrict__ keys, u64 capacity,
              Key* run_keys, Output* sums, Mailbox* count) {
  const InputRows input_rows = {tile_memory + INPUT_OFFSET};
  const OutputRows prefixes = {tile_memory};
  const int row_first = threadIdx.x * ITEMS;
  for (TileScan<Segmented> scan(state, size); scan.take_tile();) {
    const Runs runs = find_runs(keys, scan);
    input_rows.start_load(input + scan.first(), scan.count(), padding());
    finish_copies();
    __syncwarp();

    SegmentedRow row = {{input_rows}, runs.starts};
    const Bounds<Segmented> bounds = scan.row_bounds(row.total());
    if (threadIdx.x == BLOCK - 1) report(scan, bounds.through.starts, capacity, count);
    if (runs.ends) row.overwrite_with_prefixes(bounds);

    auto emit = [&](u64 result, Key key, int index) {
      if (result < capacity) run_keys[result] = key, sums[result] = prefixes.at(index);
    };
    const u64 first_result = u64(bounds.before.starts) + (runs.starts & 1) - 1;
    if (__all_sync(ALL_LANES, __popcll(runs.ends) <= FEW_RESULTS)) {
      u64 ends = runs.ends;
#pragma unroll
      for (int k = 0; k < FEW_RESULTS && ends; k++, ends &= ends - 1)
        emit(first_result + k, runs.first_keys[k], row_first + __ffsll(ends) - 1);
      continue;
    }
    __syncwarp();
    constexpr int IN_FLIGHT = ITEMS < 16 ? ITEMS : 16;
    const int warp_first = row_first - lane_id() * ITEMS;
    for (int step = 0; step < ITEMS; step += IN_FLIGHT) {
      Key again[IN_FLIGHT];
#pragma unroll
      for (int u = 0; u < IN_FLIGHT; u++)
        again[u] = keys[scan.first() + min(warp_first + (step + u) * WARP + lane_id(), scan.count() - 1)];
#pragma unroll
      for (int u = 0; u < IN_FLIGHT; u++) {
        const u32 index = (step + u) * WARP + lane_id(), owner = index / ITEMS, item = index % ITEMS;
        const u64 ends = __shfl_sync(ALL_LANES, runs.ends, owner), result = __shfl_sync(ALL_LANES, first_result, owner);
        if (ends >> item & 1) emit(result + __popcll(ends & ((1ull << item) - 1)), again[u], warp_first + index);
      }
    }
  }
}
