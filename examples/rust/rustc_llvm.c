// Verifies LLVM IR with the LLVM that rustc comes with, which has no commands of its own.
// `rustc_llvm IN.ll OUT` writes it as text if OUT ends in `.ll`, as bitcode if OUT ends in `.bc`, and otherwise
// compiles it to an x86-64 object file.

#include <stdio.h>
#include <string.h>

// The parts of LLVM's C interface that are used here. rustc ships no header.
typedef void *Ref;
Ref LLVMContextCreate(void);
int LLVMCreateMemoryBufferWithContentsOfFile(const char *path, Ref *buffer, char **error);
int LLVMParseIRInContext2(Ref context, Ref buffer, Ref *module, char **error);
int LLVMVerifyModule(Ref module, int action, char **error);
int LLVMPrintModuleToFile(Ref module, const char *path, char **error);
int LLVMWriteBitcodeToFile(Ref module, const char *path);
void LLVMInitializeX86TargetInfo(void), LLVMInitializeX86Target(void), LLVMInitializeX86TargetMC(void);
void LLVMInitializeX86AsmPrinter(void), LLVMInitializeX86AsmParser(void);
const char *LLVMGetTarget(Ref module);
int LLVMGetTargetFromTriple(const char *triple, Ref *target, char **error);
Ref LLVMCreateTargetMachine(Ref target, const char *triple, const char *cpu, const char *features, int level,
                            int relocation, int code_model);
int LLVMTargetMachineEmitToFile(Ref machine, Ref module, const char *path, int kind, char **error);
enum { RETURN_STATUS = 2, LEVEL_LESS = 1, RELOCATION_PIC = 2, CODE_MODEL_DEFAULT = 0, OBJECT_FILE = 1 };

static int compile(Ref module, const char *path, char **error) {
  LLVMInitializeX86TargetInfo(), LLVMInitializeX86Target(), LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter(), LLVMInitializeX86AsmParser();
  const char *triple = LLVMGetTarget(module);
  Ref target;
  if (LLVMGetTargetFromTriple(triple, &target, error)) return 1;
  Ref machine = LLVMCreateTargetMachine(target, triple, "x86-64", "", LEVEL_LESS, RELOCATION_PIC, CODE_MODEL_DEFAULT);
  return LLVMTargetMachineEmitToFile(machine, module, path, OBJECT_FILE, error);
}

static int write_output(Ref module, const char *path, char **error) {
  const char *extension = strrchr(path, '.');
  if (extension && !strcmp(extension, ".ll")) return LLVMPrintModuleToFile(module, path, error);
  if (!extension || strcmp(extension, ".bc")) return compile(module, path, error);
  *error = "cannot write the bitcode file OUT";
  return LLVMWriteBitcodeToFile(module, path);
}

int main(int count, char **arguments) {
  if (count != 3) return fputs("usage: rustc_llvm IN.ll OUT\n", stderr), 2;
  Ref buffer, module;
  char *error;
  int failed = LLVMCreateMemoryBufferWithContentsOfFile(arguments[1], &buffer, &error) ||
               LLVMParseIRInContext2(LLVMContextCreate(), buffer, &module, &error) ||
               LLVMVerifyModule(module, RETURN_STATUS, &error) ||
               write_output(module, arguments[2], &error);
  if (failed) fprintf(stderr, "%s\n", error);
  return failed;
}
