// The ops of `arith`, `index`, `math` and `ub` that the generated programs leave out.
func.func @show(%x: f32) {
  vector.print %x : f32
  return
}

func.func @compute(%a: i32, %b: i32, %x: f32, %y: f32, %i: index) {
  %0 = arith.addi %a, %b overflow<nsw> : i32
  %1 = arith.divsi %0, %b exact : i32
  %2 = arith.trunci %1 overflow<nsw> : i32 to i8
  vector.print %2 : i8
  %3 = arith.mulf %x, %y fastmath<nnan,ninf> : f32
  %4 = arith.truncf %3 : f32 to f16
  vector.print %4 : f16
  %5 = arith.truncf %3 : f32 to bf16
  %wide = arith.extf %5 : bf16 to f32
  vector.print %wide : f32
  %6 = math.fpowi %y, %b : f32, i32
  call @show(%6) : (f32) -> ()
  %7 = math.ipowi %a, %b : i32
  vector.print %7 : i32
  %minus = arith.constant -3 : i32
  %8 = math.ipowi %a, %minus : i32
  vector.print %8 : i32
  %9 = math.fpowi %y, %minus : f32, i32
  call @show(%9) : (f32) -> ()
  %s, %c = math.sincos %x : f32
  call @show(%s) : (f32) -> ()
  call @show(%c) : (f32) -> ()
  // MLIR 22 expands this with its bounds swapped, which gives the documented result only above them.
  %10 = math.clampf %6 to [%x, %y] : f32
  call @show(%10) : (f32) -> ()
  %11 = math.fma %x, %y, %x : f32
  call @show(%11) : (f32) -> ()
  %12 = index.constant 3
  %13 = index.sizeof
  %14 = index.add %12, %13
  %15 = index.cmp slt(%i, %14)
  %16 = index.bool.constant true
  %17 = arith.xori %15, %16 : i1
  vector.print %17 : i1
  %18 = index.casts %minus : i32 to index
  %19 = index.castu %minus : i32 to index
  vector.print %18 : index
  vector.print %19 : index
  %poison = ub.poison : i32
  %20 = arith.select %16, %a, %poison : i32
  %21 = builtin.unrealized_conversion_cast %i : index to i64
  vector.print %20 : i32
  vector.print %21 : i64
  %unsigned = arith.constant dense<[0, 200, 255]> : vector<3xui8>
  vector.print %unsigned : vector<3xui8>
  %bytes = arith.constant dense<"0x0100FFFF0300"> : vector<1x3xi16>
  vector.print %bytes : vector<1x3xi16>
  vector.print str "two\0Alines"
  vector.print punctuation <open>
  vector.print %a : i32 punctuation <comma>
  vector.print %b : i32 punctuation <no_punctuation>
  vector.print punctuation <close>
  vector.print
  return
}

func.func @main() {
  %a = arith.constant 12 : i32
  %b = arith.constant 4 : i32
  %x = arith.constant 0.75 : f32
  %y = arith.constant 2.5 : f32
  %i = arith.constant 5 : index
  call @compute(%a, %b, %x, %y, %i) : (i32, i32, f32, f32, index) -> ()
  return
}
