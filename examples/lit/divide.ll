; RUN: lanefold legalize --target sse2 < %s | FileCheck %s --check-prefix=SSE2
; RUN: lanefold legalize --target rvv %s | FileCheck %s --check-prefix=RVV

; SSE2-LABEL: define <4 x i32> @divide
; SSE2:       [[SAFE:%.*]] = select <4 x i1> {{.*}}, <4 x i32> %b, <4 x i32> splat (i32 1)
; SSE2-NEXT:  sdiv <4 x i32> %a, [[SAFE]]
; SSE2-NOT:   call
; RVV:        call <4 x i32> @llvm.vp.sdiv
define <4 x i32> @divide(<4 x i32> %a, <4 x i32> %b, <4 x i1> %mask) {
  %quotient = call <4 x i32> @llvm.vp.sdiv.v4i32(<4 x i32> %a, <4 x i32> %b, <4 x i1> %mask, i32 4)
  ret <4 x i32> %quotient
}
