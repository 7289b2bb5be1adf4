// Sets the negative elements of a buffer to zero, and prints it.

func.func @clip(%data: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %size = memref.dim %data, %c0 : memref<?xf32>
  scf.for %i = %c0 to %size step %c1 {
    %x = memref.load %data[%i] : memref<?xf32>
    %is_negative = arith.cmpf olt, %x, %zero : f32
    scf.if %is_negative {
      memref.store %zero, %data[%i] : memref<?xf32>
    }
  }
  return
}

memref.global "private" @samples : memref<4xf32> = dense<[1.5, -2.0, 3.0, -0.5]>

func.func @main() -> i32 {
  %c0 = arith.constant 0 : index
  %samples = memref.get_global @samples : memref<4xf32>
  %data = memref.cast %samples : memref<4xf32> to memref<?xf32>
  call @clip(%data) : (memref<?xf32>) -> ()
  %clipped = vector.load %samples[%c0] : memref<4xf32>, vector<4xf32>
  vector.print %clipped : vector<4xf32>
  %status = arith.constant 0 : i32
  return %status : i32
}
