// SPDX-License-Identifier: GPL-2.0

//! Formatting into a fixed buffer.

use core::fmt;

/// Text in a slice, always followed by a NUL. What does not fit is dropped.
pub(crate) struct Buffer<'a> {
    bytes: &'a mut [u8],
    len: usize,
}

impl<'a> Buffer<'a> {
    pub(crate) fn new(bytes: &'a mut [u8]) -> Self {
        let mut buffer = Self { bytes, len: 0 };
        buffer.push(b"");
        buffer
    }

    pub(crate) fn format(bytes: &'a mut [u8], text: fmt::Arguments<'_>) -> Self {
        let mut buffer = Self::new(bytes);
        let _ = fmt::write(&mut buffer, text);
        buffer
    }

    fn push(&mut self, text: &[u8]) {
        let room = self.bytes.len().saturating_sub(1);
        let free = self.bytes.get_mut(self.len..room).unwrap_or(&mut []);
        let copied = free.iter_mut().zip(text).map(|(to, from)| *to = *from);
        self.len = self.len.saturating_add(copied.count());
        if let Some(end) = self.bytes.get_mut(self.len) {
            *end = 0;
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or(&[])
    }

    /// A C string, which lasts as long as the borrow.
    pub(crate) fn as_c_str(&self) -> *const u8 {
        match self.bytes {
            [] => &0,
            _ => self.bytes.as_ptr(),
        }
    }
}

impl fmt::Write for Buffer<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}
