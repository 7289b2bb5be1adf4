#map = affine_map<(d0)[s0] -> (d0 + s0)>
#set = affine_set<(d0) : (d0 - 3 >= 0)>
!row = memref<?xf32, strided<[2], offset: ?>>
"builtin.module"() ({
  "memref.global"() <{initial_value = dense_resource<blob> : tensor<2xi32>, sym_name = "table", type = memref<2xi32>}> : () -> ()
  "func.func"() <{function_type = (i32) -> i32, sym_name = "outside", sym_visibility = "private"}> ({
  }) : () -> ()
  "builtin.module"() <{sym_name = "inner"}> ({
    "func.func"() <{function_type = (i1, i32, !row, vector<4xi32>) -> (i32, i1), sym_name = "a \"b\""}> ({
    ^bb0(%go: i1 loc("in.c":1:2), %x: i32, %row: !row, %v: vector<4xi32>):
      // A comment with a brace: }
      %zero = "arith.constant"() <{value = 0 : i32}> : () -> i32
      %same = "arith.addi"(%x, %zero) <{overflowFlags = #arith.overflow<nsw, nuw>}> : (i32, i32) -> i32 loc(#place)
      %pair:2 = "arith.addui_extended"(%same, %x) : (i32, i32) -> (i32, i1)
      %lane = "vector.extract"(%v) <{static_position = array<i64: 1>}> : (vector<4xi32>) -> i32
      %at = "arith.constant"() <{value = 1 : index}> : () -> index
      %moved = "affine.apply"(%at, %at) <{map = #map}> : (index, index) -> index
      %cell = "memref.load"(%row, %moved) : (memref<?xf32, strided<[2], offset: ?>>, index) -> f32
      "affine.if"(%at) <{condition = #set}> ({
        "affine.yield"() : () -> ()
      }, {
      }) : (index) -> ()
      %picked = "scf.execute_region"() ({
        "cf.cond_br"(%go, %lane)[^bb2, ^bb1] <{operandSegmentSizes = array<i32: 1, 1, 0>}> : (i1, i32) -> ()
      ^bb1:
        %gone = "arith.subi"(%lane, %lane) : (i32, i32) -> i32
        "cf.br"(%gone)[^bb2] : (i32) -> ()
      ^bb2(%y: i32):
        "scf.yield"(%y) : (i32) -> ()
      }) {test.note = "a } and a \" in a string"} : () -> i32
      "cf.br"(%picked)[^bb1] : (i32) -> ()
    ^bb1(%r: i32):
      "func.return"(%r, %pair#1) : (i32, i1) -> ()
    }) : () -> () loc(#place)
  }) : () -> ()
}) : () -> ()
#place = loc("in.c":3:4)
{-#
  dialect_resources: {
    builtin: {
      blob: "0x040000000100000002000000"
    }
  }
#-}
