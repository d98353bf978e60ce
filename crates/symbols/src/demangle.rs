//! Rust and C++ names as people write them.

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
    rust(name).or_else(|| cpp(name)).map_or(raw.into(), |name| (name + suffix).into())
}

fn rust(name: &str) -> Option<String> {
    rustc_demangle::try_demangle(name).ok().map(|name| format!("{name:#}"))
}

fn cpp(name: &str) -> Option<String> {
    let name = name.split('.').next()?;
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    cpp_demangle::Symbol::new(name).ok()?.demangle_with_options(&options).ok()
}
