// The C++ kernels of `cargo bench --bench run`. On random data, about one element in 4,096 ends a search.
#include <algorithm>
#include <cstdint>
#include <functional>
#include <iterator>
#include <numeric>

#define LOOP(name, T) extern "C" void name(T *__restrict out, const T *__restrict a, const T *__restrict b, long n)

LOOP(std_find, int16_t) { out[0] = std::find(a, a + n, b[0]) - a; }
LOOP(std_find_if_reverse, int32_t) {
  std::reverse_iterator first(a + n), last(a);
  out[0] = std::find_if(first, last, [](int32_t x) { return x >= 0x5F5F0000; }) - first;
}
LOOP(std_mismatch, int16_t) { out[0] = std::mismatch(a, a + n, b, std::not_equal_to()).first - a; }
LOOP(std_count, int16_t) { out[0] = std::count(a, a + n, b[0]); }
LOOP(std_accumulate, uint32_t) { out[0] = std::accumulate(a, a + n, 0u); }
LOOP(std_min_element, int32_t) { out[0] = std::min_element(a, a + n) - a; }
LOOP(std_transform, float) { std::transform(a, a + n, b, out, [](float x, float y) { return 3 * x + y; }); }
LOOP(std_copy_if, int32_t) { std::copy_if(a, a + n, out, [](int32_t x) { return x > 0; }); }
