// The ops of `memref` and `llvm`, and the descriptor ABI.
memref.global "private" constant @table : memref<2x3xf32> = dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> {alignment = 64 : i64}
memref.global "private" @counter : memref<index> = dense<40>
memref.global @scratch : memref<4xi32> = uninitialized
memref.global "private" constant @few : memref<2x2xf32> = sparse<[[1, 0]], [9.0]>

func.func private @printMemrefF32(memref<*xf32>)
func.func private @printMemref2dF32(memref<?x?xf32>) attributes {llvm.emit_c_interface}

func.func @forget_rank(%m: memref<?x?xf32, strided<[?, ?], offset: ?>>) -> memref<*xf32> attributes {llvm.emit_c_interface} {
  %0 = memref.cast %m : memref<?x?xf32, strided<[?, ?], offset: ?>> to memref<*xf32>
  return %0 : memref<*xf32>
}

func.func @views(%m: memref<?x?xf32>, %one: index) {
  %t = memref.transpose %m (i, j) -> (j, i) : memref<?x?xf32> to memref<?x?xf32, strided<[1, ?]>>
  %any = memref.cast %t : memref<?x?xf32, strided<[1, ?]>> to memref<?x?xf32, strided<[?, ?], offset: ?>>
  %u = call @forget_rank(%any) : (memref<?x?xf32, strided<[?, ?], offset: ?>>) -> memref<*xf32>
  call @printMemrefF32(%u) : (memref<*xf32>) -> ()
  %rank = memref.rank %u : memref<*xf32>
  %size = memref.dim %u, %one : memref<*xf32>
  %columns = memref.dim %m, %one : memref<?x?xf32>
  vector.print %rank : index
  vector.print %size : index
  %back = memref.cast %u : memref<*xf32> to memref<?x?xf32, strided<[?, ?], offset: ?>>
  %x = memref.load %back[%size, %one] {nontemporal = true} : memref<?x?xf32, strided<[?, ?], offset: ?>>
  vector.print %x : f32
  %column = memref.subview %m[0, %one] [2, 1] [1, 1] : memref<?x?xf32> to memref<2xf32, strided<[?], offset: ?>>
  %0 = memref.cast %column : memref<2xf32, strided<[?], offset: ?>> to memref<*xf32>
  call @printMemrefF32(%0) : (memref<*xf32>) -> ()
  %base, %offset, %length, %stride = memref.extract_strided_metadata %column
    : memref<2xf32, strided<[?], offset: ?>> -> memref<f32>, index, index, index
  vector.print %offset : index
  vector.print %stride : index
  %pair = memref.alloca() : memref<2xf32>
  memref.copy %column, %pair : memref<2xf32, strided<[?], offset: ?>> to memref<2xf32>
  %square = memref.alloca() : memref<3x2xf32>
  %copy = memref.cast %square : memref<3x2xf32> to memref<*xf32>
  memref.copy %u, %copy : memref<*xf32> to memref<*xf32>
  call @printMemrefF32(%copy) : (memref<*xf32>) -> ()
  %1 = memref.cast %pair : memref<2xf32> to memref<*xf32>
  memref.copy %0, %pair : memref<*xf32> to memref<2xf32>
  call @printMemrefF32(%1) : (memref<*xf32>) -> ()
  %flat = memref.collapse_shape %m [[0, 1]] : memref<?x?xf32> into memref<?xf32>
  %tall = memref.expand_shape %flat [[0, 1]] output_shape [%columns, 2] : memref<?xf32> into memref<?x2xf32>
  %2 = memref.cast %tall : memref<?x2xf32> to memref<?x?xf32>
  call @printMemref2dF32(%2) : (memref<?x?xf32>) -> ()
  %odd = memref.reinterpret_cast %base to offset: [%one], sizes: [3], strides: [2] : memref<f32> to memref<3xf32, strided<[2], offset: ?>>
  %3 = memref.cast %odd : memref<3xf32, strided<[2], offset: ?>> to memref<*xf32>
  call @printMemrefF32(%3) : (memref<*xf32>) -> ()
  %shape = memref.alloca() : memref<2xindex>
  %zero = arith.constant 0 : index
  memref.store %one, %shape[%zero] : memref<2xindex>
  memref.store %columns, %shape[%one] : memref<2xindex>
  %row = memref.reshape %flat(%shape) : (memref<?xf32>, memref<2xindex>) -> memref<?x?xf32>
  call @printMemref2dF32(%row) : (memref<?x?xf32>) -> ()
  return
}

func.func @buffers(%one: index) {
  %c4 = arith.constant 4 : index
  %c128 = arith.constant 128 : index
  %x = arith.constant 2.5 : f32
  %small = memref.alloc() {alignment = 128} : memref<2xf32>
  %aligned = memref.assume_alignment %small, 128 : memref<2xf32>
  %address = memref.extract_aligned_pointer_as_index %aligned : memref<2xf32> -> index
  %misalignment = arith.remui %address, %c128 : index
  vector.print %misalignment : index
  memref.store %x, %small[%one] : memref<2xf32>
  %large = memref.realloc %small(%c128) : memref<2xf32> to memref<?xf32>
  %0 = memref.load %large[%one] : memref<?xf32>
  vector.print %0 : f32
  memref.alloca_scope {
    %holder = memref.alloca() : memref<memref<?xf32>>
    memref.store %large, %holder[] : memref<memref<?xf32>>
    %held = memref.load %holder[] : memref<memref<?xf32>>
    memref.dealloc %held : memref<?xf32>
  }
  %bytes = memref.alloc() : memref<64xi8>
  %floats = memref.view %bytes[%c4][%c4] : memref<64xi8> to memref<?xf32>
  memref.store %x, %floats[%one] : memref<?xf32>
  %c11 = arith.constant 11 : index
  %1 = memref.load %bytes[%c11] : memref<64xi8>
  vector.print %1 : i8
  %counter = memref.get_global @counter : memref<index>
  %2 = memref.load %counter[] : memref<index>
  %3 = arith.addi %2, %c4 : index
  memref.store %3, %counter[] : memref<index>
  %4 = memref.load %counter[] : memref<index>
  vector.print %4 : index
  return
}

func.func @pointers() {
  %count = llvm.mlir.constant(4 : i64) : i64
  %two = llvm.mlir.constant(2 : i32) : i32
  %p = llvm.alloca %count x !llvm.struct<(i32, array<2 x i64>)> : (i64) -> !llvm.ptr
  %empty = llvm.mlir.poison : !llvm.struct<(i32, array<2 x i64>)>
  %0 = llvm.insertvalue %count, %empty[1, 1] : !llvm.struct<(i32, array<2 x i64>)>
  %1 = llvm.extractvalue %0[1, 1] : !llvm.struct<(i32, array<2 x i64>)>
  %q = llvm.getelementptr inbounds %p[%two, 1, 1] : (!llvm.ptr, i32) -> !llvm.ptr, !llvm.struct<(i32, array<2 x i64>)>
  llvm.store %1, %q : i64, !llvm.ptr
  %2 = llvm.ptrtoint %q : !llvm.ptr to i64
  %3 = llvm.inttoptr %2 : i64 to !llvm.ptr
  %4 = llvm.load %3 : !llvm.ptr -> i64
  vector.print %4 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %undefined = llvm.mlir.undef : !llvm.struct<(ptr)>
  %5 = llvm.insertvalue %null, %undefined[0] : !llvm.struct<(ptr)>
  %6 = llvm.extractvalue %5[0] : !llvm.struct<(ptr)>
  %7 = llvm.ptrtoint %6 : !llvm.ptr to i64
  vector.print %7 : i64
  return
}

func.func @main() {
  %one = arith.constant 1 : index
  %table = memref.get_global @table : memref<2x3xf32>
  %m = memref.cast %table : memref<2x3xf32> to memref<?x?xf32>
  call @views(%m, %one) : (memref<?x?xf32>, index) -> ()
  %few = memref.get_global @few : memref<2x2xf32>
  %0 = memref.cast %few : memref<2x2xf32> to memref<*xf32>
  call @printMemrefF32(%0) : (memref<*xf32>) -> ()
  call @buffers(%one) : (index) -> ()
  call @pointers() : () -> ()
  return
}
