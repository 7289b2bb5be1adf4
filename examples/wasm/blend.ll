target triple = "wasm32-unknown-unknown"

define <32 x i8> @blend(<32 x i8> %a, <32 x i8> %b) {
  %either = or <32 x i8> %a, %b
  %different = xor <32 x i8> %a, %b
  %half = lshr <32 x i8> %different, splat (i8 1)
  %average = sub <32 x i8> %either, %half
  ret <32 x i8> %average
}

define i1 @has_nonzero(<4 x i32> %a) {
  %nonzero = icmp ne <4 x i32> %a, zeroinitializer
  %any = call i1 @llvm.vector.reduce.or.v4i1(<4 x i1> %nonzero)
  ret i1 %any
}
