// SPDX-License-Identifier: GPL-2.0

//! Supplies what the files of an earlier release lack.
//!
//! The rules here describe that release, so they must not follow later changes in the module.

use std::iter::successors;

use super::block::Block;

/// The `blame_site` of a finding from release 0.1.0, which did not print that field.
///
/// That release blamed the end of the first chain of indented lines, with two exceptions.
pub fn blame_site_in_release_0_1<'a>(finding: &Block<'a>) -> Option<&'a str> {
    let has_site = |block: &&Block| !block.is_frame() && block.line.site.is_some();
    let chain = successors(Some(finding), |block| block.under.iter().find(has_site));
    let last = chain.last()?.line;

    // A module that unloads is blamed for its object, at its birth site, whoever else holds it.
    let suspect = last.get("owner").or(last.module());
    if finding.line.get("when") == Some("unload") && suspect != finding.line.get("blame") {
        let mut lines = finding.under.iter().map(|block| block.line);
        return lines.find(|line| line.word(0) == "object")?.site;
    }
    // A site whose gets all have their puts is listed, but is not at fault.
    last.site.filter(|_| last.get("unpaired") != Some("0"))
}
