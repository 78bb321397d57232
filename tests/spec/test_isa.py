import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spikedet.spec import isa


def values_of(field):
    least = field.least - (field.signed << field.bits - 1)
    return st.integers(least, least + 2**field.bits - 1)


@pytest.mark.parametrize("layout", [isa.TRANSFER, isa.COMPUTE])
@given(data=st.data())
def test_an_instruction_is_its_fields_from_the_lowest_bit_up_and_a_check_word(layout, data):
    values = {field.name: data.draw(values_of(field)) for field in layout}
    encoded = isa.encode(layout, values)
    number = int.from_bytes(encoded.tobytes()[:-2], "little")
    for field in layout:
        number, stored = divmod(number, 2**field.bits)
        assert stored == (values[field.name] - field.least) % 2**field.bits
    assert number == 0
    assert np.bitwise_xor.reduce(encoded.view("<u2")[0]) == 0
    assert {name: column[0] for name, column in isa.decode(layout, encoded).items()} == values


@pytest.mark.parametrize(("name", "value"), [("rows", 0), ("rows", 2**14 + 1), ("first_y", 2**15), ("pad", -1)])
def test_a_value_outside_its_field_is_not_cut_short(name, value):
    with pytest.raises(isa.FieldOverflowError, match=name):
        isa.encode(isa.COMPUTE, {field.name: field.least for field in isa.COMPUTE} | {name: value})
