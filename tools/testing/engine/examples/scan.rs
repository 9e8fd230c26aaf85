// SPDX-License-Identifier: GPL-2.0

//! Usage: scan FILE START HELPER...
//!
//! Prints what the module's scanner finds in a file of code that is linked at the address START. Each HELPER is
//! the address of one of the kernel's functions for a `refcount_t`. Addresses are in hexadecimal.

#![allow(dead_code, reason = "some of it serves only the kernel")]

#[path = "../../../../rust/shared/named.rs"]
mod named;
#[path = "../../../../rust/engine/base/scan/mod.rs"]
mod scan;

use scan::{Code, Operation};

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let address = |text: &String| usize::from_str_radix(text, 16).unwrap();
    let (bytes, start) = (
        std::fs::read(&arguments[0]).unwrap(),
        address(&arguments[1]),
    );
    let helpers = Vec::from_iter(arguments[2..].iter().map(address))
        .try_into()
        .unwrap();
    let code = Code {
        range: start..start + bytes.len(),
        read: &|address, buffer| {
            buffer.copy_from_slice(&bytes[address - start..][..buffer.len()]);
            true
        },
    };
    code.scan(&helpers, |address, operation| match operation {
        Operation::Call(helper) => println!("call {address:x} {}", helper.name()),
        Operation::Atomic {
            compares,
            len,
            source,
            memory,
        } => {
            let (displacement, base, index, scale) =
                (memory.displacement, memory.base, memory.index, memory.scale);
            let name = if compares { "cmpxchg" } else { "xadd" };
            println!(
                "atomic {address:x} {name} {len} {source} {displacement} {base} {index} {scale}"
            );
            code.sequels(address, |sequel, at| {
                if sequel == helpers[0] {
                    println!("reached {at:x}");
                }
            });
        }
    });
}
