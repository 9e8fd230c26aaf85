// SPDX-License-Identifier: GPL-2.0

//! Decodes the x86-64 instructions that compilers put around a `refcount_t` operation.
//!
//! Any other instruction is unknown, and a search through the code stops there. The kernel has a full
//! decoder, but does not export it.

/// No instruction is longer.
pub(super) const LONGEST: usize = 15;

/// A memory operand: `displacement + base + (index << scale)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Memory {
    pub(crate) displacement: i32,
    /// A register's number in the instruction set, [`Self::NONE`] or [`Self::IP`].
    pub(crate) base: u8,
    pub(crate) index: u8,
    pub(crate) scale: u8,
}

impl Memory {
    pub(crate) const NONE: u8 = 16;
    /// Stands for the address of the next instruction.
    pub(crate) const IP: u8 = 17;

    /// `next` is the address of the next instruction, and `register` gives the value of a register.
    #[inline(always)]
    pub(crate) fn address(&self, next: usize, register: impl Fn(u8) -> usize) -> usize {
        let value = |number| match number {
            Self::NONE => 0,
            Self::IP => next,
            number => register(number),
        };
        value(self.base)
            .wrapping_add(value(self.index).wrapping_shl(self.scale.into()))
            .wrapping_add_signed(self.displacement as isize)
    }
}

/// What an instruction does, as far as a search cares. A target counts from the next instruction.
#[derive(Clone, Copy)]
pub(super) enum Action {
    /// It only computes, or moves data.
    Plain,
    /// It loads or compares 32 bits of memory.
    Read(Memory),
    /// It puts a constant in a 64-bit register. That can be the address of a function.
    Constant(i32),
    Jump(i32),
    Branch(i32),
    Call(i32),
    /// A locked 32-bit `xadd`, or `cmpxchg` if it `compares`. `source` is its register.
    Atomic {
        compares: bool,
        source: u8,
        memory: Memory,
    },
}

/// The bytes of an instruction that have not been decoded yet, and what its prefixes have said.
struct Decoder<'a> {
    rest: &'a [u8],
    rex: u8,
    /// Its operands have 16 bits.
    is_short: bool,
}

impl Decoder<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (taken, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(*taken)
    }

    fn take_if(&mut self, is_wanted: impl Fn(u8) -> bool) -> Option<u8> {
        self.rest.first().filter(|byte| is_wanted(**byte))?;
        self.byte()
    }

    fn byte(&mut self) -> Option<u8> {
        self.take().map(u8::from_le_bytes)
    }

    fn small(&mut self) -> Option<i32> {
        self.take().map(i8::from_le_bytes).map(i32::from)
    }

    fn large(&mut self) -> Option<i32> {
        self.take().map(i32::from_le_bytes)
    }

    fn is_wide(&self) -> bool {
        self.rex & 8 != 0
    }

    /// Passes an immediate operand, which is one byte unless it `is_full`.
    fn immediate(&mut self, is_full: bool) -> Option<Action> {
        match (is_full, self.is_short && !self.is_wide()) {
            (false, _) => self.take::<1>().map(drop),
            (true, true) => self.take::<2>().map(drop),
            (true, false) => self.take::<4>().map(drop),
        }?;
        Some(Action::Plain)
    }

    /// Decodes a ModRM byte and what follows from it. Returns its register, and its memory operand if it
    /// has one.
    fn operands(&mut self) -> Option<(u8, Option<Memory>)> {
        let (modrm, rex) = (self.byte()?, self.rex);
        let (mode, mut base) = (modrm >> 6, modrm & 7);
        let register = modrm >> 3 & 7 | (rex & 4) << 1;
        if mode == 3 {
            return Some((register, None));
        }
        let (mut index, mut scale, mut absent_base) = (Memory::NONE, 0, Memory::IP);
        if base == 4 {
            let sib = self.byte()?;
            index = Some(sib >> 3 & 7 | (rex & 2) << 2)
                .filter(|index| *index != 4)
                .unwrap_or(Memory::NONE);
            (base, scale, absent_base) = (sib & 7, sib >> 6, Memory::NONE);
        }
        let (displacement, base) = match (mode, base | (rex & 1) << 3) {
            (0, _) if base == 5 => (self.large()?, absent_base),
            (0, base) => (0, base),
            (1, base) => (self.small()?, base),
            (_, base) => (self.large()?, base),
        };
        let memory = Memory {
            displacement,
            base,
            index,
            scale,
        };
        Some((register, Some(memory)))
    }

    fn plain(&mut self) -> Option<Action> {
        self.operands().map(|_| Action::Plain)
    }

    /// For an instruction that reads `memory`, if it has such an operand.
    fn reading(&self, memory: Option<Memory>) -> Action {
        let memory = memory.filter(|_| !self.is_short && !self.is_wide());
        memory.map_or(Action::Plain, Action::Read)
    }

    /// After the prefix `lock`.
    fn atomic(&mut self) -> Option<Action> {
        self.rex = self.take_if(|byte| byte & 0xf8 == 0x40).unwrap_or(0);
        let [0x0f, opcode @ (0xb1 | 0xc1)] = self.take()? else {
            return None;
        };
        let (source, memory) = self.operands()?;
        Some(Action::Atomic {
            compares: opcode == 0xb1,
            source,
            memory: memory?,
        })
    }

    /// After the byte 0x0f.
    fn two_byte_opcode(&mut self) -> Option<Action> {
        match self.byte()? {
            0x80..=0x8f => self.large().map(Action::Branch),
            // nop, cmov, set, imul, movzx and movsx.
            0x1f | 0x40..=0x4f | 0x90..=0x9f | 0xaf | 0xb6 | 0xb7 | 0xbe | 0xbf => self.plain(),
            _ => None,
        }
    }

    fn action(&mut self) -> Option<Action> {
        // A kernel that runs on one CPU may have turned each `lock` into 0x3e. A probe turns it into 0xcc.
        if self
            .take_if(|byte| matches!(byte, 0xf0 | 0x3e | 0xcc))
            .is_some()
        {
            return self.atomic();
        }
        while let Some(prefix) = self.take_if(|byte| matches!(byte, 0x2e | 0x65 | 0x66)) {
            self.is_short |= prefix == 0x66;
        }
        self.rex = self.take_if(|byte| byte & 0xf0 == 0x40).unwrap_or(0);
        let opcode = self.byte()?;
        let is_full = opcode & 1 != 0;
        match opcode {
            0x0f => self.two_byte_opcode(),
            0x70..=0x7f => self.small().map(Action::Branch),
            0xeb => self.small().map(Action::Jump),
            0xe9 => self.large().map(Action::Jump),
            0xe8 => self.large().map(Action::Call),
            // cmp, and mov to a register.
            0x39 | 0x3b | 0x8b => self.operands().map(|(_, memory)| self.reading(memory)),
            // Arithmetic with a constant, of which number 7 is cmp.
            0x81 | 0x83 => {
                let (operation, memory) = self.operands()?;
                self.immediate(opcode == 0x81)?;
                Some(self.reading(memory.filter(|_| operation & 7 == 7)))
            }
            // add, or, adc, sbb, and, sub, xor and cmp.
            ..=0x3f if opcode & 7 < 4 => self.plain(),
            ..=0x3f if opcode & 7 < 6 => self.immediate(is_full),
            // push, pop, nop, sign extensions and leave.
            0x50..=0x5f | 0x90 | 0x98 | 0x99 | 0xc9 => Some(Action::Plain),
            // movsxd, test, mov, lea and shifts.
            0x63 | 0x84 | 0x85 | 0x88..=0x8a | 0x8d | 0xd0..=0xd3 => self.plain(),
            0xa8 | 0xa9 => self.immediate(is_full),
            0xb8..=0xbf if self.is_wide() => self.take::<8>().map(|_| Action::Plain),
            0xb0..=0xbf => self.immediate(opcode >= 0xb8),
            0xc7 if self.is_wide() => self.plain().and(self.large()).map(Action::Constant),
            0x69 | 0xc7 => self.plain().and(self.immediate(true)),
            0x6b | 0x80 | 0xc0 | 0xc1 | 0xc6 => self.plain().and(self.immediate(false)),
            // Of these, only test has a constant.
            0xf6 | 0xf7 => match self.operands()?.0 & 7 {
                0 => self.immediate(is_full),
                _ => Some(Action::Plain),
            },
            // inc and dec. The others are indirect calls and jumps.
            0xfe | 0xff => (self.operands()?.0 & 7 < 2).then_some(Action::Plain),
            _ => None,
        }
    }
}

/// What the instruction at the start of `bytes` does, and its length.
pub(super) fn decode(bytes: &[u8]) -> Option<(Action, usize)> {
    let mut decoder = Decoder {
        rest: bytes,
        rex: 0,
        is_short: false,
    };
    let action = decoder.action()?;
    Some((action, bytes.len().saturating_sub(decoder.rest.len())))
}
