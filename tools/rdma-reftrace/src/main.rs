// SPDX-License-Identifier: GPL-2.0

//! The `rdma-reftrace` program.

fn main() -> std::process::ExitCode {
    rdma_reftrace::main()
}
