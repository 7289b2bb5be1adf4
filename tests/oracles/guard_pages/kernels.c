// Each kernel accesses at most `n` bytes of `a` and of `b`. The last of those bytes in `b` is the only zero.
#ifndef KERNEL
#define KERNEL(name) long name(unsigned char *a, unsigned char *b, long n)
#endif

KERNEL(find) {
  for (long i = 0; i < 2 * n; i++) if (b[i] == 0) return i;
  return -1;
}

KERNEL(find_backward) {
  for (long i = n - 1; i > -n; i--) if (a[i] == 0) return i;
  return -1;
}

KERNEL(find_unrolled) {
  for (long i = 0; i < 2 * n; i += 4) {
    if (b[i] == 0) return i;
    if (b[i + 1] == 0) return i + 1;
    if (b[i + 2] == 0) return i + 2;
    if (b[i + 3] == 0) return i + 3;
  }
  return -1;
}

KERNEL(scan_to_sentinel) {
  long i = 0;
  while (b[i] > 0) i++;
  return i;
}

KERNEL(compare_strings) {
  unsigned char *start = b;
  while (*b && *b != (*a | 128)) a++, b++;
  return b - start;
}

KERNEL(copy_string) {
  long i = 0;
  for (; i < n && b[i]; i++) a[i] = b[i] - 1;
  return i;
}

KERNEL(all_nonzero) {
  int holds = 1;
  for (long i = 0; i < 2 * n; i++) holds = holds && b[i] != 0;
  return holds;
}

KERNEL(add_columns) {
  for (long x = 0; x < 40; x++)
    for (long y = 0; y < n / 40; y++) a[y * 40 + x] += b[y * 40 + x];
  return 0;
}

KERNEL(subtract_previous) {
  long previous = n - 1;
  for (long i = 0; i < n; i++) a[i] = b[i] - b[previous], previous = i;
  return 0;
}

KERNEL(repeat_twice) {
  for (long i = 0; i < n; i++) a[i] += b[i / 2];
  return 0;
}

// Only the first bin is ever updated.
KERNEL(count_signs) {
  for (long i = 0; i < n; i++) a[n - 1 + (b[i] >> 7)]++;
  return 0;
}
