//! Reading a module's data layout.

use lanefold_ir::Layout;
use target_lexicon::{Architecture, Endianness, PointerWidth};

/// The address spaces that `addrspace("A")`, `addrspace("G")` and `addrspace("P")` resolve to.
pub type NamedSpaces = Vec<(char, u32)>;

/// Applies a `target datalayout` string; `None` if it is malformed.
pub fn apply(text: &str, layout: &mut Layout, spaces: &mut NamedSpaces) -> Option<()> {
    for spec in text.split('-').filter(|spec| !spec.is_empty()) {
        let mut fields = spec.split(':');
        let prefix = fields.next()?;
        if prefix == "ni" {
            layout.non_integral_spaces.extend(fields.map(|space| space.parse().ok()).collect::<Option<Vec<u32>>>()?);
            continue;
        }
        let mut characters = prefix.chars();
        let (letter, number) = (characters.next()?, characters.as_str().trim_start_matches(['u', 'e']));
        let parse_number = || if number.is_empty() { Some(0) } else { number.split('(').next()?.parse::<u32>().ok() };
        let mut next_field = || fields.next()?.parse::<u32>().ok();
        let to_byte_alignment = |bits: u32| u64::from(bits / 8).max(1).next_power_of_two();
        match letter {
            'e' | 'E' => layout.big_endian = letter == 'E',
            'p' => {
                let (space, bits) = (parse_number()?, next_field().filter(|&bits| bits > 0)?);
                layout.pointers.insert(space, (bits, to_byte_alignment(next_field()?)));
                let index_bits = next_field().and_then(|_preferred_align| next_field()).unwrap_or(bits);
                layout.narrow_index_spaces.extend((index_bits != bits).then_some(space));
                layout.non_integral_spaces.extend(prefix[1..].starts_with(['u', 'e']).then_some(space));
            }
            'a' => layout.aggregate_align = next_field().map_or(1, to_byte_alignment),
            'i' => _ = layout.ints.insert(parse_number()?.into(), to_byte_alignment(next_field()?)),
            'f' => _ = layout.floats.insert(parse_number()?.into(), to_byte_alignment(next_field()?)),
            'v' => _ = layout.vectors.insert(parse_number()?.into(), to_byte_alignment(next_field()?)),
            'A' | 'G' | 'P' => {
                layout.stack_space = if letter == 'A' { parse_number()? } else { layout.stack_space };
                spaces.push((letter, parse_number()?));
            }
            _ => {}
        }
    }
    Some(())
}

/// Returns the data layout string that LLVM infers from `triple`, if the triple is recognized.
pub fn get_default_layout(triple: &str) -> Option<String> {
    let architecture = triple.split('-').next().unwrap_or_default();
    let contains_any = |names: &[&str]| names.iter().any(|name| triple.contains(name));
    let is_apple = contains_any(&["darwin", "macos", "ios", "tvos", "watchos"]);
    let is_ilp32 = ["x32", "ilp32", "abin32"].iter().any(|environment| triple.ends_with(environment));
    let is_arm32 =
        ["armv", "thumb", "armeb"].iter().any(|prefix| architecture.starts_with(prefix)) || architecture == "arm";
    let layout = match architecture {
        _ if contains_any(&["aix", "iamcu", "nacl"]) => return None,
        "x86_64" | "x86_64h" | "amd64" => "p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128",
        "i386" | "i486" | "i586" | "i686" if contains_any(&["windows", "win32", "mingw", "cygwin"]) => {
            let f80_align = if contains_any(&["gnu", "mingw", "cygwin", "cygnus"]) { 32 } else { 128 };
            return Some(format!("p:32:32-p272:64:64-i64:64-i128:128-f80:{f80_align}"));
        }
        "i386" | "i486" | "i586" | "i686" if is_apple => "p:32:32-p272:64:64-i128:128-f64:32",
        "i386" | "i486" | "i586" | "i686" => "p:32:32-p272:64:64-i128:128-f64:32-f80:32",
        "aarch64" | "arm64" | "arm64e" | "arm64ec" => "p270:32:32-p271:32:32-i64:64-i128:128",
        "arm64_32" | "aarch64_32" => "p:32:32-p272:64:64-i64:64-i128:128",
        "aarch64_be" | "ppc64" | "powerpc64" | "mips64" | "sparcv9" | "sparc64" | "bpfeb" => "E-i64:64-i128:128",
        "riscv64" | "ppc64le" | "powerpc64le" | "mips64el" | "loongarch64" | "bpfel" => "i64:64-i128:128",
        "riscv32" | "ppcle" | "powerpcle" | "mipsel" | "loongarch32" => "p:32:32-i64:64",
        "ppc" | "powerpc" | "mips" => "E-p:32:32-i64:64",
        _ if is_arm32 && !is_apple && architecture.contains("eb") => "E-p:32:32-i64:64-v128:64",
        _ if is_arm32 && !is_apple => "p:32:32-i64:64-v128:64",
        "s390x" | "systemz" => "E-i64:64-f128:64-v128:64",
        "wasm32" | "wasm64" if contains_any(&["emscripten"]) => return None,
        "wasm32" => "p:32:32-p10:8:8-p20:8:8-i64:64-i128:128-ni:1:10:20",
        "wasm64" => "p10:8:8-p20:8:8-i64:64-i128:128-ni:1:10:20",
        "nvptx" => "p:32:32-i64:64-i128:128-i256:256",
        "nvptx64" => "p6:32:32-i64:64-i128:128-i256:256",
        "amdgcn" => {
            "p2:32:32-p3:32:32-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48-p9:192:256:256:32-i64:64-A5-G1-ni:7:8:9"
        }
        _ => return None,
    };
    Some([layout, if is_ilp32 { "-p:32:32" } else { "" }].concat())
}

/// A conservative layout for any other `triple`: its byte order and pointer width, with minimum alignments.
pub fn guess_layout(triple: &str) -> String {
    let name = triple.split('-').next().unwrap_or_default();
    let architecture = name.replace("ppc", "powerpc").parse().unwrap_or(Architecture::Unknown);
    let order = if architecture.endianness() == Ok(Endianness::Big) { "E" } else { "e" };
    let pointers = match architecture.pointer_width() {
        Ok(PointerWidth::U16) => "p:16:8-i16:8-i32:8-i64:8-f32:8-f64:8",
        Ok(PointerWidth::U32) => "p:32:32-f64:32-f80:32-f128:32-v64:32-v128:32",
        Ok(PointerWidth::U64) => "i64:64-f64:32",
        Err(()) => "",
    };
    [order, pointers].join("-")
}
