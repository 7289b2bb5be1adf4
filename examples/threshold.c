#include <stdio.h>

// Scales the samples that lie above a threshold, and counts them.
__attribute__((noinline)) int boost(float *out, const float *in, float threshold, long n) {
  int count = 0;
  for (long i = 0; i < n; i++)
    if (in[i] > threshold) {
      out[i] = in[i] * 2;
      count++;
    }
  return count;
}

int main(void) {
  float in[1003], out[1003] = {0};
  for (int i = 0; i < 1003; i++) in[i] = i * 37 % 101;
  int count = boost(out, in, 50, 1003);
  printf("%d boosted, the last to %g\n", count, out[1001]);
}
