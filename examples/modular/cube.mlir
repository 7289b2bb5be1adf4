func.func private @square(%x: !modular.int<65521>) -> !modular.int<65521> {
  %0 = modular.mul %x, %x : !modular.int<65521>
  func.return %0 : !modular.int<65521>
}

// Returns n^3 + n modulo 65521.
func.func @cube_plus(%n: i32) -> i32 {
  %x = modular.from_int %n : !modular.int<65521>
  %square = func.call @square(%x) : (!modular.int<65521>) -> !modular.int<65521>
  %cube = modular.mul %square, %x : !modular.int<65521>
  %sum = modular.add %cube, %x : !modular.int<65521>
  %result = modular.to_int %sum : !modular.int<65521>
  func.return %result : i32
}
