// Each kernel takes three buffers: `out`, the varying `a` of the benchmark's length, and the constant `b`.

// A transfer under a mask that depends on the data.
func.func @masked_transfer(%out: memref<?xi16>, %a: memref<?xi16>, %b: memref<?xi16>) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %pad = arith.constant 0 : i16
  %zeros = arith.constant dense<0> : vector<16xi16>
  %n = memref.dim %a, %c0 : memref<?xi16>
  scf.for %i = %c0 to %n step %c16 {
    %x = vector.transfer_read %a[%i], %pad : memref<?xi16>, vector<16xi16>
    %on = arith.cmpi sgt, %x, %zeros : vector<16xi16>
    %y = vector.transfer_read %b[%i], %pad, %on {in_bounds = [true]} : memref<?xi16>, vector<16xi16>
    %sum = arith.addi %x, %y : vector<16xi16>
    vector.transfer_write %sum, %out[%i], %on {in_bounds = [true]} : vector<16xi16>, memref<?xi16>
  }
  return
}

// Transfers whose last vector may exceed the buffers.
func.func @bounded_bytes(%out: memref<?xi8>, %a: memref<?xi8>, %b: memref<?xi8>) {
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  %pad = arith.constant 0 : i8
  %n = memref.dim %a, %c0 : memref<?xi8>
  scf.for %i = %c0 to %n step %c32 {
    %x = vector.transfer_read %a[%i], %pad : memref<?xi8>, vector<32xi8>
    %y = vector.transfer_read %b[%i], %pad : memref<?xi8>, vector<32xi8>
    %top = arith.maxsi %x, %y : vector<32xi8>
    vector.transfer_write %top, %out[%i] : vector<32xi8>, memref<?xi8>
  }
  return
}

func.func @bounded_floats(%out: memref<?xf32>, %a: memref<?xf32>, %b: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %pad = arith.constant 0.0 : f32
  %n = memref.dim %a, %c0 : memref<?xf32>
  scf.for %i = %c0 to %n step %c8 {
    %x = vector.transfer_read %a[%i], %pad : memref<?xf32>, vector<8xf32>
    %y = vector.transfer_read %b[%i], %pad : memref<?xf32>, vector<8xf32>
    %product = arith.mulf %x, %y : vector<8xf32>
    vector.transfer_write %product, %out[%i] : vector<8xf32>, memref<?xf32>
  }
  return
}

// Rows of 20 stored entries, as MLIR's sparsifier vectorizes them. An entry's low bits are its column.
func.func @sparse_matrix_vector(%out: memref<?xi32>, %a: memref<?xi32>, %b: memref<?xi32>) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %c20 = arith.constant 20 : index
  %zeros = arith.constant dense<0> : vector<8xi32>
  %low_bits = arith.constant dense<1023> : vector<8xi32>
  %n = memref.dim %a, %c0 : memref<?xi32>
  scf.for %start = %c0 to %n step %c20 {
    %limit = arith.addi %start, %c20 : index
    %end = arith.minui %limit, %n : index
    %sums = scf.for %k = %start to %end step %c8 iter_args(%partial = %zeros) -> (vector<8xi32>) {
      %length = affine.min affine_map<(end, k) -> (8, end - k)>(%end, %k)
      %on = vector.create_mask %length : vector<8xi1>
      %values = vector.maskedload %a[%k], %on, %zeros : memref<?xi32>, vector<8xi1>, vector<8xi32> into vector<8xi32>
      %columns = arith.andi %values, %low_bits : vector<8xi32>
      %x = vector.gather %b[%c0] [%columns], %on, %zeros
        : memref<?xi32>, vector<8xi32>, vector<8xi1>, vector<8xi32> into vector<8xi32>
      %products = arith.muli %values, %x : vector<8xi32>
      %next = arith.addi %partial, %products : vector<8xi32>
      scf.yield %next : vector<8xi32>
    }
    %sum = vector.reduction <add>, %sums : vector<8xi32> into i32
    memref.store %sum, %out[%start] : memref<?xi32>
  }
  return
}

// Each 4x8 tile of `a` times an 8x8 matrix.
func.func @matrix_product(%out: memref<?xi32>, %a: memref<?xi32>, %b: memref<?xi32>) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %pad = arith.constant 0 : i32
  %zeros = arith.constant dense<0> : vector<4x8xi32>
  %n = memref.dim %a, %c0 : memref<?xi32>
  %rows = arith.divui %n, %c8 : index
  %lhs = memref.reinterpret_cast %a to offset: [0], sizes: [%rows, 8], strides: [8, 1] : memref<?xi32> to memref<?x8xi32>
  %rhs = memref.reinterpret_cast %b to offset: [0], sizes: [8, 8], strides: [8, 1] : memref<?xi32> to memref<8x8xi32>
  %result = memref.reinterpret_cast %out to offset: [0], sizes: [%rows, 8], strides: [8, 1] : memref<?xi32> to memref<?x8xi32>
  %y = vector.transfer_read %rhs[%c0, %c0], %pad {in_bounds = [true, true]} : memref<8x8xi32>, vector<8x8xi32>
  scf.for %i = %c0 to %rows step %c4 {
    %x = vector.transfer_read %lhs[%i, %c0], %pad {in_bounds = [true, true]} : memref<?x8xi32>, vector<4x8xi32>
    %z = vector.contract {
      indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
      iterator_types = ["parallel", "parallel", "reduction"]
    } %x, %y, %zeros : vector<4x8xi32>, vector<8x8xi32> into vector<4x8xi32>
    vector.transfer_write %z, %result[%i, %c0] {in_bounds = [true, true]} : vector<4x8xi32>, memref<?x8xi32>
  }
  return
}

func.func @scalar_if_copy(%out: memref<?xi8>, %a: memref<?xi8>, %b: memref<?xi8>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i8
  %n = memref.dim %a, %c0 : memref<?xi8>
  scf.for %i = %c0 to %n step %c1 {
    %x = memref.load %a[%i] : memref<?xi8>
    %is_positive = arith.cmpi sgt, %x, %zero : i8
    scf.if %is_positive {
      %y = memref.load %b[%i] : memref<?xi8>
      memref.store %y, %out[%i] : memref<?xi8>
    }
  }
  return
}

func.func @scalar_if_scale(%out: memref<?xf32>, %a: memref<?xf32>, %b: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %n = memref.dim %a, %c0 : memref<?xf32>
  affine.for %i = 0 to %n {
    %x = affine.load %a[%i] : memref<?xf32>
    %is_positive = arith.cmpf ogt, %x, %zero : f32
    scf.if %is_positive {
      %y = affine.load %b[%i] : memref<?xf32>
      %product = arith.mulf %x, %y : f32
      affine.store %product, %out[%i] : memref<?xf32>
    }
  }
  return
}

func.func @scalar_if_filter(%out: memref<?xi32>, %a: memref<?xi32>, %b: memref<?xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %n = memref.dim %a, %c0 : memref<?xi32>
  %count = scf.for %i = %c0 to %n step %c1 iter_args(%k = %c0) -> (index) {
    %x = memref.load %a[%i] : memref<?xi32>
    %is_positive = arith.cmpi sgt, %x, %zero : i32
    %next = scf.if %is_positive -> (index) {
      memref.store %x, %out[%k] : memref<?xi32>
      %0 = arith.addi %k, %c1 : index
      scf.yield %0 : index
    } else {
      scf.yield %k : index
    }
    scf.yield %next : index
  }
  return
}
