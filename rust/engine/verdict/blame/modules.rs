// SPDX-License-Identifier: GPL-2.0

//! Rule "own module": in a crowd, a module that passes no references to others is settled by itself.
//!
//! On a busy host the RDMA core has dozens of call paths on a GID entry, and holds it thousands of times.
//! A driver has six paths. Among all of them no search is possible, and many totals are equal by chance.
//! So the driver's six are settled alone, just as they would be on an idle host.

use super::*;

impl Class<'_> {
    /// Whether the gets of `module`, less its puts, come to what the running guess has it holding.
    fn keeps_to_itself(&self, module: Name) -> bool {
        let own = |rows: &[Row], of| sum(rows.iter().filter(|row| row.site.module == module), of);
        let taken = own(self.gets, |get| get.left);
        taken.checked_sub(own(self.puts, |put| put.left)) == Some(own(self.gets, |get| get.out))
    }

    /// Hides the `chosen` rows that are shown, and shows those that are hidden.
    fn toggle(&mut self, chosen: impl Fn(&Row) -> bool) {
        for row in self.rows().filter(|row| chosen(row)) {
            ((row.left, row.out), row.hidden) = (row.hidden, (row.left, row.out));
        }
    }

    /// Runs `settle` for each such module with all other rows hidden, and then for the remaining modules
    /// together. Returns the result of that last run, since an extra put keeps a module from adding up.
    pub(super) fn module_by_module(
        &mut self,
        settle: impl Fn(&mut Self) -> Option<Row>,
    ) -> Option<Row> {
        while let Some(module) = self.is_crowd().then(|| self.next_module()).flatten() {
            self.toggle(|row| row.site.module != module && !row.is_settled);
            settle(self);
            // The others come back, and this module is hidden from now on.
            self.toggle(|row| !row.is_settled);
            self.rows()
                .for_each(|row| row.is_settled |= row.site.module == module);
        }
        let extra = settle(self);
        self.toggle(|row| row.is_settled);
        extra
    }

    fn next_module(&self) -> Option<Name> {
        let mut modules = self
            .gets
            .iter()
            .filter(|get| get.left > 0)
            .map(|get| get.site.module);
        modules.find(|module| self.keeps_to_itself(*module))
    }
}
