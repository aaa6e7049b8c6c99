//! The sandbox, on scratch folders and servers, and the files that it leaves to a person's approval.

/// Runs each named function on each kind of machine.
#[cfg(target_os = "linux")]
macro_rules! on_each_machine {
    ($($test:ident)*) => {
        on_each_machine!(namespaces, Namespaces; $($test)*);
        on_each_machine!(landlock, Landlock; $($test)*);
        on_each_machine!(old_landlock, OldLandlock; $($test)*);
    };
    ($module:ident, $machine:ident; $($test:ident)*) => {
        mod $module {$(
            #[test]
            #[ignore = "needs namespaces and Landlock"]
            fn $test() {
                super::$test(super::Machine::$machine);
            }
        )*}
    };
}

#[cfg(target_os = "linux")]
mod confined;
mod protect;
