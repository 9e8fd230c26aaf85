// SPDX-License-Identifier: GPL-2.0

//! Writes the `key=value` fields of a line. A key is always a row of the table in shared/fields.rs, so
//! the tool knows the type of every field that the module prints, and whether to redact it.

pub(super) use crate::shared::fields::{
    Field,
    LineKind, //
};
use core::fmt::{
    Display,
    Formatter,
    Result,
    Write, //
};

pub(super) type Out<'a> = &'a mut dyn Write;

/// A value, or `-`.
pub(super) struct Maybe<T>(pub(super) Option<T>);

impl<T: Display> Display for Maybe<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match &self.0 {
            Some(value) => value.fmt(f),
            None => f.write_str("-"),
        }
    }
}

/// Whatever a closure writes.
pub(super) struct With<F: Fn(Out<'_>) -> Result>(pub(super) F);

impl<F: Fn(Out<'_>) -> Result> Display for With<F> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        self.0(f)
    }
}

/// Writes a space and then one field.
#[inline(never)]
pub(super) fn field(out: Out<'_>, key: Field, value: &dyn Display) -> Result {
    write!(out, " {key}={value}")
}

/// Writes the field only if it has a value.
pub(super) fn optional(out: Out<'_>, key: Field, value: Option<impl Display>) -> Result {
    value.map_or(Ok(()), |value| field(out, key, &value))
}

/// Writes `key=1` if the flag is set, and otherwise nothing.
pub(super) fn flag(out: Out<'_>, key: Field, is_set: bool) -> Result {
    optional(out, key, is_set.then_some(1))
}

/// Writes the values with commas between them, or nothing if there are none.
pub(super) fn list(
    out: Out<'_>,
    key: Field,
    mut values: impl Iterator<Item = impl Display>,
) -> Result {
    optional(out, key, values.next())?;
    values.try_for_each(|value| write!(out, ",{value}"))
}

/// Writes several fields, and returns from the calling function if that fails:
/// `fields!(out, Cpu = 1, Pid = pid)` gives ` cpu=1 pid=212`.
macro_rules! fields {
    ($out:expr, $($key:ident = $value:expr),+ $(,)?) => {{
        $($crate::report::line::field($out, $crate::report::line::Field::$key, &$value)?;)+
    }};
}
pub(super) use fields;

/// Writes a whole line in the same way: `whole_line!(out, Drop, Reason = reason, Count = count)`.
macro_rules! whole_line {
    ($out:expr, $kind:ident, $($fields:tt)+) => {{
        $out.write_str($crate::report::line::LineKind::$kind.name())?;
        $crate::report::line::fields!($out, $($fields)+);
        $out.write_char('\n')?;
    }};
}
pub(super) use whole_line;
