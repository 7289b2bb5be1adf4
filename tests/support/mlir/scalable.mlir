// Scalable vectors. What it prints does not depend on `vscale`.
func.func @sum(%m: memref<?xi32>) -> i32 {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %zero = arith.constant 0 : i32
  %n = memref.dim %m, %c0 : memref<?xi32>
  %scale = vector.vscale
  %step = arith.muli %scale, %c4 : index
  %zeros = vector.broadcast %zero : i32 to vector<[4]xi32>
  %sums = scf.for %i = %c0 to %n step %step iter_args(%s = %zeros) -> (vector<[4]xi32>) {
    %0 = vector.transfer_read %m[%i], %zero : memref<?xi32>, vector<[4]xi32>
    %1 = arith.addi %s, %0 : vector<[4]xi32>
    scf.yield %1 : vector<[4]xi32>
  }
  %0 = vector.reduction <add>, %sums : vector<[4]xi32> into i32
  return %0 : i32
}

memref.global "private" constant @numbers : memref<11xi32> = dense<[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]>

func.func @main() {
  %m = memref.get_global @numbers : memref<11xi32>
  %0 = memref.cast %m : memref<11xi32> to memref<?xi32>
  %1 = call @sum(%0) : (memref<?xi32>) -> i32
  vector.print %1 : i32
  %fixed = arith.constant dense<[1, 2, 3, 4]> : vector<4xi32>
  %sevens = arith.constant dense<7> : vector<[4]xi32>
  %2 = vector.scalable.insert %fixed, %sevens[0] : vector<4xi32> into vector<[4]xi32>
  %3 = vector.interleave %2, %sevens : vector<[4]xi32> -> vector<[8]xi32>
  %4, %5 = vector.deinterleave %3 : vector<[8]xi32> -> vector<[4]xi32>
  %6 = vector.scalable.extract %4[0] : vector<4xi32> from vector<[4]xi32>
  vector.print %6 : vector<4xi32>
  return
}
