//! The memory that an array takes. Text points into buffers that other rows may share, so a few rows
//! can hold on to a whole table.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray};

/// The bytes of an array's own rows, though it may be a slice of something larger.
pub fn bytes_of(array: &ArrayRef) -> usize {
    let text = array.as_string_view_opt().filter(|text| !text.data_buffers().is_empty());
    without_text(array) + text.map_or(0, |text| text.total_buffer_bytes_used())
}

/// The array's own bytes, and all of the buffers that its text points into.
pub fn held_bytes(array: &ArrayRef) -> usize {
    without_text(array) + text_buffers(array)
}

fn without_text(array: &ArrayRef) -> usize {
    if let Some(width) = array.data_type().primitive_width() {
        return width * array.len();
    }
    // A record's parts are sized directly: Arrow would first describe them all afresh.
    if let Some(record) = array.as_struct_opt() {
        return record.columns().iter().map(without_text).sum();
    }
    if let Some(list) = array.as_list_opt::<i64>().filter(|list| list.len() == 1) {
        return size_of::<i64>() + without_text(list.values());
    }
    if let Some(text) = array.as_string_view_opt() {
        return size_of::<u128>() * text.len();
    }
    array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size())
}

fn text_buffers(array: &ArrayRef) -> usize {
    match (array.as_string_view_opt(), array.as_list_opt::<i32>()) {
        (Some(text), _) => text.data_buffers().iter().map(|buffer| buffer.len()).sum(),
        (_, Some(list)) => text_buffers(list.values()),
        _ => 0,
    }
}

/// The same values. Text that uses only some of its buffers is copied out of them.
pub fn compact(array: &ArrayRef) -> ArrayRef {
    let buffers = text_buffers(array);
    match (array.as_string_view_opt(), array.as_list_opt::<i32>()) {
        _ if buffers == 0 => array.clone(),
        (Some(text), _) if text.total_buffer_bytes_used() < buffers / 4 * 3 => Arc::new(text.gc()),
        (_, Some(list)) => {
            let (item, offsets, values, nulls) = list.clone().into_parts();
            Arc::new(ListArray::new(item, offsets, compact(&values), nulls))
        }
        _ => array.clone(),
    }
}
