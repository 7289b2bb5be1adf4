// Runs each vectorized kernel beside its scalar form, on arrays that touch an unmapped page or overlap.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define KERNEL(name) \
  long name(unsigned char *, unsigned char *, long); \
  static long scalar_##name(unsigned char *a, unsigned char *b, long n)
#include "kernels.c"

typedef long Kernel(unsigned char *, unsigned char *, long);
enum { REGION = 1 << 16, MAX_LENGTH = 300 };

static unsigned char *map_between_guards(void) {
  unsigned char *region = (unsigned char *)mmap(0, 3 * REGION, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + REGION;
  mprotect(region, REGION, PROT_READ | PROT_WRITE);
  return region;
}

static long run_kernel(Kernel *kernel, unsigned char *a, unsigned char *b, long n, unsigned char *output) {
  for (long i = 0; i < n; i++) a[i] = 1 + i * 7 % 100;
  for (long i = 0; i < n; i++) b[i] = 1 + i * 11 % 120;
  a[0] = b[n - 1] = 0;
  long result = kernel(a, b, n);
  memcpy(output, a, n);
  return result;
}

static void check_kernel(const char *name, Kernel *scalar, Kernel *vectorized) {
  unsigned char *first = map_between_guards(), *second = map_between_guards(), expected[MAX_LENGTH], actual[MAX_LENGTH];
  for (long n = 1; n <= MAX_LENGTH; n++) {
    unsigned char *middle = second + REGION / 2 - n / 2;
    unsigned char *placements[][2] = {
        {first, second}, {first + REGION - n, second + REGION - n}, {middle + n % 37, middle}, {middle - n % 5, middle}};
    for (int k = 0; k < 4; k++) {
      unsigned char *a = placements[k][0], *b = placements[k][1];
      if (run_kernel(scalar, a, b, n, expected) != run_kernel(vectorized, a, b, n, actual) || memcmp(expected, actual, n))
        printf("%s differs at n = %ld in placement %d\n", name, n, k);
    }
  }
  printf("checked %s\n", name);
}

int main(void) {
#define CHECK(name) check_kernel(#name, scalar_##name, name);
  KERNELS
}
