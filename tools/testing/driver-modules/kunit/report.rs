// SPDX-License-Identifier: GPL-2.0

//! Reads the debugfs files, and searches their text.

use kernel::{
    prelude::*,
    str::CString,
    time::{
        delay::fsleep,
        Delta, //
    },
};

extern "C" {
    fn __reftrace_test_read(file: *const c_char, buffer: *mut u8, size: usize) -> isize;
}

/// A file's text, or part of it.
pub(crate) struct Report(KVVec<u8>);

/// What a line must hold: texts split by `|`. Each must end at a space or at the line's end.
pub(crate) struct Pattern(CString);

macro_rules! pattern {
    ($($text:tt)+) => {
        &$crate::report::Pattern::new(fmt!($($text)+))?
    };
}
pub(crate) use pattern;

impl Pattern {
    pub(crate) fn new(text: kernel::fmt::Arguments<'_>) -> Result<Self> {
        CString::try_from_fmt(text).map(Self)
    }

    fn fits(&self, line: &str) -> bool {
        let holds = |part| {
            line.split(part)
                .skip(1)
                .any(|rest: &str| rest.is_empty() || rest.starts_with(' '))
        };
        self.0
            .to_str()
            .is_ok_and(|parts| parts.split('|').all(holds))
    }
}

impl Report {
    pub(crate) fn read(file: &CStr) -> Result<Self> {
        let mut size = 16 << 10;
        loop {
            let mut text = KVVec::<u8>::with_capacity(size, GFP_KERNEL)?;
            // SAFETY: `file` is a C string, and `text` has room for `size` bytes.
            let len = unsafe { __reftrace_test_read(file.as_char_ptr(), text.as_mut_ptr(), size) };
            let len = usize::try_from(len)?;
            if len < size / 2 {
                // SAFETY: The call wrote that many bytes.
                unsafe { text.inc_len(len) };
                return Ok(Self(text));
            }
            size = size.checked_mul(4).ok_or(E2BIG)?;
        }
    }

    fn lines(&self) -> core::str::Lines<'_> {
        core::str::from_utf8(&self.0).unwrap_or_default().lines()
    }

    pub(crate) fn count(&self, pattern: &Pattern) -> usize {
        self.lines().filter(|line| pattern.fits(line)).count()
    }

    pub(crate) fn mentions(&self, text: &str) -> bool {
        self.lines().any(|line| line.contains(text))
    }

    /// Passes on `verdict`, and shows the text if it is false.
    fn explain(&self, verdict: bool, pattern: &Pattern) -> bool {
        if !verdict {
            pr_err!("looked for {:?} in:\n", &*pattern.0);
            let skipped = self.lines().count().saturating_sub(40);
            self.lines()
                .skip(skipped)
                .for_each(|line| pr_err!("{}\n", line));
        }
        verdict
    }

    pub(crate) fn has(&self, pattern: &Pattern) -> bool {
        self.explain(self.count(pattern) > 0, pattern)
    }

    pub(crate) fn lacks(&self, pattern: &Pattern) -> bool {
        self.explain(self.count(pattern) == 0, pattern)
    }

    /// Whether the line numbered `index`, from 0, fits.
    pub(crate) fn line_is(&self, index: usize, pattern: &Pattern) -> bool {
        let fits = self
            .lines()
            .nth(index)
            .is_some_and(|line| pattern.fits(line));
        self.explain(fits, pattern)
    }

    /// The greatest value of a numeric field on the lines that fit.
    pub(crate) fn greatest(&self, pattern: &Pattern, key: &str) -> Result<u64> {
        let lines = self.lines().filter(|line| pattern.fits(line));
        let values = lines
            .flat_map(|line| line.split(' '))
            .filter_map(|word| word.strip_prefix(key)?.strip_prefix('=')?.parse().ok());
        let greatest = values.max();
        self.explain(greatest.is_some(), pattern);
        greatest.ok_or(ENOENT)
    }

    /// The unindented lines that fit, each with the lines under it.
    fn blocks(&self, pattern: &Pattern) -> Result<Self> {
        let (mut text, mut inside) = (KVVec::new(), false);
        for line in self.lines() {
            if !line.starts_with(' ') {
                inside = pattern.fits(line);
            }
            if inside {
                text.extend_from_slice(line.as_bytes(), GFP_KERNEL)?;
                text.push(b'\n', GFP_KERNEL)?;
            }
        }
        Ok(Self(text))
    }

    /// Shows the text if there is any, since every caller expects none.
    pub(crate) fn is_empty(&self) -> bool {
        self.lines().for_each(|line| pr_err!("{}\n", line));
        self.0.is_empty()
    }
}

/// An object in the reports.
#[derive(Clone, Copy)]
pub(crate) struct Serial(pub(crate) u64);

impl Serial {
    /// That of the object which was born next.
    pub(crate) fn next(&self) -> Self {
        Self(self.0.wrapping_add(1))
    }

    /// The youngest live object that fits.
    pub(crate) fn newest(pattern: &Pattern) -> Result<Self> {
        Report::read(c"objects")?
            .greatest(pattern, "serial")
            .map(Self)
    }

    /// What a file says about this object.
    pub(crate) fn in_file(self, file: &CStr) -> Result<Report> {
        Report::read(file)?.blocks(pattern!("serial={}", self.0))
    }

    /// Waits for a finding about this object that fits, for at most a minute.
    pub(crate) fn finding(self, pattern: &Pattern) -> Result<Report> {
        for _ in 0..240 {
            let findings = self.in_file(c"findings")?;
            if findings.count(pattern) > 0 {
                return Ok(findings);
            }
            fsleep(Delta::from_millis(250));
        }
        self.in_file(c"findings")
    }

    /// Whether it has been destroyed, and there is no finding about it.
    pub(crate) fn ended_well(self) -> Result<bool> {
        Ok(self.in_file(c"objects")?.is_empty()
            && self.in_file(c"findings")?.is_empty()
            && self
                .in_file(c"graveyard")?
                .has(pattern!("serial={}", self.0)))
    }
}
