//! The recorder: the only way in which a step reads its arguments.

use std::rc::Rc;

use super::{Frame, Lowered, Lowering};
use crate::catalog::Described;
use crate::diagnostic::{Diagnostic, Span};
use crate::graph::unite;
use crate::value::{Value, ValueKind};

/// A Rust type that an argument is read as. The signature has already checked the value.
pub trait FromValue: Sized {
    fn from_value(value: Value) -> Option<Self>;
}

macro_rules! from_value {
    ($($type:ty: |$value:ident| $read:expr;)*) => {$(
        impl FromValue for $type {
            fn from_value($value: Value) -> Option<Self> {
                $read
            }
        }
    )*};
}

from_value! {
    Value: |value| Some(value);
    f64: |value| value.number();
    i64: |value| value.integer();
    usize: |value| usize::try_from(value.integer()?).ok();
    String: |value| value.text().map(String::from);
    bool: |value| matches!(value.kind, ValueKind::Bool(_)).then(|| value.kind == ValueKind::Bool(true));
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Option<Self> {
        if value.is_null() { Some(None) } else { T::from_value(value).map(Some) }
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: Value) -> Option<Self> {
        value.leaves().into_iter().map(|leaf| T::from_value(leaf.clone())).collect()
    }
}

impl Lowering<'_, '_> {
    /// This variant's value of an argument. The parameters in it are recorded against the next
    /// operator, so read it just where it is needed, and again for each operator that needs it.
    pub fn arg<T: FromValue>(&self, name: &str) -> Lowered<T> {
        let argument = self.call.argument(name);
        let mut value = argument.value.clone();
        self.assignment.resolve(self.compiler.program, &mut value, &mut self.reads.borrow_mut())?;
        argument.param.check(&value)?;
        let span = value.span;
        T::from_value(value).ok_or_else(|| {
            let message = format!("`{name}` must be {}", argument.param.takes.describe());
            Diagnostic::new(span, message, argument.param.help).into()
        })
    }

    /// An argument with its parameters still in it, for a step that makes several operators of one
    /// argument. It fills them in with [`Self::peek`].
    pub fn written(&self, name: &str) -> &Value {
        &self.call.argument(name).value
    }

    /// This variant's form of a written value, and the parameters that were read for it. Those go
    /// to [`Self::record`] just before the operator that the value ends up in.
    pub fn peek(&self, written: &Value) -> Lowered<(Value, Vec<Rc<str>>)> {
        let (mut value, mut params) = (written.clone(), Vec::new());
        self.assignment.resolve(self.compiler.program, &mut value, &mut params)?;
        Ok((value, params))
    }

    pub fn record(&self, params: &[Rc<str>]) {
        unite(&mut self.reads.borrow_mut(), params);
    }

    /// An argument that is a `Type::Choice`, as an enum whose serde names are the choices.
    pub fn choice<T: serde::de::DeserializeOwned>(&self, name: &str) -> Lowered<T> {
        let text = self.arg::<Option<String>>(name)?;
        serde_json::from_value(text.into())
            .map_err(|error| self.error_at(name, error.to_string(), "choose another value"))
    }

    pub fn has_param(&self, name: &str) -> bool {
        self.compiler.program.params.iter().any(|param| &*param.name == name)
    }

    /// Whether the argument was written, rather than left at its default.
    pub fn is_given(&self, name: &str) -> bool {
        self.call.argument(name).is_given
    }

    /// A `Type::Table` argument, in this variant.
    pub fn table(&mut self, name: &str) -> Lowered<Frame> {
        let ValueKind::Chain(chain) = self.arg::<Value>(name)?.kind else {
            return Err(self.error_at(
                name,
                format!("`{name}` must be a table"),
                "name a pipeline",
            ));
        };
        Ok(Frame::clone(&*self.compiler.chain(&chain.links, None, self.assignment)?))
    }

    /// The pipeline with this name, if an earlier statement of the file defines one.
    pub fn named_table(&mut self, name: &str) -> Lowered<Option<Frame>> {
        let span = self.call.span;
        let Some(chain) = self.compiler.program.pipeline_before(name, span) else {
            return Ok(None);
        };
        Ok(Some(Frame::clone(&*self.compiler.chain(&chain.links, None, self.assignment)?)))
    }

    /// A path argument, made relative to the current folder.
    pub fn path(&self, name: &str) -> Lowered<(String, Span)> {
        let value: Value = self.arg(name)?;
        let path = self.compiler.program.locate(&value);
        self.admit(&path, name)?;
        Ok((path, value.span))
    }

    /// Refuses a path that an argument leads to, unless the catalog admits it.
    pub fn admit(&self, path: &str, name: &str) -> Lowered {
        let help = "a server reads and writes only the files in its `--root`";
        self.compiler.catalog.admit(path).map_err(|why| self.error_at(name, why, help))
    }

    /// A `Type::OutputPath` argument that the catalog could write.
    pub fn output_path(&self, name: &str) -> Lowered<String> {
        let (path, span) = self.path(name)?;
        let help = "the extension chooses the format";
        self.compiler
            .catalog
            .can_write(&path)
            .map_err(|error| Diagnostic::new(span, error, help))?;
        Ok(path)
    }

    /// All of the file that a path argument names.
    pub fn bytes(&self, name: &str) -> Lowered<Rc<[u8]>> {
        let (path, span) = self.path(name)?;
        self.compiler.await_writers(&path, span)?;
        let help = "a path in a file is relative to that file";
        Ok(self
            .compiler
            .catalog
            .bytes(&path)
            .map_err(|error| Diagnostic::new(span, error, help))?)
    }

    /// Another reading of a table that has been described.
    pub fn describe_again(
        &self,
        path: &str,
        options: &serde_json::Value,
    ) -> Result<Described, String> {
        self.compiler.catalog.describe(path, options)
    }

    /// Asks the catalog about the table that a path argument names.
    pub fn describe(&self, name: &str, options: &serde_json::Value) -> Lowered<Described> {
        let (path, span) = self.path(name)?;
        self.compiler.await_writers(&path, span)?;
        self.compiler.catalog.describe(&path, options).map_err(|message| {
            let help =
                "a path in a file is relative to that file; `read`'s options say how it is written";
            Diagnostic::new(span, message, help).into()
        })
    }
}
