//! Lets a value that a flag spells as text be spelt the same way in a plan file.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

/// Gives a type with `FromStr` and `Display` its serde and schema forms.
macro_rules! spelt_as_text {
    ($($name:ident),+) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                crate::text::serialize(self, serializer)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                crate::text::deserialize(deserializer)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": ["string", "number"]})
            }
        }
    )+};
}

pub fn serialize<S: Serializer>(value: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    let text = value.to_string();
    match text.parse::<serde_json::Number>() {
        Ok(number) => number.serialize(serializer),
        Err(_) => serializer.serialize_str(&text),
    }
}

pub fn deserialize<'de, D: Deserializer<'de>, T: FromStr<Err: Display> + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    let values = deserializer.deserialize_any(Scalars::<T> { list: false, parsed: PhantomData })?;
    values.into_iter().next().ok_or_else(|| de::Error::custom("a value is missing"))
}

/// Reads a list, or a single value as a list of one.
pub fn one_or_many<'de, D: Deserializer<'de>, T: FromStr<Err: Display> + Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_any(Scalars { list: true, parsed: PhantomData })
}

/// JSON has no infinity and no NaN, so one would be lost when options are laid over each other.
pub fn finite<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    match deserializer.deserialize_any(Scalars::<f64> { list: false, parsed: PhantomData })?.pop() {
        Some(number) if !number.is_finite() => {
            Err(de::Error::custom(format_args!("`{number}` is not a finite number")))
        }
        number => Ok(number),
    }
}

/// The schema of a field that [`one_or_many`] reads.
#[derive(schemars::JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
#[expect(dead_code, reason = "only its schema is used")]
pub enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

struct Scalars<T> {
    list: bool,
    parsed: PhantomData<T>,
}

impl<'de, T: FromStr<Err: Display> + Deserialize<'de>> Visitor<'de> for Scalars<T> {
    type Value = Vec<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if self.list { "a value or a list of values" } else { "a single value" })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
        if self.list
            && text
                .split(',')
                .skip(1)
                .any(|item| item.len() == 3 && item.starts_with('0') && item.parse::<u16>().is_ok())
        {
            return Err(E::custom(format_args!(
                "invalid value `{text}`: commas separate values, so write a number without them"
            )));
        }
        let whole = text.parse().map(|value| vec![value]);
        // A list may be typed as its flag is, with commas.
        let listed =
            |error| if self.list { text.split(',').map(|item| item.trim().parse()).collect() } else { Err(error) };
        whole.or_else(listed).map_err(|error| E::custom(format_args!("invalid value `{text}`: {error}")))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Vec<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Vec<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Vec<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_bool<E: de::Error>(self, switch: bool) -> Result<Vec<T>, E> {
        self.visit_str(&switch.to_string())
    }

    /// A key with nothing after it is not set.
    fn visit_unit<E: de::Error>(self) -> Result<Vec<T>, E> {
        Ok(Vec::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
        if !self.list {
            return Err(de::Error::invalid_type(de::Unexpected::Seq, &self));
        }
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items))
    }
}

/// Splits `name(a, b)` into its name and arguments.
pub fn call(text: &str) -> Option<(&str, Vec<&str>)> {
    let (name, arguments) = text.trim().strip_suffix(')')?.split_once('(')?;
    Some((name.trim(), arguments.split(',').map(str::trim).collect()))
}
