//! LLVM modules that round-trip exactly.

/// Names, flags, attributes, metadata and instructions that lanefold does not model.
pub const OPAQUE_CONSTRUCTS: &str = r#"
source_filename = "a \22quoted\22 name"
target triple = "x86_64-unknown-linux-gnu"
%pair = type { i32, ptr }
@table = internal constant [2 x i8] c"};", align 1
@counter = global i32 0
declare i32 @printf(ptr, ...)
define dso_local noundef i32 @"odd name"(ptr noalias captures(none) %p, i32 signext %"a b", x86_fp80 %long, ...) #0 {
entry:
  %slot = alloca %pair, align 8
  %field = getelementptr inbounds nuw %pair, ptr %slot, i64 0, i32 1
  store ptr @table, ptr %field, align 8
  %v = load volatile i32, ptr %p, align 4, !annotation !0
  %old = atomicrmw add ptr @counter, i32 %v seq_cst, align 4
  %swap = cmpxchg weak ptr %p, i32 %old, i32 1 acq_rel monotonic, align 4
  %won = extractvalue { i32, i1 } %swap, 1
  fence acquire
  %sum = add nuw nsw i32 %v, %"a b"
  %bits = or disjoint i32 %sum, 1
  %wide = zext nneg i32 %bits to i129
  %less = icmp samesign ult i129 %wide, 340282366920938463463374607431768211455
  %twice = fadd nnan x86_fp80 %long, %long
  %n = tail call i32 (ptr, ...) @printf(ptr nonnull @table, x86_fp80 %twice) [ "tag"(i32 %sum) ]
  call void asm sideeffect "nop $0", "r"(i32 %n)
  br i1 %won, label %yes, label %no, !prof !1
yes:
  br label %no
no:
  %r = phi i32 [ %n, %entry ], [ -1, %yes ]
  ret i32 %r
}
attributes #0 = { nounwind "key"="value" }
!0 = !{!"note"}
!1 = !{!"branch_weights", i32 1, i32 9}
"#;

/// Vectors of each kind of lane, fixed and scalable.
pub const VECTORS: &str = r#"
define <4 x float> @fixed(ptr addrspace(1) %p, <4 x ptr> %ps, <4 x i1> %m, i32 %n, <2 x half> %h, <2 x bfloat> %b) {
  %x = call <4 x float> @llvm.masked.load.v4f32.p1(ptr addrspace(1) align 4 %p, <4 x i1> %m, <4 x float> zeroinitializer)
  %y = call <4 x float> @llvm.vp.gather.v4f32.v4p0(<4 x ptr> %ps, <4 x i1> %m, i32 %n)
  %z = call nnan <4 x float> @llvm.vp.fadd.v4f32(<4 x float> %x, <4 x float> %y, <4 x i1> %m, i32 %n)
  %c = call <4 x i1> @llvm.vp.fcmp.v4f32(<4 x float> %z, <4 x float> %y, metadata !"olt", <4 x i1> %m, i32 %n)
  %s = shufflevector <4 x float> %z, <4 x float> %x, <4 x i32> <i32 7, i32 poison, i32 1, i32 0>
  call void @llvm.masked.scatter.v4f32.v4p0(<4 x float> %s, <4 x ptr> align 4 %ps, <4 x i1> %c)
  %hh = fmul fast <2 x half> %h, <half 0xH3C00, half 0xH7E01>
  %bb = fsub <2 x bfloat> %b, splat (bfloat 0xR3F80)
  ret <4 x float> %s
}
define i64 @scalable(ptr %p, <vscale x 2 x i1> %m, i32 %n) {
  %x = call <vscale x 2 x i64> @llvm.vp.load.nxv2i64.p0(ptr %p, <vscale x 2 x i1> %m, i32 %n)
  %q = call <vscale x 2 x i64> @llvm.vp.udiv.nxv2i64(<vscale x 2 x i64> splat (i64 9), <vscale x 2 x i64> %x, <vscale x 2 x i1> %m, i32 %n)
  call void @llvm.masked.compressstore.nxv2i64(<vscale x 2 x i64> %q, ptr %p, <vscale x 2 x i1> %m)
  %r = call i64 @llvm.vp.reduce.smax.nxv2i64(i64 0, <vscale x 2 x i64> %q, <vscale x 2 x i1> %m, i32 %n)
  ret i64 %r
}
"#;

/// The spelling of the masked intrinsics before LLVM 22.
pub const ALIGN_OPERANDS: &str = "
declare <4 x i16> @llvm.masked.load.v4i16.p0(ptr, i32, <4 x i1>, <4 x i16>)
define <4 x i16> @old(ptr %p, <4 x i1> %m) {
  %x = call <4 x i16> @llvm.masked.load.v4i16.p0(ptr %p, i32 8, <4 x i1> %m, <4 x i16> poison)
  ret <4 x i16> %x
}
";

/// An invoke whose vector result feeds a phi, and a landing pad with a phi.
pub const INVOKE: &str = "
declare <2 x i32> @make()
declare i32 @personality(...)
define <2 x i32> @f(i1 %c, ptr %p, <2 x i1> %m) personality ptr @personality {
entry:
  br i1 %c, label %try, label %join
try:
  %x = call <2 x i32> @llvm.masked.load.v2i32.p0(ptr align 4 %p, <2 x i1> %m, <2 x i32> zeroinitializer)
  %made = invoke <2 x i32> @make() to label %join unwind label %pad
join:
  %r = phi <2 x i32> [ zeroinitializer, %entry ], [ %made, %try ]
  %twice = add <2 x i32> %r, %r
  ret <2 x i32> %twice
pad:
  %saved = phi <2 x i32> [ %x, %try ]
  %thrown = landingpad { ptr, i32 } cleanup
  call void @llvm.masked.store.v2i32.p0(<2 x i32> %saved, ptr align 4 %p, <2 x i1> %m)
  resume { ptr, i32 } %thrown
}
";

/// A switch with three edges to one block.
pub const DUPLICATE_EDGES: &str = "
define i32 @f(i32 %x) {
entry:
  switch i32 %x, label %out [
    i32 1, label %out
    i32 2, label %out
  ]
out:
  %r = phi i32 [ %x, %entry ], [ %x, %entry ], [ %x, %entry ]
  ret i32 %r
}
";

/// Unreachable ops that use their own results.
pub const SELF_REFERENCE: &str = "
define <2 x i32> @f(<2 x i1> %m, i32 %n) {
entry:
  ret <2 x i32> zeroinitializer
dead:
  %a = add i32 %a, 1
  %v = call <2 x i32> @llvm.vp.sdiv.v2i32(<2 x i32> %v, <2 x i32> %w, <2 x i1> %m, i32 %a)
  %w = add <2 x i32> %v, %w
  ret <2 x i32> %w
}
";

/// Debug records before and after the values that they name.
pub const DEBUG: &str = r#"
define i32 @f(i32 %x, i32 %y) !dbg !3 {
  #dbg_value(i32 %product, !5, !DIExpression(), !6)
  %product = mul i32 %x, %y, !dbg !6
  %unused = xor i32 %x, 5, !dbg !6
  #dbg_value(i32 %unused, !5, !DIExpression(), !6)
  %r = add i32 %product, %x, !dbg !6
  ret i32 %r, !dbg !6
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "f.c", directory: "/")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "f", file: !1, type: !4, spFlags: DISPFlagDefinition, unit: !0)
!4 = !DISubroutineType(types: !{})
!5 = !DILocalVariable(name: "v", scope: !3, file: !1)
!6 = !DILocation(line: 1, column: 2, scope: !3)
"#;

/// An alloca after an op that splits the entry block, in a function with a profile.
pub const LATE_ALLOCA: &str = r#"
define void @f(ptr %p, <2 x i1> %m, i32 %n) !prof !0 {
entry:
  call void @llvm.masked.store.v2i32.p0(<2 x i32> splat (i32 7), ptr align 4 %p, <2 x i1> %m)
  %fixed = alloca i64, align 8
  %sized = alloca i8, i32 %n, align 1
  store ptr %fixed, ptr %sized, align 1
  ret void
}
!0 = !{!"function_entry_count", i64 100}
"#;

pub const ALL: [&str; 8] =
    [OPAQUE_CONSTRUCTS, VECTORS, ALIGN_OPERANDS, INVOKE, DUPLICATE_EDGES, SELF_REFERENCE, DEBUG, LATE_ALLOCA];

/// Numbered values and blocks, with block addresses and a use-list order. The writer has to respell this one.
pub const NUMBERED: &str = "
@target = global ptr blockaddress(@f, %5)
define i32 @f(ptr %0, <2 x i1> %1) {
  %3 = call <2 x i32> @llvm.masked.load.v2i32.p0(ptr align 4 %0, <2 x i1> %1, <2 x i32> zeroinitializer)
  %4 = extractelement <2 x i32> %3, i64 1
  indirectbr ptr blockaddress(@f, %5), [label %5]
5:
  %6 = mul i32 %4, %4
  ret i32 %6
  uselistorder i32 %4, { 1, 0 }
}
";
