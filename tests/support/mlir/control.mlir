// The ops of `scf`, `cf`, `affine` and `func`.
func.func @twice(%x: index) -> index {
  %0 = arith.addi %x, %x : index
  return %0 : index
}

func.func @classify(%x: i32, %i: index) -> index {
  %c0 = arith.constant 0 : i32
  %positive = arith.cmpi sge, %x, %c0 : i32
  cf.assert %positive, "negative"
  cf.switch %x : i32, [default: ^other, 1: ^exit(%i : index), 5: ^doubled]
^doubled:
  %f = func.constant @twice : (index) -> index
  %0 = func.call_indirect %f(%i) : (index) -> index
  cf.br ^exit(%0 : index)
^other:
  %zero = arith.cmpi eq, %x, %c0 : i32
  %c7 = arith.constant 7 : index
  cf.cond_br %zero, ^exit(%c7 : index), ^doubled
^exit(%r: index):
  return %r : index
}

func.func @structured(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %low = arith.constant -3 : index
  %sum, %product = scf.for %i = %low to %n step %c2 iter_args(%s = %c0, %p = %c1) -> (index, index) {
    %0 = arith.addi %s, %i : index
    %1 = arith.muli %p, %c2 : index
    scf.yield %0, %1 : index, index
  } {"a note" = 1 : i32}
  vector.print %sum : index
  vector.print %product : index
  %b1 = arith.constant 100 : i8
  %b2 = arith.constant -106 : i8
  %b3 = arith.constant 20 : i8
  scf.for unsigned %i = %b1 to %b2 step %b3 : i8 {
    vector.print %i : i8
  }
  %steps:2 = scf.while (%x = %n, %k = %c0) : (index, index) -> (index, index) {
    %more = arith.cmpi ugt, %x, %c1 : index
    scf.condition(%more) %k, %x : index, index
  } do {
  ^bb0(%k: index, %x: index):
    %0 = arith.divui %x, %c2 : index
    %1 = arith.addi %k, %c1 : index
    scf.yield %0, %1 : index, index
  }
  vector.print %steps#0 : index
  scf.for %i = %c0 to %n step %c1 {
    %chosen = scf.index_switch %i -> index
    case 2 { scf.yield %sum : index }
    case 0 { scf.yield %product : index }
    default { scf.yield %i : index }
    %small = arith.cmpi ult, %i, %c2 : index
    scf.if %small { vector.print str "small " }
    %r = scf.execute_region -> index {
      cf.cond_br %small, ^a, ^b
    ^a:
      scf.yield %chosen : index
    ^b:
      %0 = scf.if %small -> (index) { scf.yield %c0 : index } else { scf.yield %chosen : index }
      scf.yield %0 : index
    }
    vector.print %r : index
  }
  %total:2 = scf.parallel (%i, %j) = (%c0, %c1) to (%n, %n) step (%c2, %c1) init (%c0, %c1) -> (index, index) {
    %0 = arith.muli %i, %j : index
    scf.reduce(%0, %j : index, index) {
    ^bb0(%a: index, %b: index):
      %1 = arith.addi %a, %b : index
      scf.reduce.return %1 : index
    }, {
    ^bb0(%a: index, %b: index):
      %1 = arith.maxui %a, %b : index
      scf.reduce.return %1 : index
    }
  }
  vector.print %total#0 : index
  vector.print %total#1 : index
  scf.parallel (%i) = (%c0) to (%c2) step (%c1) { vector.print %i : index }
  scf.forall (%i, %j) in (2, %c2) { vector.print %j : index }
  scf.forall (%i) = (1) to (%n) step (3) {
    vector.print %i : index
    scf.forall.in_parallel {}
  }
  return
}

func.func @affine(%n: index) {
  %m = memref.alloca() : memref<8x20xindex>
  %c0 = arith.constant 0 : index
  %sum = affine.for %i = -3 to min affine_map<()[s0] -> (s0, 5)>()[%n] step 2 iter_args(%s = %c0) -> (index) {
    %0 = affine.apply affine_map<(d0)[s0] -> (d0 floordiv 2 + d0 mod 4 * 10 + (d0 ceildiv 2) * 100 - s0)>(%i)[%n]
    %1 = affine.max affine_map<(d0) -> (d0, 0)>(%i)
    %2 = affine.min affine_map<(d0) -> (d0, 0)>(%i)
    vector.print %0 : index
    vector.print %1 : index
    vector.print %2 : index
    affine.store %0, %m[%i + 3, symbol(%n) * 2] : memref<8x20xindex>
    %3 = affine.load %m[%i + 3, symbol(%n) * 2] : memref<8x20xindex>
    %4 = affine.if affine_set<(d0)[s0] : (d0 >= 0, s0 - d0 * 7 == 0)>(%i)[%n] -> index {
      affine.yield %s : index
    } else {
      affine.yield %3 : index
    }
    %5 = arith.addi %s, %4 : index
    affine.yield %5 : index
  }
  vector.print %sum : index
  %v = arith.constant dense<[4, 5]> : vector<2xindex>
  affine.for %i = max affine_map<()[s0] -> (s0 - 2, 1)>()[%n] to %n {
    affine.vector_store %v, %m[%i, 1] : memref<8x20xindex>, vector<2xindex>
    %0 = affine.vector_load %m[%i, 1] : memref<8x20xindex>, vector<2xindex>
    vector.print %0 : vector<2xindex>
  }
  return
}

func.func @split_and_join(%linear: index, %n: index) {
  %c0 = arith.constant 0 : index
  %is_zero = arith.cmpi eq, %n, %c0 : index
  cf.cond_br %is_zero, ^never, ^always
^never:
  ub.unreachable
^always:
  %0:3 = affine.delinearize_index %linear into (%n, 5) : index, index, index
  %1:2 = affine.delinearize_index %linear into (1000, %n) : index, index
  %2 = affine.linearize_index [%0#0, %0#1, %0#2] by (3, %n) : index
  %3 = affine.linearize_index disjoint [%0#2, %1#1] by (5, 8) : index
  %all = vector.from_elements %0#0, %0#1, %0#2, %1#0, %1#1, %2, %3 : vector<7xindex>
  vector.print %all : vector<7xindex>
  return
}

func.func @main() {
  %n = arith.constant 7 : index
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c6 = arith.constant 6 : i32
  scf.for %x = %c0 to %c6 step %c1 : i32 {
    %0 = func.call @classify(%x, %n) : (i32, index) -> index
    vector.print %0 : index
  }
  call @structured(%n) : (index) -> ()
  call @affine(%n) : (index) -> ()
  %positive = arith.constant 1234 : index
  %negative = arith.constant -58 : index
  call @split_and_join(%positive, %n) : (index, index) -> ()
  call @split_and_join(%negative, %n) : (index, index) -> ()
  return
}
