// Generic in the shapes of its arguments.
toy.func private @scale_transposed(%a: tensor<*xf64>, %b: tensor<*xf64>) -> tensor<*xf64> {
  %0 = toy.transpose(%a : tensor<*xf64>) to tensor<*xf64>
  %1 = toy.transpose(%b : tensor<*xf64>) to tensor<*xf64>
  %2 = toy.mul %0, %1 : tensor<*xf64>
  toy.return %2 : tensor<*xf64>
}

toy.func @main() {
  %a = toy.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf64>
  %flat = toy.constant dense<[0.5, 1.0, 1.5, 2.0, 2.5, 3.0]> : tensor<6xf64>
  %b = toy.reshape(%flat : tensor<6xf64>) to tensor<2x3xf64>
  %c = toy.generic_call @scale_transposed(%a, %b) : (tensor<2x3xf64>, tensor<2x3xf64>) -> tensor<*xf64>
  toy.print %c : tensor<*xf64>
  %d = toy.transpose(%a : tensor<2x3xf64>) to tensor<*xf64>
  %e = toy.generic_call @scale_transposed(%d, %c) : (tensor<*xf64>, tensor<*xf64>) -> tensor<*xf64>
  %f = toy.add %e, %b : (tensor<*xf64>, tensor<2x3xf64>) -> tensor<*xf64>
  toy.print %f : tensor<*xf64>
  toy.return
}
