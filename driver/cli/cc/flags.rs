//! The allowlist of `clang -cc1` flags.
//!
//! A flag belongs here only if its effect survives in the IR or is applied by the back end alone, and is not
//! applied twice when both jobs get it. That excludes instrumentation, embedded objects, plugins, reports on the
//! passes, and whatever prints.

use std::collections::HashMap;
use std::sync::LazyLock;

/// Which of the two jobs gets a flag, and what its value means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Both jobs get it.
    Shared,
    /// Only the job that reads the source gets it.
    Frontend,
    /// Like `Frontend`, and its value is a file that is read.
    Input,
    /// It selects the format of the machine code.
    Action,
    /// Its value is a file that the job that reads the source writes.
    FrontendOutput,
    /// Its value is a file that the back end writes.
    BackendOutput,
}

/// Each row has a role, a number of separate values, and flags. A final `*` matches any suffix.
const ALLOWLIST: &[(Role, usize, &str)] = &[
    (Role::Action, 0, "-emit-obj -S"),
    (Role::FrontendOutput, 1, "-dependency-file -serialize-diagnostic-file"),
    (Role::BackendOutput, 1, "-o -split-dwarf-output -stack-usage-file"),
    (Role::Input, 1, "-include -imacros -include-pch -ivfsoverlay"),
    // The IR has no diagnostic pragmas, so the back end gets no warning flags: see `compile.rs`.
    (Role::Frontend, 0, "-W* -w -pedantic -pedantic-errors"),
    // Textual IR needs value names, and lanefold's output must be verified.
    (Role::Frontend, 0, "-discard-value-names -disable-llvm-verifier"),
    // The preprocessor.
    (Role::Frontend, 1, "-D -U -MT"),
    (
        Role::Frontend,
        0,
        "-MP -MV -sys-header-deps -module-file-deps -undef -static-define -fdefine-target-os-macros
         -fmacro-prefix-map=* -ffile-reproducible -fno-file-reproducible -fno-pch-timestamp -fno-validate-pch
         -fmodule-file=* -fprebuilt-module-path=* -fbuiltin-headers-in-system-modules --embed-dir=*
         -finput-charset=* -fexec-charset=* -ftrigraphs -fno-trigraphs -fdollars-in-identifiers
         -fno-dollars-in-identifiers",
    ),
    // Search paths, which also serve `.include` in inline assembly.
    (
        Role::Shared,
        1,
        "-I -F -isystem -iquote -idirafter -isysroot -iprefix -iwithprefix -iwithprefixbefore -iwithsysroot
         -iframework -c-isystem -cxx-isystem -objc-isystem -objcxx-isystem -internal-isystem
         -internal-externc-isystem -internal-iframework -resource-dir -source-date-epoch",
    ),
    (Role::Shared, 0, "-I* -F* -nostdsysteminc -nostdinc++ -nobuiltininc -stdlib=*"),
    // The format of diagnostics.
    (
        Role::Shared,
        1,
        "-ferror-limit -ftabstop -fdiagnostics-show-category -fmacro-backtrace-limit -ftemplate-backtrace-limit",
    ),
    (
        Role::Shared,
        0,
        "-fcolor-diagnostics -fansi-escape-codes -fmessage-length=* -fno-caret-diagnostics -fno-show-column
         -fno-show-source-location -fno-spell-checking -fno-diagnostics-* -fdiagnostics-absolute-paths
         -fdiagnostics-show-note-include-stack -fdiagnostics-show-template-tree -fdiagnostics-parseable-fixits
         -fdiagnostics-print-source-range-info -fno-elide-type -fmacro-backtrace-limit=*
         -ftemplate-backtrace-limit=* -fconstexpr-backtrace-limit=* -fcaret-diagnostics-max-lines=*
         -fshow-overloads=* -fwarn-stack-size=*",
    ),
    // The language.
    (
        Role::Shared,
        0,
        "-std=* -fgnuc-version=* -fskip-odr-check-in-gmf -fdeprecated-macro -fno-deprecated-macro -fexceptions
         -fcxx-exceptions -fignore-exceptions -fno-rtti -fno-rtti-data -fno-threadsafe-statics -fcoroutines
         -fcoro-aligned-allocation -fchar8_t -fno-char8_t -fsized-deallocation -fno-sized-deallocation
         -faligned-allocation -fno-aligned-allocation -faligned-alloc-unavailable -fno-use-cxa-atexit
         -fregister-global-dtors-with-atexit -fno-elide-constructors -fno-access-control -fno-operator-names
         -fno-implicit-modules -fno-cxx-modules -fcheck-new -fno-assume-sane-operator-new -fstrict-enums
         -ftemplate-depth=* -fconstexpr-depth=* -fconstexpr-steps=* -fbracket-depth=* -fexperimental-library
         -fgnu-keywords -fno-gnu-keywords -fgnu89-inline -fno-signed-char -fshort-enums -fwchar-type=*
         -fsigned-wchar -fno-signed-wchar -fpack-struct=* -fmax-type-align=* -fconst-strings -ffreestanding
         -fno-builtin -fno-builtin-* -fwrapv -fwrapv-pointer -ftrapv -relaxed-aliasing -no-struct-path-tbaa
         -no-pointer-tbaa -pointer-tbaa -fno-delete-null-pointer-checks -fstrict-flex-arrays=* -ffinite-loops
         -fno-finite-loops -fno-strict-return -flax-vector-conversions=* -fclang-abi-compat=*
         -pthread -fopenmp -fopenmp-simd -fopenmp-version=* -fblocks -fblocks-runtime-optional -fms-extensions
         -fms-compatibility -fms-compatibility-version=* -fms-volatile -mms-bitfields -fms-layout-compatibility=*
         -fdeclspec -fdelayed-template-parsing -fobjc-runtime=* -fobjc-dispatch-method=* -fobjc-exceptions
         -fcompatibility-qualified-id-block-type-checking -fencode-extended-block-signature",
    ),
    // Floating point.
    (
        Role::Shared,
        0,
        "-fmath-errno -ffast-math -ffinite-math-only -funsafe-math-optimizations -fapprox-func -fno-signed-zeros
         -freciprocal-math -mreassociate -menable-no-infs -menable-no-nans -ffp-contract=* -frounding-math
         -fno-rounding-math -ffp-exception-behavior=* -fdenormal-fp-math=* -fdenormal-fp-math-f32=*
         -complex-range=* -fcomplex-arithmetic=* -fcx-limited-range -fno-cx-limited-range -fcx-fortran-rules
         -ffloat16-excess-precision=* -fbfloat16-excess-precision=* -fprotect-parens -fveclib=* -mrecip=*",
    ),
    // The optimizer.
    (
        Role::Shared,
        0,
        "-O -O1 -O2 -O3 -Os -Oz -Og -Ofast -vectorize-loops -vectorize-slp -funroll-loops -fno-unroll-loops
         -fno-inline -finline-functions -fno-inline-functions -finline-hint-functions -fmerge-all-constants
         -fno-optimize-sibling-calls -fno-jump-tables -mconstructor-aliases",
    ),
    // The target.
    (Role::Shared, 1, "-triple -target-cpu -tune-cpu -target-feature -target-abi -mfloat-abi -mfpmath -meabi"),
    (Role::Shared, 1, "-mrelocation-model -pic-level -target-linker-version -msmall-data-limit -mregparm"),
    (
        Role::Shared,
        0,
        "-pic-is-pie -target-sdk-version=* -mcmodel=* -mlarge-data-threshold=* -mframe-pointer=* -msoft-float
         -no-implicit-float -mprefer-vector-width=* -mvscale-min=* -mvscale-max=* -disable-red-zone -mstackrealign
         -mstack-alignment=* -funwind-tables=* -exception-model=* -enable-tlsdesc -ftls-model=* -femulated-tls
         -fno-plt -fsemantic-interposition -fhalf-no-semantic-interposition -fdirect-access-external-data
         -fno-direct-access-external-data -inline-asm=* -mlong-double-64 -mlong-double-80 -mlong-double-128",
    ),
    // Hardening.
    (Role::Shared, 1, "-stack-protector -stack-protector-buffer-size"),
    (
        Role::Shared,
        0,
        "-fstack-clash-protection -fcf-protection=* -ftrivial-auto-var-init=* -fzero-call-used-regs=*
         -mbranch-target-enforce -mguarded-control-stack -msign-return-address=* -msign-return-address-key=*
         -mstack-protector-guard*",
    ),
    // The object file.
    (Role::Shared, 1, "-main-file-name -dumpdir -record-command-line -function-alignment"),
    (
        Role::Shared,
        0,
        "-ffunction-sections -fdata-sections -fno-unique-section-names -fcommon -fno-zero-initialized-in-bss
         -fvisibility=* -ftype-visibility=* -fvisibility-inlines-hidden -fvisibility-inlines-hidden-static-local-var
         -faddrsig -fno-use-init-array -fstack-size-section -fpatchable-function-entry=* -falign-loops=*
         -fpatchable-function-entry-offset=* -Qn -Qy -fno-verbose-asm -no-integrated-as -mnoexecstack -mrelax-all
         -mrelax-relocations=* -massembler-fatal-warnings -massembler-no-warn -mincremental-linker-compatible
         -fbinutils-version=* -disable-free -clear-ast-before-backend",
    ),
    // Debug information.
    (Role::Shared, 1, "-split-dwarf-file -dwarf-debug-flags"),
    (
        Role::Shared,
        0,
        "-debug-info-kind=* -debug-info-macro -dwarf-version=* -debugger-tuning=* -gdwarf64 -gstrict-dwarf
         -gkey-instructions -gno-column-info -ggnu-pubnames -gpubnames -gsimple-template-names=* -gcodeview
         -gcodeview-ghash -gno-codeview-command-line -object-file-name=* -fsplit-dwarf-inlining -fdwarf2-cfi-asm
         -fno-dwarf-directory-asm -fdebug-compilation-dir=* -fdebug-prefix-map=* -fcoverage-compilation-dir=*
         -fcoverage-prefix-map=* --compress-debug-sections=*",
    ),
];

/// The starts of the allowed values of `-mllvm`. The driver adds these itself.
const LLVM_OPTION_PREFIXES: &[&str] =
    &["-x86-asm-syntax=", "-generate-arange-section", "-generate-type-units", "-treat-scalable-fixed-error-as-warning"];

/// The role of `flag` and its number of separate values, if it is allowed before the argument `next`.
pub fn classify_flag(flag: &str, next: &str) -> Option<(Role, usize)> {
    static PATTERNS: LazyLock<HashMap<&str, (Role, usize)>> = LazyLock::new(|| {
        let rows = ALLOWLIST.iter().flat_map(|&(role, value_count, patterns)| {
            patterns.split_whitespace().map(move |pattern| (pattern, (role, value_count)))
        });
        rows.collect()
    });
    if flag == "-mllvm" {
        return LLVM_OPTION_PREFIXES.iter().any(|prefix| next.starts_with(prefix)).then_some((Role::Shared, 1));
    }
    let matches_flag = |pattern: &str| pattern.strip_suffix('*').is_some_and(|prefix| flag.starts_with(prefix));
    let find_by_prefix = || PATTERNS.iter().find(|(pattern, _)| matches_flag(pattern)).map(|(_, entry)| entry);
    PATTERNS.get(flag).or_else(find_by_prefix).copied()
}
