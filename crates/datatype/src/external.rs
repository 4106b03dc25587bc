//! The portable representation `external32` (MPI 5.0, section 15.5.2): big-endian, with fixed sizes.

use crate::datatype::Map;
use crate::wide_float::{long_double_to_quad, quad_to_long_double};
use crate::{Buffer, Datatype, Error, Form, Number, Predefined, Result};

/// One number of a named type; a complex value has two.
#[derive(Clone, Copy)]
struct Field {
    number: Number,
    external: usize,
}

impl Field {
    fn of(name: Predefined) -> (Self, usize) {
        let number = name.number();
        let external = match name {
            Predefined::Long | Predefined::UnsignedLong => 4,
            Predefined::WideChar => 2,
            _ => number.size(),
        };
        let per_value = match name.form() {
            Form::Complex(_) => 2,
            Form::Marker => 0,
            _ => 1,
        };
        (Self { number, external }, per_value)
    }

    /// Widens the low `bytes` of `bits`, with the sign if the number has one.
    fn extend(self, bits: u128, bytes: usize) -> u128 {
        let spare = 128 - 8 * bytes as u32;
        if self.number == Number::I64 { ((bits << spare) as i128 >> spare) as u128 } else { bits << spare >> spare }
    }

    fn encode(self, native: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let mut bits = self.extend(native.iter().rev().fold(0, |bits, &byte| bits << 8 | byte as u128), native.len());
        if self.number == Number::LongDouble {
            bits = long_double_to_quad(bits);
        }
        if self.extend(bits, self.external) != bits {
            return Err(Error::Unrepresentable { value: bits as i128, bytes: self.external });
        }
        out.extend_from_slice(&bits.to_be_bytes()[16 - self.external..]);
        Ok(())
    }

    fn decode(self, external: &[u8], out: &mut Vec<u8>) {
        let mut bits = self.extend(external.iter().fold(0, |bits, &byte| bits << 8 | byte as u128), external.len());
        if self.number == Number::LongDouble {
            bits = quad_to_long_double(bits);
        }
        out.extend_from_slice(&bits.to_le_bytes()[..self.number.size()]);
    }
}

impl Datatype {
    /// Converts all of `items`, a buffer of this type.
    pub fn to_external(&self, items: &Buffer) -> Result<Vec<u8>> {
        let (native, mut out) = (items.to_vec(), Vec::with_capacity(items.len()));
        let mut rest = &native[..];
        self.each_field(items.len().checked_div(self.size()).unwrap_or(0), &mut |field| {
            field.encode(rest.split_off(..field.number.size()).expect("the items are of this type"), &mut out)
        })?;
        items.confirm()?;
        Ok(out)
    }

    /// Fills `items`, a buffer of this type, from `external`, which holds at least as many.
    pub fn read_external(&self, mut external: &[u8], items: &Buffer) -> Result<()> {
        let mut native = Vec::with_capacity(items.len());
        self.each_field(items.len().checked_div(self.size()).unwrap_or(0), &mut |field| {
            field.decode(external.split_off(..field.external).expect("the caller checked the length"), &mut native);
            Ok(())
        })?;
        items.write_bytes(0, &native);
        Ok(items.confirm()?)
    }

    fn each_field(&self, count: usize, visit: &mut dyn FnMut(Field) -> Result<()>) -> Result<()> {
        match &self.map {
            Map::Value(name) => {
                let (field, per_value) = Field::of(*name);
                (0..count * per_value).try_for_each(|_| visit(field))
            }
            Map::Parts(parts) => {
                (0..count).try_for_each(|_| parts.iter().try_for_each(|part| part.of.each_field(part.count, visit)))
            }
        }
    }
}

pub(crate) fn external_size(name: Predefined) -> usize {
    let (field, per_value) = Field::of(name);
    field.external * per_value
}
