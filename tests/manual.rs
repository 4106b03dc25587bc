//! Has the manual's Rust run as tests.
#![doc = include_str!("../docs/rust.md")]
