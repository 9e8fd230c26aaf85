// SPDX-License-Identifier: GPL-2.0

//! Every `key=value` field that a debugfs file or a snapshot can have, and every kind of line.
//!
//! The module names a field only through [`Field`], so it cannot print one that is missing here.
//! The tool takes from the same rows each field's type in JSON, and what `snapshot --redact` does
//! with it. A new field is therefore one row here, and its description in Documentation/files.rst.
//!
//! Never remove a row or change its type: snapshots of earlier releases still have the field.

use core::fmt;

/// What a field's value looks like. A value of any type may also be `-`, for none or unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ValueType {
    /// A decimal number, such as `42`, `-16` or `4.310`.
    Number,
    /// Numbers with commas between them, such as `212,140,1`.
    Numbers,
    /// `1`. The field is left out when it would be false.
    Flag,
    /// Any text, with `\xNN` escapes.
    Text,
    /// Text within quotes, which keeps its spaces.
    Quoted,
    /// A kernel function's symbol, which for Rust is mangled.
    Function,
    /// A site without its module, and so without a space, such as `conn.c:88`.
    Place,
    /// A whole site, escaped as text, such as `leak+0x1c/0x90\x20[my_ulp]`.
    Site,
}

/// What a field's value gives away about a host or its tenants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sensitivity {
    /// Nothing: it is a count, a time, one of our own words, or a name in the kernel's code.
    Public,
    /// A name that may hold an IP address, a MAC address or a GUID, such as `enx0800274e66a1`.
    Name,
    /// The name of a process or a thread.
    Task,
    /// The name of a kernel module, which is public, or of a process, which is not.
    ModuleOrTask,
    /// The path of a cgroup.
    Cgroup,
    /// The number of a user.
    User,
    /// The id of one boot of the host.
    Boot,
    /// Free text, which can say anything.
    Message,
    /// A site. One in the kernel is public, and one in a program is not.
    Code,
    /// The key of an MR.
    MemoryKey,
    /// An address in a process.
    Address,
}

/// Each row is a variant, its key, its [`ValueType`] and its [`Sensitivity`].
macro_rules! fields {
    ($($variant:ident = $name:literal, $type:ident, $sensitivity:ident;)+) => {
        /// The key of a field. It displays as its name: `write!(out, " {}={pid}", Field::Pid)`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[allow(dead_code, reason = "only the tool writes some of these")]
        pub(crate) enum Field { $($variant,)+ }

        #[allow(dead_code, reason = "the module needs only the names")]
        impl Field {
            pub(crate) const ALL: &'static [Self] = &[$(Self::$variant),+];

            pub(crate) const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            pub(crate) fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)+
                    _ => None,
                }
            }

            pub(crate) const fn value_type(self) -> ValueType {
                match self { $(Self::$variant => ValueType::$type,)+ }
            }

            pub(crate) const fn sensitivity(self) -> Sensitivity {
                match self { $(Self::$variant => Sensitivity::$sensitivity,)+ }
            }
        }
    };
}

fields! {
    // Which object a line is about.
    Dev            = "dev",             Text,     Name;
    DevIndex       = "dev_index",       Number,   Public;
    Id             = "id",              Number,   Public;
    Name           = "name",            Text,     Name;
    Serial         = "serial",          Number,   Public;
    Parents        = "parents",         Numbers,  Public;

    // Who owns an object, or was running.
    Owner          = "owner",           Text,     ModuleOrTask;
    Task           = "task",            Text,     Task;
    Pid            = "pid",             Number,   Public;
    Tgid           = "tgid",            Number,   Public;
    Uid            = "uid",             Number,   User;
    Cgroup         = "cgroup",          Text,     Cgroup;
    Netns          = "netns",           Number,   Public;
    Exited         = "exited",          Flag,     Public;
    Ancestors      = "ancestors",       Numbers,  Public;
    Runs           = "runs",            Numbers,  Public;
    Cpu            = "cpu",             Number,   Public;
    Ctx            = "ctx",             Text,     Public;
    By             = "by",              Text,     Public;

    // An object's life and state. On the first line of `run`, `born` and `reclaimed` are counts.
    Born           = "born",            Number,   Public;
    Age            = "age",             Number,   Public;
    Died           = "died",            Number,   Public;
    Found          = "found",           Flag,     Public;
    Reclaimed      = "reclaimed",       Flag,     Public;
    Tracked        = "tracked",         Flag,     Public;
    Balance        = "balance",         Text,     Public;
    Refs           = "refs",            Number,   Public;
    Errno          = "errno",           Number,   Public;
    State          = "state",           Text,     Public;
    EventStatus    = "event_status",    Number,   Public;

    // The memory of an MR.
    Address        = "address",         Text,     Address;
    Length         = "length",          Number,   Public;
    Pinned         = "pinned",          Number,   Public;
    Access         = "access",          Text,     Public;
    Key            = "key",             Text,     MemoryKey;
    Lkey           = "lkey",            Text,     MemoryKey;
    Rkey           = "rkey",            Text,     MemoryKey;

    // Where in the code something happened.
    Stack          = "stack",           Number,   Public;
    ProgramStack   = "program_stack",   Number,   Public;
    ProgramSite    = "program_site",    Site,     Code;
    PutSite        = "put_site",        Place,    Public;
    Tag            = "tag",             Text,     Name;

    // What a holder holds.
    Count          = "count",           Number,   Public;
    Claim          = "claim",           Text,     Public;
    Gets           = "gets",            Number,   Public;
    Unpaired       = "unpaired",        Number,   Public;
    KeptBy         = "kept_by",         Function, Public;

    // Events in history.
    Before         = "before",          Number,   Public;
    Total          = "total",           Number,   Public;
    Repeat         = "repeat",          Number,   Public;
    Until          = "until",           Number,   Public;
    Seq            = "seq",             Number,   Public;
    What           = "what",            Text,     Public;
    Type           = "type",            Text,     Public;
    Port           = "port",            Number,   Public;
    Level          = "level",           Text,     Public;
    Msg            = "msg",             Quoted,   Message;
    Cut            = "cut",             Flag,     Public;
    Events         = "events",          Number,   Public;

    // Findings.
    Blame          = "blame",           Text,     ModuleOrTask;
    BlameFunction  = "blame_function",  Function, Public;
    BlameSite      = "blame_site",      Site,     Code;
    Basis          = "basis",           Text,     Public;
    RunnerUp       = "runner_up",       Function, Public;
    DestroyedBy    = "destroyed_by",    Function, Public;
    Awaited        = "awaited",         Number,   Public;
    When           = "when",            Text,     Public;
    Time           = "time",            Number,   Public;
    Last           = "last",            Number,   Public;
    Repeats        = "repeats",         Number,   Public;
    Status         = "status",          Text,     Public;
    Since          = "since",           Number,   Public;
    Waited         = "waited",          Number,   Public;
    Held           = "held",            Number,   Public;
    Lost           = "lost",            Number,   Public;
    Older          = "older",           Number,   Public;
    Partial        = "partial",         Flag,     Public;
    PerHour        = "per_hour",        Number,   Public;
    In             = "in",              Text,     Public;
    Calls          = "calls",           Function, Public;
    Delivered      = "delivered",       Number,   Public;
    Acknowledged   = "acknowledged",    Number,   Public;

    // Counters.
    Group          = "group",           Text,     Name;
    Value          = "value",           Number,   Public;
    Unknown        = "unknown",         Number,   Public;
    Opcode         = "opcode",          Text,     Public;
    Event          = "event",           Text,     Public;

    // The file `run`, and the parameter ``.
    Number         = "number",          Number,   Public;
    Destroyed      = "destroyed",       Number,   Public;
    Forgotten      = "forgotten",       Number,   Public;
    Missed         = "missed",          Number,   Public;
    InCgroup       = "in_cgroup",       Number,   Public;
    Strangers      = "strangers",       Number,   Public;
    Findings       = "findings",        Number,   Public;
    Core           = "core",            Text,     Public;
    Reason         = "reason",          Text,     Public;
    Scope          = "scope",           Text,     Public;
    Births         = "births",          Number,   Public;
    KernelFindings = "kernel_findings", Number,   Public;

    // The settings in `status`.
    DebugMask      = "debug_mask",      Text,     Public;
    StackMask      = "stack_mask",      Text,     Public;
    DebugLevel     = "debug_level",     Text,     Public;
    StuckSecs      = "stuck_secs",      Number,   Public;
    RingKb         = "ring_kb",         Number,   Public;
    MaxObjects     = "max_objects",     Number,   Public;
    MaxFindings    = "max_findings",    Number,   Public;
    MaxSymbols     = "max_symbols",     Number,   Public;
    Callers        = "callers",         Number,   Public;
    CheckWalks     = "check_walks",     Number,   Public;
    GrowthSecs     = "growth_secs",     Number,   Public;
    Track          = "track",           Text,     Public;
    // Only release 0.2 wrote this.
    Watch          = "watch",           Text,     Name;

    // The rest of `status`.
    Module         = "module",          Text,     Public;
    Format         = "format",          Number,   Public;
    Now            = "now",             Number,   Public;
    Loaded         = "loaded",          Number,   Public;
    Bytes          = "bytes",           Number,   Public;
    Objects        = "objects",         Number,   Public;
    Names          = "names",           Number,   Public;
    Sites          = "sites",           Number,   Public;
    Stacks         = "stacks",          Number,   Public;
    Stored         = "stored",          Number,   Public;
    Refusals       = "refusals",        Number,   Public;
    Overdue        = "overdue",         Number,   Public;
    Watched        = "watched",         Number,   Public;
    Open           = "open",            Number,   Public;
    Checked        = "checked",         Number,   Public;
    Cached         = "cached",          Number,   Public;
    Differed       = "differed",        Number,   Public;
    Code           = "code",            Text,     Public;
    Hooks          = "hooks",           Text,     Public;
    Unreadable     = "unreadable",      Number,   Public;
    NoRoom         = "no_room",         Number,   Public;
    Offset         = "offset",          Number,   Public;
    Optional       = "optional",        Flag,     Public;
    Gap            = "gap",             Number,   Public;
    GapReason      = "gap_reason",      Text,     Public;
    Why            = "why",             Text,     Public;
    Function       = "function",        Text,     Public;
    Affects        = "affects",         Text,     Public;
    Failed         = "failed",          Number,   Public;
    Lives          = "lives",           Number,   Public;
    Mismatches     = "mismatches",      Number,   Public;

    // What the tool adds to a snapshot or to its own output.
    Kernel         = "kernel",          Text,     Public;
    BootId         = "boot_id",         Text,     Boot;
    Taken          = "taken",           Text,     Public;
    Source         = "source",          Text,     Public;
    Rate           = "rate",            Text,     Public;
    LinkLayer      = "link_layer",      Text,     Public;
    Firmware       = "firmware",        Text,     Public;
    Continued      = "continued",       Flag,     Public;
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The kinds of line that stand alone, and then those that are indented under another.
macro_rules! line_kinds {
    (top: $($top:ident = $top_name:literal),+; nested: $($nested:ident = $name:literal),+;) => {
        super::named::named_enum! {
            /// The first word of a line. Lines about objects begin with a category instead, and
            /// lines of history with a time.
            LineKind { $($top = $top_name,)+ $($nested = $name,)+ }
        }

        impl LineKind {
            /// Whether it is always indented under another line.
            #[allow(dead_code, reason = "only the tool asks")]
            pub(crate) const fn is_nested(self) -> bool {
                matches!(self, $(Self::$nested)|+)
            }
        }
    };
}

line_kinds! {
    top:
        // In `status`.
        Version = "version", Clock = "clock", Settings = "settings", Memory = "memory",
        Findings = "findings", Waits = "waits", Type = "type", Walks = "walks", Build = "build",
        Agent = "agent", Tracepoint = "tracepoint", Category = "category", Hook = "hook",
        Track = "track",
        Family = "family",
        Drop = "drop",
        // In `findings`, `stacks`, `counters` and `run`.
        Finding = "finding", Stack = "stack", Driver = "driver", Process = "process", Run = "run",
        Gap = "gap", Born = "born", Reclaimed = "reclaimed",
        // Only in snapshots.
        Host = "host", Port = "port", Counter = "counter", Adapter = "adapter", Watch = "watch",
        Log = "log";
    nested:
        At = "at", Behind = "behind",
        Culprit = "culprit", Event = "event", Events = "events", HeldAt = "held-at",
        HeldBy = "held-by", Noticed = "noticed", Object = "object", Omitted = "omitted",
        Unexplained = "unexplained", Warning = "warning";
}
