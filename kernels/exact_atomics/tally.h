// The start of a shadow, which the host reads after a launch.
#pragma once

enum Failure : unsigned { OUT_OF_ROOM = 1, NOT_IN_GLOBAL_MEMORY = 2 };

struct Tally {
  unsigned claimed_tiles, failures;
};
