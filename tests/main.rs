//! End-to-end tests, as one binary so that DataFusion is linked once.

mod cache;
mod cluster;
mod command_line;
mod docs;
mod exact;
mod features;
mod golden;
mod graphs;
mod harness;
mod leaks;
mod linear;
mod little_memory;
mod mechanism;
mod peers;
mod programs;
mod properties;
mod render;
mod report;
mod saved;
mod search;
mod serve;
mod table;
mod tables;
mod toy;
mod trees;
mod windows;
