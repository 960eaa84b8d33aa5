"""Move one bit of 64 consecutive codes to or from a word, with LLVM's vector instructions.

The equivalent loops are three times slower. `codes` must be contiguous, and `value` a power of two.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_LANE_COUNT = 64


def _load_operands(target: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> tuple[Any, ...]:
    """Return the address of the codes, the codes, `value` in every lane, and zeros."""
    (array, start, value), array_type = arguments[:3], signature.args[0]
    vector_type = ir.VectorType(target.get_data_type(array_type.dtype), _LANE_COUNT)
    data = target.make_array(array_type)(target, builder, array).data
    address = builder.bitcast(builder.gep(data, [start]), vector_type.as_pointer())
    zeros = ir.Constant(vector_type, None)
    first_lanes = ir.Constant(ir.VectorType(ir.IntType(32), _LANE_COUNT), None)
    values = builder.shuffle_vector(
        builder.insert_element(zeros, value, ir.IntType(32)(0)), zeros, first_lanes
    )
    return address, builder.load(address, align=1, typ=vector_type), values, zeros


def _emit_extraction(context: Any, codes: Any, start: Any, value: Any) -> Any:
    """Return the word whose bit i tells whether `codes[start + i] & value` is nonzero."""

    def generate_code(target: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        _, loaded, values, zeros = _load_operands(target, builder, signature, arguments)
        is_set = builder.icmp_unsigned("!=", builder.and_(loaded, values), zeros)
        return builder.bitcast(is_set, ir.IntType(_LANE_COUNT))

    return types.uint64(codes, types.int64, codes.dtype), generate_code


def _emit_insertion(context: Any, codes: Any, start: Any, value: Any, word: Any) -> Any:
    """Set `codes[start + i] |= value` for each set bit i of `word`."""

    def generate_code(target: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        address, loaded, values, zeros = _load_operands(target, builder, signature, arguments)
        is_set = builder.bitcast(arguments[3], ir.VectorType(ir.IntType(1), _LANE_COUNT))
        builder.store(builder.or_(loaded, builder.select(is_set, values, zeros)), address, align=1)

    return types.void(codes, types.int64, codes.dtype, types.uint64), generate_code


extract_bits: Any = intrinsic(_emit_extraction)
insert_bits: Any = intrinsic(_emit_insertion)
