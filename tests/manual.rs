//! Has the manual's Rust run as tests.
#![cfg_attr(doctest, doc = include_str!("../docs/rust.md"))]
