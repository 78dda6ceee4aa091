// The scan that reads its input once.
#include "ops/tree_scan.cuh"

#ifndef EXCLUSIVE
#define EXCLUSIVE 0
#endif

extern "C" __global__ void __launch_bounds__(BLOCK, MIN_BLOCKS)
scan(const Input* input, u64 size, ScanState<Plain>* state, Output* output, u32 lines, u32 line_slots) {
  const InputRows input_rows = {tile_memory + INPUT_OFFSET};
  const OutputRows output_rows = {tile_memory};
  for (TileScan<Plain> scan(state, size, lines, line_slots); scan.take_tile();) {
    input_rows.start_load(input + scan.first(), scan.count(), padding());
    finish_copies();
    __syncwarp();

    RowCursor<Input, PITCH> reader = {input_rows};
    auto read = [&](int item) { return Plain{to_value(reader.read(item))}; };
    const Bounds<Plain> bounds = scan.row_bounds(row_total<ITEMS, 0>(read));

    // An exclusive scan writes each prefix one item late, when that item's input has been read.
    RowCursor<Output, PITCH> writer = {output_rows};
    Plain previous = bounds.before;
    auto write = [&](int item, const Plain& through) {
      writer.write(item, to_output((EXCLUSIVE ? previous : through).value));
      previous = through;
    };
    row_prefixes<ITEMS, 0>(bounds.before, read, write);
    write(ITEMS - 1, bounds.through);
    __syncwarp();
    output_rows.store(output + scan.first(), scan.count());
  }
}
