// The ops of `vector` on memory, under masks and with dynamic positions.
memref.global "private" @grid : memref<3x5xi32> = dense<[[1, 2, 3, 4, 5], [6, 7, 8, 9, 10], [11, 12, 13, 14, 15]]>

func.func @show(%m: memref<3x5xi32>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i32
  %first = vector.load %m[%c0, %c0] : memref<3x5xi32>, vector<5xi32>
  vector.print %first : vector<5xi32>
  %all = vector.transfer_read %m[%c0, %c0], %zero {in_bounds = [true, true]} : memref<3x5xi32>, vector<3x5xi32>
  vector.print %all : vector<3x5xi32>
  return
}

func.func @accesses(%m: memref<3x5xi32>, %one: index, %two: index) {
  %pad = arith.constant -1 : i32
  %others = arith.constant dense<-7> : vector<4xi32>
  %on = arith.constant dense<[true, false, true, true]> : vector<4xi1>
  %offsets = arith.constant dense<[3, 0, 1, 2]> : vector<4xi32>
  %0 = vector.maskedload %m[%one, %one], %on, %others : memref<3x5xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
  %1 = vector.expandload %m[%one, %one], %on, %others : memref<3x5xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
  %2 = vector.gather %m[%two, %one] [%offsets], %on, %others
    : memref<3x5xi32>, vector<4xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
  vector.print %0 : vector<4xi32>
  vector.print %1 : vector<4xi32>
  vector.print %2 : vector<4xi32>
  %3 = vector.transfer_read %m[%two, %two], %pad : memref<3x5xi32>, vector<2x4xi32>
  vector.print %3 : vector<2x4xi32>
  %prefix = vector.create_mask %one, %two : vector<2x4xi1>
  %4 = vector.transfer_read %m[%one, %two], %pad, %prefix {permutation_map = affine_map<(i, j) -> (j, i)>}
    : memref<3x5xi32>, vector<4x2xi32>
  vector.print %4 : vector<4x2xi32>
  %5 = vector.mask %on { vector.transfer_read %m[%one, %two], %pad : memref<3x5xi32>, vector<4xi32> } : vector<4xi1> -> vector<4xi32>
  vector.print %5 : vector<4xi32>
  %6 = vector.transfer_read %m[%one, %two], %pad {in_bounds = [false, true], permutation_map = affine_map<(i, j) -> (i, 0)>}
    : memref<3x5xi32>, vector<3x2xi32>
  vector.print %6 : vector<3x2xi32>
  %some = vector.constant_mask [3] : vector<4xi1>
  %7 = vector.mask %some {
    vector.gather %m[%two, %one] [%offsets], %on, %others : memref<3x5xi32>, vector<4xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
  } : vector<4xi1> -> vector<4xi32>
  %first = vector.extract %7[0] : i32 from vector<4xi32>
  vector.print %first : i32
  vector.store %0, %m[%one, %one] : memref<3x5xi32>, vector<4xi32>
  vector.maskedstore %m[%two, %one], %on, %1 : memref<3x5xi32>, vector<4xi1>, vector<4xi32>
  call @show(%m) : (memref<3x5xi32>) -> ()
  vector.compressstore %m[%one, %one], %on, %2 : memref<3x5xi32>, vector<4xi1>, vector<4xi32>
  vector.scatter %m[%two, %one] [%offsets], %on, %0 : memref<3x5xi32>, vector<4xi32>, vector<4xi1>, vector<4xi32>
  call @show(%m) : (memref<3x5xi32>) -> ()
  vector.transfer_write %4, %m[%one, %two] {permutation_map = affine_map<(i, j) -> (j, i)>} : vector<4x2xi32>, memref<3x5xi32>
  vector.mask %on { vector.transfer_write %offsets, %m[%two, %two] : vector<4xi32>, memref<3x5xi32> } : vector<4xi1>
  call @show(%m) : (memref<3x5xi32>) -> ()
  %square = memref.alloca() : memref<2x4xi32>
  %whole = vector.type_cast %square : memref<2x4xi32> to memref<vector<2x4xi32>>
  memref.store %3, %whole[] : memref<vector<2x4xi32>>
  %8 = memref.load %square[%one, %two] : memref<2x4xi32>
  vector.print %8 : i32
  return
}

func.func @masks(%a: vector<2x4xf32>, %one: index, %two: index) {
  %row = vector.extract %a[1] : vector<4xf32> from vector<2x4xf32>
  %x = vector.extract %a[0, %two] : f32 from vector<2x4xf32>
  %b = vector.insert %x, %a [1, %one] : f32 into vector<2x4xf32>
  vector.print %b : vector<2x4xf32>
  %lanes = vector.create_mask %two : vector<4xi1>
  %0 = vector.mask %lanes { vector.reduction <maximumf>, %row : vector<4xf32> into f32 } : vector<4xi1> -> f32
  vector.print %0 : f32
  %both = vector.create_mask %one, %two : vector<2x4xi1>
  %1 = vector.mask %both { vector.multi_reduction <mul>, %a, %row [0] : vector<2x4xf32> to vector<4xf32> } : vector<2x4xi1> -> vector<4xf32>
  vector.print %1 : vector<4xf32>
  %pair = vector.from_elements %x, %0 : vector<2xf32>
  %2 = vector.mask %both { vector.outerproduct %pair, %row, %a : vector<2xf32>, vector<4xf32> } : vector<2x4xi1> -> vector<2x4xf32>
  vector.print %2 : vector<2x4xf32>
  %3 = vector.mask %both {
    vector.contract {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"], kind = #vector.kind<add>} %a, %row, %pair : vector<2x4xf32>, vector<4xf32> into vector<2xf32>
  } : vector<2x4xi1> -> vector<2xf32>
  %4:2 = vector.to_elements %3 : vector<2xf32>
  vector.print %4#0 : f32
  vector.print %4#1 : f32
  %5 = vector.step : vector<3xindex>
  vector.print %5 : vector<3xindex>
  return
}

func.func @main() {
  %one = arith.constant 1 : index
  %two = arith.constant 2 : index
  %m = memref.get_global @grid : memref<3x5xi32>
  call @accesses(%m, %one, %two) : (memref<3x5xi32>, index, index) -> ()
  %a = arith.constant dense<[[1.0, -2.0, 3.0, 4.0], [5.0, 6.0, 17.0, 8.0]]> : vector<2x4xf32>
  call @masks(%a, %one, %two) : (vector<2x4xf32>, index, index) -> ()
  return
}
