// timer THEIRS.so OURS.so FUNCTION PERCENT COUNT prints the nanoseconds that each takes for one of COUNT elements, of
// which PERCENT are positive. It fails if their results differ.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// Each call reads another window, so that a branch predictor cannot learn the data.
enum { WINDOW = 1 << 13, WINDOWS = 64, SLACK = 1 << 14, ROUNDS = 200 };
static _Alignas(64) unsigned char a[WINDOW * WINDOWS + SLACK], b[2 * SLACK], out[2][2 * SLACK];

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv) {
  long percent = atol(argv[4]), count = atol(argv[5]);
  double best[2] = {1e18, 1e18};
  // Such bytes make ordinary numbers of every type, floats included.
  for (size_t i = 0; i < sizeof b; i++) b[i] = 0x40 | random() % 32;
  for (int round = 0; round < ROUNDS; round++) {
    for (size_t i = 0; round % 20 == 0 && i < sizeof a; i++) a[i] = (random() % 100 < percent ? 0x40 : 0xC0) | random() % 32;
    for (int turn = 0; turn < 2; turn++) {
      // The order alternates, because the second function finds the data in the cache.
      int side = (round + turn) % 2;
      void (*function)(void *, void *, void *, long) = dlsym(dlopen(argv[1 + side], RTLD_NOW), argv[3]);
      double start = now();
      for (int window = 0; window < WINDOWS; window++) function(out[side], a + window * WINDOW + round % 20 * 64, b, count);
      double time = (now() - start) / WINDOWS / count;
      best[side] = time < best[side] ? time : best[side];
    }
    if (memcmp(out[0], out[1], sizeof out[0])) return fprintf(stderr, "the results of %s differ\n", argv[3]), 1;
  }
  printf("%g %g", best[0], best[1]);
}
