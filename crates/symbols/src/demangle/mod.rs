//! Rust and C++ names as people write them.

mod cpp;

use std::borrow::Cow;

/// Demangles a Rust or C++ name, leaving out parameters and hashes as perf does. A suffix such as `@plt`
/// is kept, and any other name is returned as it is.
///
/// ```
/// assert_eq!(perfscope_symbols::demangle("_ZN3foo3barEi@plt"), "foo::bar@plt");
/// ```
pub fn demangle(raw: &str) -> Cow<'_, str> {
    if !raw.starts_with("_Z") && !raw.starts_with("_R") {
        return raw.into();
    }
    let (name, suffix) = raw.split_at(raw.find('@').unwrap_or(raw.len()));
    rust(name).or_else(|| cpp::demangle(name)).map_or(raw.into(), |name| (name + suffix).into())
}

/// Rust's legacy names are valid C++ names too, and only the hash at their end tells them apart.
fn rust(name: &str) -> Option<String> {
    let is_rust = name.starts_with("_R") || name.contains("17h") || name.contains('$');
    rustc_demangle::try_demangle(name).ok().filter(|_| is_rust).map(|name| format!("{name:#}"))
}
