#[cfg(test)] mod tests { #[test] fn settles(){panic!("late")} #[test] fn sums(){} }
