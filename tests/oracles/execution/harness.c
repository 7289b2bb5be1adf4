// Reads calls from standard input, makes each, and writes back the bytes that it worked on.
// A call is a function's index and the size of its slots, each 32 bits, then the memory, then the slots.
// FUNCTIONS, MEMORY_START and MEMORY_SIZE come from the test.

#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>

typedef void Function(void *slots);
extern Function FUNCTIONS;

int main(void) {
  static Function *const functions[] = {FUNCTIONS};
  static _Alignas(16) char slots[1 << 16];
  enum { PAGE = 4096 };

  // The memory ends where a page that cannot be touched begins.
  char *memory = (char *)MEMORY_START, *page = memory + MEMORY_SIZE - PAGE;
  if (mmap(page, 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != page ||
      mprotect(page, PAGE, PROT_READ | PROT_WRITE)) {
    fputs("cannot map the memory\n", stderr);
    return 1;
  }

  struct { uint32_t function, size; } call;
  while (fread(&call, sizeof call, 1, stdin)) {
    if (call.size > sizeof slots || !fread(memory, MEMORY_SIZE, 1, stdin) ||
        fread(slots, 1, call.size, stdin) != call.size) {
      fputs("a malformed call\n", stderr);
      return 1;
    }
    functions[call.function](slots);
    fwrite(memory, 1, MEMORY_SIZE, stdout);
    fwrite(slots, 1, call.size, stdout);
    // After a crash, the length of the output tells which call it was.
    fflush(stdout);
  }
}
