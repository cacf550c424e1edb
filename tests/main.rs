//! End-to-end tests, as one binary so that DataFusion is linked once.

mod golden;
mod harness;
mod mechanism;
mod peers;
mod render;
mod toy;
