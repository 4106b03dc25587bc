//! Kernels, as text that the driver compiles for whichever GPU there is.
//!
//! In each, a thread takes the value that its place in a row of blocks gives it, and then every value a whole row
//! further on. `%at` counts bytes.

use std::ffi::CStr;

use crate::{Number, Op};

pub const ENTRY: &CStr = c"tutti";

/// The words that describe one stride to [`Program::Move`]: its address, length, step and bytes, and where it is packed.
pub const STRIDE_WORDS: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Program {
    /// Takes `left`, `right`, `out` and their bytes, and gives the bits that the host does, but for those of a NaN.
    Reduce { op: Op, kind: char, width: usize },
    /// Takes a table with a stride for each row of blocks, and the packed data. All are multiples of `width`.
    Move { width: usize, packs: bool },
}

impl Program {
    /// For values that are one `number` each.
    pub fn reduction(op: Op, number: Number) -> Option<Self> {
        let kind = match number {
            Number::I8 | Number::I16 | Number::I32 | Number::I64 => 's',
            Number::U8 | Number::U16 | Number::U32 | Number::U64 => 'u',
            Number::F32 | Number::F64 => 'f',
            _ => return None,
        };
        Some(Self::Reduce { op, kind, width: number.size() })
    }

    pub fn source(self) -> String {
        match self {
            Self::Reduce { op, kind, width } => {
                let (stored, combine) = (format!("{kind}{}", 8 * width), combination(op, kind, register_bits(width)));
                let each = format!(
                    "add.u64 %from, %left, %at; ld.{stored} %a, [%from];
                     add.u64 %from, %right, %at; ld.{stored} %b, [%from];
                     {combine}
                     add.u64 %to, %out, %at; st.{stored} [%to], %a;"
                );
                kernel(&["left", "right", "out", "bytes"], width, "", &each)
            }
            Self::Move { width, packs } => {
                let setup = format!(
                    ".reg .b64 %first, %len, %step, %bytes, %run, %inside;
                     mov.u32 %x, %ctaid.y; mad.wide.u32 %table, %x, {}, %table;
                     ld.u64 %first, [%table]; ld.u64 %len, [%table+8]; ld.u64 %step, [%table+16];
                     ld.u64 %bytes, [%table+24]; ld.u64 %inside, [%table+32]; add.u64 %packed, %packed, %inside;",
                    8 * STRIDE_WORDS
                );
                let ((spread, packed), bits) = (if packs { ("%from", "%to") } else { ("%to", "%from") }, 8 * width);
                let each = format!(
                    "div.u64 %run, %at, %len; rem.u64 %inside, %at, %len;
                     mad.lo.u64 {spread}, %run, %step, %first; add.u64 {spread}, {spread}, %inside;
                     add.u64 {packed}, %packed, %at;
                     ld.u{bits} %a, [%from]; st.u{bits} [%to], %a;"
                );
                kernel(&["table", "packed"], width, &setup, &each)
            }
        }
    }
}

/// Narrower values are widened as they are loaded.
fn register_bits(width: usize) -> usize {
    8 * width.max(4)
}

/// Sets `%a` to `%a op %b`. With `.rn`, nothing is fused or flushed to zero.
fn combination(op: Op, kind: char, bits: usize) -> String {
    let choose = |test| format!("setp.{test}.{kind}{bits} %p, %a, %b; selp.b{bits} %a, %a, %b, %p;");
    let logical = |gate| {
        format!(
            "setp.ne.b{bits} %p, %a, 0; setp.ne.b{bits} %q, %b, 0; {gate}.pred %p, %p, %q; selp.b{bits} %a, 1, 0, %p;"
        )
    };
    let plain = |name, kind| format!("{name}.{kind}{bits} %a, %a, %b;");
    match op {
        Op::Sum => plain(if kind == 'f' { "add.rn" } else { "add" }, kind),
        Op::Product => plain(if kind == 'f' { "mul.rn" } else { "mul.lo" }, kind),
        Op::Min => choose("lt"),
        Op::Max => choose("gt"),
        Op::LogicalAnd => logical("and"),
        Op::LogicalOr => logical("or"),
        Op::LogicalXor => logical("xor"),
        Op::BitAnd => plain("and", 'b'),
        Op::BitOr => plain("or", 'b'),
        Op::BitXor => plain("xor", 'b'),
        Op::MinLocation | Op::MaxLocation => unreachable!("a pair is not one number"),
    }
}

/// Has each argument in the register of its name, and does `each` for this thread's values below `%bytes`.
fn kernel(arguments: &[&str], width: usize, setup: &str, each: &str) -> String {
    let list = |item: fn(&&str) -> String, between| arguments.iter().map(item).collect::<Vec<_>>().join(between);
    let parameters = list(|name| format!(".param .u64 {name}"), ", ");
    let loads = list(|name| format!(".reg .b64 %{name}; ld.param.u64 %{name}, [{name}];"), "\n");
    let (entry, bits) = (ENTRY.to_string_lossy(), register_bits(width));
    format!(
        ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry {entry}({parameters}) {{
            .reg .pred %p, %q; .reg .b32 %x, %threads; .reg .b64 %at, %row, %from, %to; .reg .b{bits} %a, %b;
            {loads}
            {setup}
            mov.u32 %threads, %ntid.x;
            mov.u32 %x, %tid.x; cvt.u64.u32 %at, %x;
            mov.u32 %x, %ctaid.x; mad.wide.u32 %at, %x, %threads, %at; mul.lo.u64 %at, %at, {width};
            mov.u32 %x, %nctaid.x; mul.wide.u32 %row, %x, %threads; mul.lo.u64 %row, %row, {width};
        next:
            setp.ge.u64 %p, %at, %bytes; @%p ret;
            {each}
            add.u64 %at, %at, %row; bra next;
        }}\n"
    )
}
