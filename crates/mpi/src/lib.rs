//! A safe MPI for Rust, straight over Tutti's engine.
