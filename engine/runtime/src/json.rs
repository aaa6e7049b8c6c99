//! Writing values as JSON, and refusing those that would not come back as they were.

use serde::Serialize;
use serde::ser::{self, Error as _};
use serde_json::{Error, Result};

/// JSON in the order of the value's own fields.
pub(crate) fn exact_json(value: &impl Serialize) -> Result<String> {
    value.serialize(Check::ANYWHERE)?;
    serde_json::to_string(value)
}

/// JSON with sorted object keys, so that a `HashMap` gives the same text each time.
pub(crate) fn canonical_json(value: &impl Serialize) -> Result<String> {
    value.serialize(Check::ANYWHERE)?;
    sorted_json(value)
}

/// For a value that is only compared, and never read back.
pub(crate) fn sorted_json(value: &impl Serialize) -> Result<String> {
    let mut value = serde_json::to_value(value)?;
    value.sort_all_objects();
    Ok(value.to_string())
}

/// Looks for what `serde_json` would write as `null`, and would then read as something else.
#[derive(Clone, Copy)]
struct Check {
    is_in_some: bool,
}

impl Check {
    const ANYWHERE: Self = Self { is_in_some: false };

    fn null(self) -> Result<()> {
        if self.is_in_some {
            return Err(Error::custom(
                "JSON cannot tell `Some` of an empty value from `None`; use an enum",
            ));
        }
        Ok(())
    }
}

macro_rules! accept {
    ($($method:ident($($argument:ty),*) -> $result:ty = $value:expr;)*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<$result> {
            Ok($value)
        }
    )*};
    ($($method:ident $type:ty),*) => {
        accept! { $($method($type) -> () = ();)* }
    };
}

impl ser::Serializer for Check {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    accept! {
        serialize_bool bool, serialize_char char, serialize_str &str, serialize_bytes &[u8],
        serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64, serialize_i128 i128,
        serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64, serialize_u128 u128
    }

    accept! {
        serialize_unit_variant(&'static str, u32, &'static str) -> () = ();
        serialize_seq(Option<usize>) -> Self = Self::ANYWHERE;
        serialize_tuple(usize) -> Self = Self::ANYWHERE;
        serialize_tuple_struct(&'static str, usize) -> Self = Self::ANYWHERE;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Self = Self::ANYWHERE;
        serialize_map(Option<usize>) -> Self = Self::ANYWHERE;
        serialize_struct(&'static str, usize) -> Self = Self::ANYWHERE;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Self = Self::ANYWHERE;
    }

    fn serialize_f32(self, number: f32) -> Result<()> {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Result<()> {
        if number.is_finite() {
            Ok(())
        } else {
            Err(Error::custom(format!("JSON has no number {number}")))
        }
    }

    fn serialize_none(self) -> Result<()> {
        self.null()
    }

    fn serialize_unit(self) -> Result<()> {
        self.null()
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<()> {
        self.null()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        value.serialize(Self { is_in_some: true })
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result<()> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        value: &T,
    ) -> Result<()> {
        value.serialize(Self::ANYWHERE)
    }
}

macro_rules! check_each_part {
    ($($compound:ident { $($method:ident($($name:ty)?))* })*) => {$(
        impl ser::$compound for Check {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? part: &T) -> Result<()> {
                part.serialize(*self)
            })*

            fn end(self) -> Result<()> {
                Ok(())
            }
        }
    )*};
}

check_each_part! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(&'static str) }
    SerializeStructVariant { serialize_field(&'static str) }
}
