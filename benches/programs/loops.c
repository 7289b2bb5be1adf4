// The loops of `cargo bench --bench run`. About half of the elements of `a` are positive, and all those of `b`.
#include <stdint.h>

#define LOOP(name, T) void name(T *restrict out, const T *restrict a, const T *restrict b, long n)
#define EACH for (long i = 0; i < n; i++)

LOOP(if_copy_bytes, int8_t) { EACH if (a[i] > 0) out[i] = b[i]; }
LOOP(if_scale_floats, float) { EACH if (a[i] > 0) out[i] = a[i] * 0.5f + b[i]; }
LOOP(if_add_longs, int64_t) { EACH if (a[i] > 0) out[i] += b[i] >> 20; }
LOOP(if_sum_shorts, int16_t) { int sum = 0; EACH if (a[i] > 0) sum += b[i]; out[0] = sum; }
LOOP(if_divide, int32_t) { EACH out[i] = a[i] > 0 ? b[i] / (a[i] >> 20) : 0; }
LOOP(if_three_ways, int32_t) { EACH if (a[i] > 0) out[i] = b[i]; else if (a[i] & 1) out[i] -= 3; }
LOOP(if_filter, int32_t) { long count = 0; EACH if (a[i] > 0) out[count++] = a[i]; }
LOOP(if_expand, int32_t) { EACH if (a[i] > 0) out[i] = *b++; }
LOOP(if_last, int32_t) { int32_t last = 0; EACH if (a[i] > 0) last = a[i] ^ (int32_t)i; out[0] = last; }
LOOP(if_argmax, float) { float most = 0; long at = 0; EACH if (a[i] > most) most = a[i], at = i; out[0] = at; }
LOOP(hash, uint32_t) { uint32_t hash = 5381; EACH hash = hash * 33 + a[i]; out[0] = hash; }
LOOP(prefix_sum, uint16_t) { uint16_t sum = 0; EACH out[i] = sum += a[i]; }
LOOP(histogram, uint8_t) { EACH out[a[i]]++; }
LOOP(saxpy, float) { EACH out[i] = 3 * a[i] + b[i]; }
LOOP(dot_bytes, int8_t) { int sum = 0; EACH sum += a[i] * b[i]; out[0] = sum; }
LOOP(stereo, int16_t) { EACH out[2 * i] = a[i], out[2 * i + 1] = b[i]; }
LOOP(lookup, uint32_t) { EACH out[i] = b[a[i] & 255]; }

// `benches/compile.rs` times only the 17 loops above.
#ifndef BASIC_LOOPS_ONLY
LOOP(idiom_unrolled_sum, uint32_t) {
  uint32_t sum = 0;
  for (long i = 0; i + 3 < n; i += 4) sum += a[i] + a[i + 1] + a[i + 2] + a[i + 3];
  out[0] = sum;
}
LOOP(idiom_saturating_sum, uint16_t) {
  uint16_t sum = 0;
  EACH sum = __builtin_elementwise_add_sat(sum, (uint16_t)(a[i] >> 9));
  out[0] = sum;
}
LOOP(idiom_four_bins, uint32_t) { EACH out[a[i] & 3]++; }

// The inner trip counts depend on `n`, so that clang cannot unroll the inner loops completely.
LOOP(nest_fir, float) {
  EACH { float sum = 0; for (long tap = 0; tap < 4 + n / 64; tap++) sum += a[i + tap] * b[tap]; out[i] = sum; }
}
LOOP(nest_column_sums, float) {
  EACH { float sum = 0; for (long row = 0; row < 4 + n / 256; row++) sum += b[row * n + i]; out[i] = sum; }
}
LOOP(nest_horner, uint32_t) {
  EACH { uint32_t sum = 0; for (long term = 0; term < 4 + n / 128; term++) sum = sum * a[i] + b[term]; out[i] = sum; }
}

// On random data, about one element in 4,096 ends a search of `a`.
LOOP(search_equal, int16_t) { long i = 0; while (i < n && a[i] != b[0]) i++; out[0] = i; }
LOOP(search_above, int32_t) { long i = 0; while (i < n && a[i] < 0x5F5F0000) i++; out[0] = i; }
LOOP(search_two_arrays, int16_t) { long i = 0; while (i < n && a[i] != b[i]) i++; out[0] = i; }

__attribute__((noinline)) static long find_index(const int32_t *values, long count, int32_t key) {
  long i = 0;
  while (i < count && values[i] != key) i++;
  return i;
}
// Each call exits in its second iteration, so this measures the setup cost of a vectorized search.
LOOP(search_second_element, int32_t) { EACH out[i] = find_index(a + i, n, a[i + 1]); }
#endif
