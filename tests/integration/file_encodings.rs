//! Line endings, a BOM and whitespace do not change the output, and an unsupported encoding is diagnosed.

use crate::support::TestDirectory;

/// For each format: the extension, a sample, the comment prefix, and the arguments that precede the file name.
const FILES: [(&str, &str, &str, &str); 5] = [
    ("ll", include_str!("../../examples/divide.ll"), ";", "legalize --target sse2"),
    ("lf", include_str!("../../examples/clamp.lf"), "//", "legalize --target sse2"),
    ("mlir", include_str!("../support/sample.mlir"), "//", "opt"),
    ("rules", include_str!("../../examples/custom/divide.rules"), "//", "legalize --target sse2 in.ll --rules"),
    ("target", include_str!("../../examples/custom/narrow.target"), "//", "legalize in.ll --target"),
];

fn run_on_file(arguments: &str, name: &str, contents: impl AsRef<[u8]>) -> crate::support::CommandOutput {
    let directory = TestDirectory::new().with_file("in.ll", FILES[0].1).with_file(name, contents);
    directory.execute(crate::support::get_lanefold_path(), arguments.split(' ').chain([name]), "")
}

#[test]
fn crlf_bom_tabs_comments_and_file_names_do_not_change_output() {
    for (extension, text, comment, arguments) in FILES {
        let name = format!("file.{extension}");
        let expected = run_on_file(arguments, &name, text).assert_success();
        for variant in [
            text.replace('\n', "\r\n"),
            format!("\u{feff}{text}"),
            text.trim_end().into(),
            format!("{comment} Größe, 長さ, \"open\n{text}\n{comment} ∎"),
        ] {
            assert_eq!(run_on_file(arguments, &name, &variant).assert_success(), expected, "{variant:?}");
        }
        let tabbed = run_on_file(arguments, &name, text.replace("\n  ", "\n\t")).assert_success();
        assert_eq!(crate::support::list_trimmed_lines(&tabbed), crate::support::list_trimmed_lines(&expected));
        assert_eq!(
            run_on_file(arguments, &format!("my fïle (1).{}", extension.to_uppercase()), text).assert_success(),
            expected
        );
    }
}

#[test]
fn non_utf8_and_bitcode_inputs_are_diagnosed() {
    for (extension, text, comment, arguments) in FILES {
        let utf16: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [utf16, [comment.as_bytes(), b" Gr\xF6\xDFe\n", text.as_bytes()].concat()] {
            run_on_file(arguments, &format!("file.{extension}"), bytes)
                .assert_failure(1, &["not UTF-8", ":1:", "encoding"]);
        }
    }
    run_on_file("opt", "in.bc", b"BC\xC0\xDE\x35\x14").assert_failure(1, &["bitcode", "llvm-dis in.bc -o in.ll"]);
}
