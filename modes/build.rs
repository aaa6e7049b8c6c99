//! `include_dir!` does not notice a file that is added or removed.

#[allow(clippy::print_stdout)]
fn main() {
    println!("cargo::rerun-if-changed=builtin");
}
