//! States: what operators learn. A state is any Arrow array, of the same type for every group.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, ArrayRef, AsArray, LargeListArray, PrimitiveArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{self as types, ArrowNativeType, ArrowPrimitiveType, Field};

use super::{Error, Result};

#[derive(Clone)]
pub struct State(Arc<Inner>);

struct Inner {
    array: ArrayRef,
    prepared: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

/// A number that a state can hold.
pub trait Native: ArrowNativeType {
    type Arrow: ArrowPrimitiveType<Native = Self>;
}

macro_rules! natives {
    ($($native:ty: $arrow:ident),*) => {$(impl Native for $native { type Arrow = types::$arrow; })*};
}
natives!(u8: UInt8Type, u16: UInt16Type, u32: UInt32Type, u64: UInt64Type);
natives!(i32: Int32Type, i64: Int64Type, f32: Float32Type, f64: Float64Type);

pub fn array_of<T: Native>(values: Vec<T>) -> ArrayRef {
    Arc::new(PrimitiveArray::<T::Arrow>::new(values.into(), None))
}

impl State {
    pub fn new(array: ArrayRef) -> Self {
        Self(Arc::new(Inner { array, prepared: Mutex::default() }))
    }

    pub fn array(&self) -> &ArrayRef {
        &self.0.array
    }

    /// The values of a state that is a plain array of numbers.
    pub fn values<T: Native>(&self) -> Result<&[T]> {
        let numbers = self.array().as_primitive_opt::<T::Arrow>();
        Ok(numbers.ok_or_else(|| malformed("values"))?.values())
    }

    /// A field of a [`Record`] that holds numbers.
    pub fn numbers<T: Native>(&self, name: &str) -> Result<&[T]> {
        let list = self.list(name)?;
        let numbers =
            list.values().as_primitive_opt::<T::Arrow>().ok_or_else(|| malformed(name))?;
        let offsets = list.value_offsets();
        Ok(&numbers.values()[offsets[0] as usize..offsets[1] as usize])
    }

    /// A field of a [`Record`] that holds one number.
    pub fn number<T: Native>(&self, name: &str) -> Result<T> {
        self.numbers(name)?.first().copied().ok_or_else(|| malformed(name))
    }

    /// A field of a [`Record`] that holds any array.
    pub fn field(&self, name: &str) -> Result<ArrayRef> {
        Ok(self.list(name)?.value(0))
    }

    fn list(&self, name: &str) -> Result<&LargeListArray> {
        let record = self.array().as_struct_opt().filter(|record| record.len() == 1);
        record
            .and_then(|record| record.column_by_name(name)?.as_list_opt())
            .ok_or_else(|| malformed(name))
    }

    /// A form of the state that is quicker to use, such as a hash table, built on first use and
    /// kept with the state. There is one for each type `T`, so it must depend on the state alone.
    pub fn prepared<T: Any + Send + Sync>(
        &self,
        build: impl FnOnce(&State) -> Result<T>,
    ) -> Result<Arc<T>> {
        let lock = || self.0.prepared.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = lock().iter().find_map(|form| form.clone().downcast().ok()) {
            return Ok(found);
        }
        // Two threads may both build it. Waiting instead could deadlock a pool that steals work.
        let built = Arc::new(build(self)?);
        lock().push(built.clone());
        Ok(built)
    }

    /// Whether two variants were handed the very same state.
    pub fn is(&self, other: &State) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

fn malformed(name: &str) -> Error {
    Error::new(format!("a state lacks its `{name}`"))
}

/// Builds a state of named arrays with any lengths: one row of a struct of lists.
#[derive(Default)]
pub struct Record(Vec<(Arc<Field>, ArrayRef)>);

impl Record {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn numbers<T: Native>(self, name: &str, values: Vec<T>) -> Self {
        self.field(name, array_of(values))
    }

    pub fn number<T: Native>(self, name: &str, value: T) -> Self {
        self.numbers(name, vec![value])
    }

    pub fn field(mut self, name: &str, array: ArrayRef) -> Self {
        let item = Arc::new(Field::new_list_field(array.data_type().clone(), true));
        let list =
            LargeListArray::new(item, OffsetBuffer::from_lengths([array.len()]), array, None);
        self.0.push((Arc::new(Field::new(name, list.data_type().clone(), false)), Arc::new(list)));
        self
    }

    pub fn finish(self) -> ArrayRef {
        Arc::new(StructArray::from(self.0))
    }
}
